"""The filesystem in a workspace's file. Paths are absolute, or relative to /workspace."""
