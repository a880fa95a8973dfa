"""The interactive REPL."""
