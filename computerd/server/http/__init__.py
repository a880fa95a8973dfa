"""`[http]`: Cap'n Proto at /rpc and MCP at /mcp, for those who hold a token. Loaded only if it is on."""
