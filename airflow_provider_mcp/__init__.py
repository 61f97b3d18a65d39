"""MCP tools as Airflow tasks."""

__version__ = "0.1.0"
