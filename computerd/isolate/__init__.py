"""The sandboxed process that holds a session's heap. It knows nothing of the daemon or the store."""
