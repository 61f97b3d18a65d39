"""The MCP client: async only, and with no knowledge of Airflow."""
