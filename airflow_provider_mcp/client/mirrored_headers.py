"""The HTTP headers that repeat parts of a 2026-07-28 request, for gateways to route on."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from typing import Any

from airflow_provider_mcp.client.connection import HEADER_NAME
from airflow_provider_mcp.client.wire import as_object
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPProtocolError

Path = tuple[str, ...]

_KEYWORD = "x-mcp-header"
_NAME_FIELDS = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAME_FIELDS |= dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId")
_NAME_FIELDS |= dict.fromkeys(("events/poll", "events/stream"), "name")
_PLAIN = re.compile(r"([\x21-\x7e]([\x20-\x7e]*[\x21-\x7e])?)?")
_MAX_INTEGER = 2**53 - 1
_DATA_KEYWORDS = ("default", "const", "enum", "examples")
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def standard_headers(version: str, method: str, params: dict[str, Any]) -> dict[str, str]:
    headers = {"mcp-protocol-version": version, "mcp-method": method}
    if method in _NAME_FIELDS:
        headers["mcp-name"] = _encoded(params[_NAME_FIELDS[method]])
    return headers


def mirrored_arguments(schema: dict[str, Any]) -> dict[str, Path]:
    """Return the path of the argument behind each header. A tool that breaks the rules is an error."""
    found: dict[str, Path] = {}
    for node, path in _annotated(schema, ()):
        name, types = node[_KEYWORD], node.get("type")
        kinds = [kind for kind in (types if isinstance(types, list) else [types]) if kind != "null"]
        if not isinstance(name, str) or not HEADER_NAME.fullmatch(name):
            raise MCPProtocolError(f"its {_KEYWORD} {name!r} is not a valid header name")
        if not path:
            raise MCPProtocolError(f"its {_KEYWORD} {name!r} is not on a plain property")
        if not kinds or any(kind not in ("string", "integer", "boolean") for kind in kinds):
            raise MCPProtocolError(f"its {_KEYWORD} {name!r} is not on a string, integer or boolean")
        header = f"mcp-param-{name.lower()}"
        if header in found:
            raise MCPProtocolError(f"its {_KEYWORD} {name!r} is used twice")
        found[header] = path
    return found


def argument_headers(mirrored: dict[str, Path], arguments: dict[str, Any]) -> dict[str, str]:
    headers = {}
    for header, path in mirrored.items():
        value: Any = arguments
        for key in path:
            value = as_object(value).get(key)
        if isinstance(value, bool):
            headers[header] = str(value).lower()
        elif isinstance(value, str):
            headers[header] = _encoded(value)
        elif value is not None:
            if abs(value) > _MAX_INTEGER:
                raise MCPArgumentError(
                    f"argument {'.'.join(path)!r} also goes into a header, where MCP allows no integer "
                    f"beyond ±{_MAX_INTEGER:,}."
                )
            headers[header] = str(int(value))
    return headers


def _annotated(node: Any, path: Path | None) -> Iterator[tuple[dict[str, Any], Path | None]]:
    """Yield each annotated schema, with its path if only ``properties`` lead to it."""
    if isinstance(node, list):
        for item in node:
            yield from _annotated(item, None)
    elif isinstance(node, dict):
        if _KEYWORD in node:
            yield node, path
        for keyword, value in node.items():
            if keyword in _NAMED_SCHEMAS:
                for name, child in as_object(value).items():
                    is_plain = keyword == "properties" and path is not None
                    yield from _annotated(child, (*(path or ()), name) if is_plain else None)
            elif keyword not in _DATA_KEYWORDS and isinstance(value, (dict, list)):
                yield from _annotated(value, None)


def _encoded(value: str) -> str:
    if _PLAIN.fullmatch(value) and not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="
