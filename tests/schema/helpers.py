from __future__ import annotations

from typing import Any

import pytest

from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.tool import Tool

INTEGER = {"type": "integer"}
NUMBER = {"type": "number"}
STRING = {"type": "string"}
BOOLEAN = {"type": "boolean"}
NULL = {"type": "null"}


def object_of(properties: dict[str, Any], **keywords: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, **keywords}


def list_of(items: Any, **keywords: Any) -> dict[str, Any]:
    return {"type": "array", "items": items, **keywords}


def preparer(schema: dict[str, Any]) -> ArgumentPreparer:
    return ArgumentPreparer(Tool("demo", input_schema=schema))


def refusal(schema: dict[str, Any], arguments: Any) -> str:
    with pytest.raises(MCPArgumentError) as caught:
        preparer(schema).prepare(arguments)
    return str(caught.value)


def sent(schema: Any, value: Any) -> Any:
    """What is sent for one required argument."""
    return preparer(object_of({"x": schema}, required=["x"])).prepare({"x": value})["x"]


def refused(schema: Any, value: Any) -> str:
    """The error for one required argument, named x."""
    return refusal(object_of({"x": schema}, required=["x"]), {"x": value})
