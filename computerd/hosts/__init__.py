"""Host modules: Python functions, those that a client provides, and MCP servers."""
