"""Names and schemas in the forms that every client takes. Some refuse the whole list for one odd tool."""

from __future__ import annotations

import hashlib
import re
from typing import Any

from airflow_provider_mcp.authoring.publishing import schema_flaw

_SAFE_TOOL = re.compile(r"[A-Za-z0-9_-]{1,64}")
_SAFE_ARGUMENT = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_DATA = ("default", "enum", "const", "examples")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")


def tool_name(name: str) -> str:
    return name if _SAFE_TOOL.fullmatch(name) else _made_safe(name)


def argument_name(name: str) -> str:
    return name if _SAFE_ARGUMENT.fullmatch(name) else _made_safe(name)


def argument_schema(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    listed = (
        {"description": str(schema.get("description", ""))} if schema_flaw(schema) else _with_items(schema)
    )
    # Errors call an argument by its own name.
    return listed if argument_name(name) == name else {"title": name} | listed


def _made_safe(name: str) -> str:
    """The digest keeps it apart from every other name, whichever DAGs come and go."""
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _with_items(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_with_items, node))
    if not isinstance(node, dict):
        return node
    mended = dict(node)
    for keyword, value in node.items():
        if keyword in _SCHEMAS_BY_NAME and isinstance(value, dict):
            mended[keyword] = {name: _with_items(member) for name, member in value.items()}
        elif keyword not in _DATA:
            mended[keyword] = _with_items(value)
    types = node.get("type")
    if "array" in (types if isinstance(types, list) else [types]):
        mended.setdefault("items", {})
    return mended
