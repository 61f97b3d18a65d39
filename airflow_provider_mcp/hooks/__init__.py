"""From an Airflow connection to MCP sessions, which are the only way to the wire."""
