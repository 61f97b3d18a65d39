"""The parsers, one in each module. Users import them from ``airflow_provider_mcp.parsers``."""
