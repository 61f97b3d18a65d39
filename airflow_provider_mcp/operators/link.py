"""The link from a task to its tab."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote, urlencode

from airflow.sdk import BaseOperatorLink

from airflow_provider_mcp.compat.private import region_of
from airflow_provider_mcp.compat.version import conf
from airflow_provider_mcp.provider_info import CALL_TAB_ROUTE


def instance_page(ti: Any, tab: str = "") -> str:
    """``ti`` is a running task instance, or its row in the database."""
    mapped = "" if ti.map_index is None or ti.map_index < 0 else f"/mapped/{ti.map_index}"
    run = f"/dags/{quote(ti.dag_id)}/runs/{quote(ti.run_id, safe='')}"
    query = f"?{urlencode(region)}" if (region := region_of(ti)) else ""
    return f"{run}/tasks/{quote(ti.task_id)}{mapped}{tab}{query}"


def call_tab(ti: Any) -> str:
    return instance_page(ti, f"/plugin/{CALL_TAB_ROUTE}")


class MCPCallLink(BaseOperatorLink):
    name = "MCP call"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        base = str(conf.get("api", "base_url", fallback="") or "").rstrip("/")
        return base + call_tab(ti_key)
