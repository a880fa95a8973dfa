"""Pure functions behind the guest's libraries, imported on first use. Replay runs them again."""
