"""MCP (Model Context Protocol) tools as Apache Airflow tasks."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_provider_mcp import exceptions, paging, parsers, sync, testing
    from airflow_provider_mcp.agent.operator import MCPAgentOperator
    from airflow_provider_mcp.agent.toolset import MCPAgentToolset
    from airflow_provider_mcp.authoring.dag_factory import build_dags
    from airflow_provider_mcp.authoring.jinja import jinja
    from airflow_provider_mcp.authoring.publishing import geojson_param, publish_as_tool
    from airflow_provider_mcp.authoring.shared_session import shared_session
    from airflow_provider_mcp.authoring.tools import MCPTools
    from airflow_provider_mcp.authoring.watch import MCPWatch
    from airflow_provider_mcp.batches.bulk import Bulk
    from airflow_provider_mcp.client.jobs.polling import JobPolling
    from airflow_provider_mcp.hooks.lookup import Lookup
    from airflow_provider_mcp.hooks.mcp import MCPHook
    from airflow_provider_mcp.incremental.window import Incremental
    from airflow_provider_mcp.operators.batch import MCPBatchOperator
    from airflow_provider_mcp.operators.extract import MCPExtractOperator
    from airflow_provider_mcp.operators.resource import MCPResourceOperator
    from airflow_provider_mcp.operators.sync import MCPSyncOperator
    from airflow_provider_mcp.operators.tool import MCPToolOperator
    from airflow_provider_mcp.results.tool_result import ToolResult
    from airflow_provider_mcp.schema.tool import Tool
    from airflow_provider_mcp.sensors.tool import MCPToolSensor

__version__ = "0.2.0"

__all__ = [
    "Bulk",
    "Incremental",
    "JobPolling",
    "Lookup",
    "MCPAgentOperator",
    "MCPAgentToolset",
    "MCPBatchOperator",
    "MCPExtractOperator",
    "MCPHook",
    "MCPResourceOperator",
    "MCPSyncOperator",
    "MCPToolOperator",
    "MCPToolSensor",
    "MCPTools",
    "MCPWatch",
    "Tool",
    "ToolResult",
    "build_dags",
    "exceptions",
    "geojson_param",
    "jinja",
    "paging",
    "parsers",
    "publish_as_tool",
    "shared_session",
    "sync",
    "testing",
]

# Every Airflow process imports this package to discover it, so nothing is loaded before it is used.
_HOMES = {
    "Bulk": "batches.bulk",
    "Incremental": "incremental.window",
    "JobPolling": "client.jobs.polling",
    "Lookup": "hooks.lookup",
    "MCPAgentOperator": "agent.operator",
    "MCPAgentToolset": "agent.toolset",
    "MCPBatchOperator": "operators.batch",
    "MCPExtractOperator": "operators.extract",
    "MCPHook": "hooks.mcp",
    "MCPResourceOperator": "operators.resource",
    "MCPSyncOperator": "operators.sync",
    "MCPToolOperator": "operators.tool",
    "MCPToolSensor": "sensors.tool",
    "MCPTools": "authoring.tools",
    "MCPWatch": "authoring.watch",
    "Tool": "schema.tool",
    "ToolResult": "results.tool_result",
    "build_dags": "authoring.dag_factory",
    "geojson_param": "authoring.publishing",
    "jinja": "authoring.jinja",
    "publish_as_tool": "authoring.publishing",
    "shared_session": "authoring.shared_session",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        try:
            return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        except ImportError as error:
            if not _HOMES[name].startswith("agent."):
                raise
            return importlib.import_module(f"{__name__}.agent.missing").stand_in(name, error)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
