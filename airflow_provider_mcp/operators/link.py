"""The link from a task to its tab."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from airflow.sdk import BaseOperatorLink

from airflow_provider_mcp.compat.version import conf
from airflow_provider_mcp.provider_info import CALL_TAB_ROUTE


def instance_page(dag_id: str, run_id: str, task_id: str, map_index: int | None) -> str:
    mapped = "" if map_index is None or map_index < 0 else f"/mapped/{map_index}"
    run = f"/dags/{quote(dag_id)}/runs/{quote(run_id, safe='')}"
    return f"{run}/tasks/{quote(task_id)}{mapped}"


def call_tab(dag_id: str, run_id: str, task_id: str, map_index: int | None) -> str:
    return f"{instance_page(dag_id, run_id, task_id, map_index)}/plugin/{CALL_TAB_ROUTE}"


class MCPCallLink(BaseOperatorLink):
    name = "MCP call"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        base = str(conf.get("api", "base_url", fallback="") or "").rstrip("/")
        return base + call_tab(ti_key.dag_id, ti_key.run_id, ti_key.task_id, ti_key.map_index)
