"""The plugin of Airflow's API server: the MCP endpoint and the pages."""

# The key of the ASGI scope under which the plugin leaves Airflow's own app.
ROOT_APP = "mcp_provider.root_app"
