"""The server that a command names."""

from __future__ import annotations

import argparse
import re

from airflow_provider_mcp.airflow_private import use_the_database
from airflow_provider_mcp.client.connection import ConnectionFields
from airflow_provider_mcp.hooks.mcp import MCPHook


class _UrlHook(MCPHook):
    def __init__(self, url: str, call_timeout: float) -> None:
        # Messages show the id, so it is the host alone: the rest of a URL may hold a key.
        host = re.split(r"[/?#]", url.partition("://")[2])[0].rpartition("@")[2]
        super().__init__(host, call_timeout=call_timeout)
        self._url = url

    def _connection_fields(self) -> ConnectionFields:
        return ConnectionFields(conn_id=self.mcp_conn_id, host=self._url)


def hook_for(options: argparse.Namespace) -> MCPHook:
    use_the_database()
    if "://" in options.conn:
        return _UrlHook(options.conn, options.timeout)
    return MCPHook(options.conn, call_timeout=options.timeout)
