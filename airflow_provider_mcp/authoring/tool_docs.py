"""A tool's definition as a DAG's docs. The server's text shows as it is, never as Markdown or HTML."""

from __future__ import annotations

from airflow_provider_mcp.results.excerpts import escape_markdown, plain_text
from airflow_provider_mcp.schema.outline import Field, outline
from airflow_provider_mcp.schema.tool import Tool

_MAX_SUMMARY = 200


def effect_of(tool: Tool) -> str:
    return "read-only" if tool.read_only else "destructive" if tool.destructive else "writes"


def summary_of(tool: Tool) -> str:
    line = plain_text(tool.description.lstrip().partition("\n")[0])
    return line if len(line) <= _MAX_SUMMARY else line[: _MAX_SUMMARY - 1] + "…"


def docs_of(conn_id: str, tool: Tool, inputs: list[Field]) -> str:
    outputs = outline(tool.output_schema) if tool.output_schema else []
    description = escape_markdown(tool.description.strip()).replace("\n", "  \n")
    return (
        f"## {_cell(tool.name)}\n\n{description}\n\n"
        f"Connection: {_cell(conn_id)}. Effect: {effect_of(tool)}.\n\n"
        f"### Inputs\n\n{_table(inputs) or 'None.'}\n\n"
        f"### Outputs\n\n{_table(outputs) or 'The tool declares no fields.'}\n"
    )


def _table(fields: list[Field]) -> str:
    if not fields:
        return ""
    # Escaped in one pass, with two separators that plain text cannot hold.
    rows = "\x1e".join(
        "\x1f".join(map(plain_text, (field.name, field.type_text, "yes" * field.required, field.description)))
        for field in fields
    )
    body = (
        escape_markdown(rows, cleaned=True)
        .replace("\n", " ")
        .replace("\x1f", " | ")
        .replace("\x1e", " |\n| ")
    )
    return f"| Name | Type | Required | Description |\n|---|---|---|---|\n| {body} |"


def _cell(text: str) -> str:
    return escape_markdown(text).replace("\n", " ")
