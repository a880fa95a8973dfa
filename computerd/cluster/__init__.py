"""Many daemons that serve one set of workspaces. Nothing here is imported without `[cluster]`."""
