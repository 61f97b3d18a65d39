"""What stands in for the agent's classes without the extra."""

from __future__ import annotations

from typing import Any, NoReturn

from airflow_provider_mcp.exceptions import MCPConfigError


def stand_in(name: str, cause: ImportError) -> type:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise MCPConfigError(f"{name} needs an extra: pip install 'airflow-provider-mcp[agent]'") from cause

    return type(name, (), {"__init__": refuse, "partial": staticmethod(refuse)})
