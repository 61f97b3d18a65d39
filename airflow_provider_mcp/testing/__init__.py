"""Stand-ins for a connection, with which a DAG is tested without its server."""

from airflow_provider_mcp.testing.fake import fake_server
from airflow_provider_mcp.testing.replay import recording

__all__ = ["fake_server", "recording"]
