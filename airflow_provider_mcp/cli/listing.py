"""``tools``."""

from __future__ import annotations

import argparse
from typing import TextIO

from airflow_provider_mcp.authoring.tool_docs import effect_of, summary_of
from airflow_provider_mcp.cli.catalogs import tools_without_secrets
from airflow_provider_mcp.cli.field_rows import default_of, field_rows
from airflow_provider_mcp.cli.output import write_json, write_table, write_text
from airflow_provider_mcp.cli.target import connector_for
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.schema.outline import Field, outline
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.schema.tool import Tool


def show_tools(options: argparse.Namespace, out: TextIO) -> None:
    connector = connector_for(options)
    tools = {tool.name: tool for tool in tools_without_secrets(connector)}
    if options.tool is None and options.json:
        write_json(out, [tool.to_wire() for tool in tools.values()])
    elif options.tool is None:
        rows = [(name, _signature(tool), effect_of(tool), summary_of(tool)) for name, tool in tools.items()]
        write_table(out, ("Tool", "Arguments", "Effect", "Description"), rows)
    elif options.tool not in tools:
        hint = did_you_mean(options.tool, tools)
        raise MCPConfigError(f"Connection {connector.conn_id!r} has no tool {options.tool!r}.{hint}")
    elif options.json:
        write_json(out, tools[options.tool].to_wire())
    else:
        _describe(out, tools[options.tool])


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
