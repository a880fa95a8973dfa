"""The daemon: one actor for each workspace, between clients, isolates and the store."""
