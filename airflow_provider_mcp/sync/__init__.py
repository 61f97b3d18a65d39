"""Makes a server match a source of rows."""

from airflow_provider_mcp.sync.call import Call

__all__ = ["Call"]
