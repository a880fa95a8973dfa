"""The filesystem in a workspace's file."""
