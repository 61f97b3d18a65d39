"""An argument that may stand inside another, named as ``filter.since``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.schema.outline import outline
from airflow_provider_mcp.schema.references import flatten
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.schema.tool import Tool


def check_argument_name(name: object) -> None:
    if not isinstance(name, str) or not all(name.split(".")):
        raise MCPConfigError(f"argument must be the name of one of the tool's arguments, got {name!r}.")


def declared_names(tool: Tool) -> list[str]:
    """Empty if the schema invites other names. One that is merely silent about them does not."""
    schema = tool.input_schema
    top = flatten(schema, schema)
    if top.get("additionalProperties", False) is not False or "patternProperties" in top:
        return []
    return [field.name for field in outline(schema)]


def require_argument(tool: Tool, name: str) -> None:
    """Servers ignore an argument that they do not know, so a misspelt one would go unnoticed."""
    declared, top = declared_names(tool), name.partition(".")[0]
    if declared and top not in declared:
        hint = did_you_mean(top, declared) or f" It takes: {', '.join(declared)}."
        raise MCPConfigError(f"it has no argument {top!r}.{hint}")


def argument_at(arguments: Any, name: str) -> Any:
    for part in name.split("."):
        arguments = arguments.get(part) if isinstance(arguments, Mapping) else None
    return arguments


def with_argument(arguments: Mapping[str, Any], name: str, value: Any) -> dict[str, Any]:
    top, _, rest = name.partition(".")
    if rest:
        if not isinstance(inner := arguments.get(top) or {}, Mapping):
            raise MCPConfigError(f"argument {top!r} must be an object, so that {rest!r} can be set in it.")
        value = with_argument(inner, rest, value)
    return {**arguments, top: value}
