"""``tools``: a server's tools, or one tool's fields at every depth."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from itertools import islice
from typing import Any, TextIO

from airflow_provider_mcp.authoring.tool_docs import effect_of, summary_of
from airflow_provider_mcp.cli.catalogs import offered_by
from airflow_provider_mcp.cli.output import write_json, write_table, write_text
from airflow_provider_mcp.cli.target import connector_for
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.schema.event import EventType
from airflow_provider_mcp.schema.outline import Field, field_of, outline
from airflow_provider_mcp.schema.references import Schema
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.schema.tool import Tool

Row = tuple[str, str, str, str]

# References can make a small schema describe millions of fields.
_MAX_ROWS, _MAX_DEPTH = 500, 8


def field_rows(schema: Schema) -> list[Row]:
    """Each row is a path such as ``entities[].name``, the type, the default and the description."""
    rows = list(islice(_rows(outline(schema), schema, "", [schema.get("properties")]), _MAX_ROWS + 1))
    if len(rows) > _MAX_ROWS:
        rows[-1] = ("...", "", "", "There are more fields. --json shows them all.")
    return rows


def default_of(field: Field) -> str | None:
    return _json(field.schema["default"]) if "default" in field.schema else None


def _rows(fields: list[Field], root: Schema, prefix: str, above: list[Any]) -> Iterator[Row]:
    for field in fields:
        path, kind, inner = prefix + field.name, field.type_text, field
        members_path = path
        for _ in range(_MAX_DEPTH):
            if "array" not in inner.types or not isinstance(items := inner.schema.get("items"), dict):
                break
            inner, members_path = field_of("", items, root), f"{members_path}[]"
            item_kind = f"({inner.type_text})" if " | " in inner.type_text else inner.type_text
            kind = f"array of {item_kind}".join(kind.rsplit("array", 1))
        notes = [field.description or inner.description]
        if inner.choices and _json(inner.choices[0]) not in inner.type_text:
            notes.append(f"One of: {', '.join(map(_json, inner.choices))}.")
        members, shape = _members(inner, root), inner.schema.get("properties") or inner.schema
        if members and (shape in above or len(above) >= _MAX_DEPTH):
            notes.append("Its fields are as above." if shape in above else "--json shows its fields.")
            members = []
        default = "required" if field.required else default_of(field) or "optional"
        yield path, kind, default, " ".join(filter(None, notes))
        yield from _rows(members, root, f"{members_path}.", [*above, shape])


def _members(field: Field, root: Schema) -> list[Field]:
    schema = field.schema
    if "properties" in schema and "null" in field.types:  # Its union with null is already merged in.
        schema = {key: rule for key, rule in schema.items() if key not in ("anyOf", "oneOf")}
    return outline(schema, root)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def show_tools(options: argparse.Namespace, out: TextIO) -> None:
    connector = connector_for(options)
    listed, events = offered_by(connector)
    tools = {tool.name: tool for tool in listed}
    if options.tool is None and options.json:
        write_json(out, [tool.to_wire() for tool in tools.values()])
    elif options.tool is None:
        rows = [(name, _signature(tool), effect_of(tool), summary_of(tool)) for name, tool in tools.items()]
        write_table(out, ("Tool", "Arguments", "Effect", "Description"), rows)
        if events:
            _write_events(out, events)
    elif options.tool not in tools:
        hint = did_you_mean(options.tool, tools)
        raise MCPConfigError(f"Connection {connector.conn_id!r} has no tool {options.tool!r}.{hint}")
    elif options.json:
        write_json(out, tools[options.tool].to_wire())
    else:
        _describe(out, tools[options.tool])


def show_events(options: argparse.Namespace, out: TextIO) -> None:
    events = offered_by(connector_for(options))[1]
    if options.json:
        write_json(out, [event.listed for event in events.values()])
    elif events:
        _write_events(out, events)
    else:
        write_text(out, "The server offers no events.")


def _write_events(out: TextIO, events: dict[str, EventType]) -> None:
    rows = [
        (name, _signature(tool := event.as_tool), ", ".join(event.delivery), summary_of(tool))
        for name, event in events.items()
    ]
    write_table(out, ("Event", "Arguments", "Delivery", "Description"), rows)


def _describe(out: TextIO, tool: Tool) -> None:
    write_text(out, f"{tool.name} ({effect_of(tool)})\n\n{tool.description.strip()}")
    for noun, schema in (("Argument", tool.input_schema), ("Output field", tool.output_schema or {})):
        if rows := field_rows(schema):
            write_table(out, (noun, "Type", "Default", "Description"), rows)


def _signature(tool: Tool) -> str:
    return "\n".join(map(_parameter, outline(tool.input_schema)))


def _parameter(field: Field) -> str:
    default = default_of(field)
    ending = "" if field.required else " (optional)" if default is None else f" = {default}"
    return f"{field.name}: {field.type_text}{ending}"
