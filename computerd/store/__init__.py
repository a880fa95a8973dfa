"""One SQLite file for each workspace: its sessions, attempts and files."""
