"""A tool's definition, read tolerantly from a ``tools/list`` answer."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError, MCPProtocolError

log = logging.getLogger(__name__)

_TYPE_NAMES = {
    **{name: name for name in ("string", "integer", "number", "boolean", "array", "object")},
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


@dataclass(frozen=True)
class Tool:
    """
    One tool that a server offers.

    :param name: The name it is called by.
    :param description: What the server says it does.
    :param input_schema: JSON Schema of its arguments.
    :param output_schema: JSON Schema of its structured result, if it declares one.
    :param annotations: The server's hints under their protocol names, such as ``readOnlyHint``.
    :param title: A name for display.
    :param execution: How it may be run, such as ``taskSupport``.
    """

    name: str
    description: str = ""
    input_schema: dict[str, Any] = field(default_factory=lambda: {"type": "object"})
    output_schema: dict[str, Any] | None = None
    annotations: dict[str, Any] = field(default_factory=dict)
    title: str | None = None
    execution: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_wire(cls, entry: Mapping[str, Any]) -> Tool:
        """Read one entry of ``tools/list``. Only a missing name is an error."""
        name = entry.get("name")
        if not isinstance(name, str) or not name.strip():
            raise MCPProtocolError("the tool has no name.")
        description, title = entry.get("description"), entry.get("title")
        return cls(
            name=name,
            description=description if isinstance(description, str) else "",
            input_schema=_read_object(entry, "inputSchema") or _read_parameters(entry),
            output_schema=_read_object(entry, "outputSchema"),
            annotations=_read_object(entry, "annotations") or {},
            title=title if isinstance(title, str) else None,
            execution=_read_object(entry, "execution") or {},
        )

    def to_wire(self) -> dict[str, Any]:
        """The entry as a server lists it, without the fields that are not set."""
        entry = {
            "name": self.name,
            "title": self.title,
            "description": self.description or None,
            "inputSchema": self.input_schema,
            "outputSchema": self.output_schema,
            "annotations": self.annotations or None,
            "execution": self.execution or None,
        }
        return {key: value for key, value in entry.items() if value is not None}

    @property
    def read_only(self) -> bool:
        """Whether the server says that the tool changes nothing."""
        return self.annotations.get("readOnlyHint") is True

    @property
    def idempotent(self) -> bool:
        """Whether the server says that a repeated call has no further effect."""
        return self.read_only or self.annotations.get("idempotentHint") is True

    @property
    def wraps_result(self) -> bool:
        """Whether the output schema's only property is ``result``, which then is the value."""
        return wraps_result(self.output_schema)

    @property
    def destructive(self) -> bool:
        """Whether the tool may delete or overwrite, which is assumed unless the server denies it."""
        return not self.read_only and self.annotations.get("destructiveHint") is not False


class Use(Enum):
    """How a caller uses a tool."""

    CALL = auto()
    # To ask for a tool's pages is to say that it only reads, unless its server says the opposite.
    PAGES = auto()
    # A sensor or a watch calls it for ever.
    POLLS = auto()
    # For the record that a write may have made.
    SEARCH = auto()


def may_repeat(tool: Tool, idempotent: bool | None, use: Use) -> bool:
    """Whether a call may be sent twice. Raise if it may not, and the use needs that."""
    if idempotent or (idempotent is None and tool.idempotent):
        return True
    if use is Use.POLLS:
        raise MCPConfigError(
            "a sensor or a watch calls its tool again and again, so the tool must be read-only or "
            "idempotent. If it is, set idempotent=True."
        )
    if use is Use.PAGES and idempotent is False:
        raise MCPConfigError("pages are asked for again after a fault, so idempotent cannot be False.")
    is_destructive = tool.annotations.get("destructiveHint") is True
    is_marked_as_write = is_destructive or tool.annotations.get("readOnlyHint") is False
    if use is Use.SEARCH and is_marked_as_write:
        raise MCPConfigError("a lookup must only read, and the server marks this tool as one that writes.")
    if use is Use.PAGES and is_marked_as_write:
        mark = "destructive" if is_destructive else "not read-only"
        raise MCPConfigError(
            f"the server marks the tool as {mark}, and pages are asked for again after a fault. "
            "If the tool only reads, set idempotent=True."
        )
    return use is not Use.CALL


def wraps_result(output_schema: object) -> bool:
    properties = output_schema.get("properties") if isinstance(output_schema, Mapping) else None
    return isinstance(properties, Mapping) and properties.keys() == {"result"}


def read_tools(entries: Iterable[Any]) -> list[Tool]:
    """Read a server's list. An entry without a name, or with a name seen before, is skipped."""
    tools: dict[str, Tool] = {}
    for position, entry in enumerate(entries, start=1):
        try:
            tool = Tool.from_wire(entry if isinstance(entry, Mapping) else {})
        except MCPProtocolError:
            log.warning("Entry %d of the tool list has no name and is skipped.", position)
            continue
        if tools.setdefault(tool.name, tool) is not tool:
            log.warning("Tool %r is listed more than once; the first entry is used.", tool.name)
    return list(tools.values())


def _read_object(entry: Mapping[str, Any], key: str) -> dict[str, Any] | None:
    value = entry.get(key)
    if value is None:
        return None
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, Mapping):
        return dict(value)
    log.warning("Tool %r: %r is not an object and is ignored.", entry["name"], key)
    return None


def _read_parameters(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Some servers list ``parameters`` instead: a schema, or a map from names to types."""
    parameters = _read_object(entry, "parameters")
    if not parameters:
        return {"type": "object"}
    if parameters.get("type") == "object" or isinstance(parameters.get("properties"), dict):
        return parameters
    return {"type": "object", "properties": {name: _read_parameter(v) for name, v in parameters.items()}}


def _read_parameter(declared: object) -> dict[str, Any]:
    if isinstance(declared, str):
        type_name = _TYPE_NAMES.get(declared.strip().lower())
        return {"type": type_name} if type_name else {"description": declared}
    return declared if isinstance(declared, dict) else {}
