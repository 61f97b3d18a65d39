"""The arguments by which a tool may page, and the fields of a page that may hold their next values."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from airflow_provider_mcp.paging.signs import COUNTER, fields_of
from airflow_provider_mcp.results.names import bare_name
from airflow_provider_mcp.schema.outline import Field, outline
from airflow_provider_mcp.schema.tool import Tool

CURSOR = re.compile(r".*(cursor|after|marker|(page|next|continuation|pagination)token)|continue|next(page)?")


def required_arguments(tool: Tool) -> list[str]:
    return [field.name for field in outline(tool.input_schema) if field.required]


def arguments_of(tool: Tool) -> list[Field]:
    """With those inside objects, under dotted names."""
    return list(_leaves(tool.input_schema, tool.input_schema))


def _leaves(schema: dict[str, Any], root: dict[str, Any], prefix: str = "") -> Iterator[Field]:
    for field in outline({**root, "properties": schema["properties"], "required": []} if prefix else root):
        if field.name and "." not in field.name:
            yield (named := field._replace(name=prefix + field.name))
            if "properties" in field.schema and prefix.count(".") < 2:
                yield from _leaves(field.schema, root, f"{named.name}.")


def last_name(field: Field) -> str:
    return bare_name(field.name.rpartition(".")[2])


def paging_arguments(arguments: list[Field]) -> list[Field]:
    """Those by which a tool may page, the likeliest first."""
    return [field for names in (CURSOR, COUNTER) for field in arguments if names.fullmatch(last_name(field))]


def cursors_in(value: Any, argument: Field) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The fields of a page that may hold the argument's next value."""
    for path, item in fields_of(value):
        name = bare_name(path[-1])
        is_next = CURSOR.fullmatch(name) or name == last_name(argument) or name.startswith("next")
        if (
            is_next
            and not re.search("prev|start|before", name)
            and (item is None or type(item) in (str, int))
        ):
            yield path, item
