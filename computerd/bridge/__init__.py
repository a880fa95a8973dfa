"""The only door out of an isolate."""
