"""The plugin of Airflow's API server: the MCP endpoint and the pages."""
