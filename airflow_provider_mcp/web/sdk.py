"""Whether the extra ``server`` is installed."""

from __future__ import annotations

from importlib.metadata import PackageNotFoundError, version

SDK_MISSING = "Serving DAGs as MCP tools needs an extra: pip install 'airflow-provider-mcp[server]'"


def has_sdk() -> bool:
    try:
        return tuple(map(int, version("mcp").split(".")[:2])) >= (2, 2)
    except PackageNotFoundError:
        return False
