"""The MCP server: one workspace as tools for a model. It is an ordinary client of the daemon."""
