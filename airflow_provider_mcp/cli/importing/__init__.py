"""``import``: from the config file of another MCP client to connections."""
