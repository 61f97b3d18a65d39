"""Keeps one page from passing for the whole list, where no paging was asked for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.paging.arguments import (
    CURSOR,
    arguments_of,
    cursors_in,
    last_name,
    paging_arguments,
)
from airflow_provider_mcp.paging.signs import (
    Sign,
    cut_sign,
    fields_of,
    is_flag,
    is_page_size,
    is_set,
    missing_rows_sign,
)
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.names import bare_name
from airflow_provider_mcp.results.page_notes import note_of_more
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.tool_result import ToolResult
from airflow_provider_mcp.schema.argument_paths import argument_at
from airflow_provider_mcp.schema.tool import Tool

# These filter by a time.
_NO_CURSOR = re.compile(r"(?!start|search).+after")
_NOT_ROWS = {"columns", "headers", "errors", "warnings"}
_WAY_OUT = (
    "Read them all with the paging of MCPExtractOperator, .extract() or iter_rows, or set allow_partial=True "
    "if this page will do."
)


def selected_whole(
    value: Any,
    shaping: Shaping,
    tool: Tool | None,
    arguments: Mapping[str, Any] | None,
    *,
    to_file: bool = False,
) -> Any:
    """Apply ``select``, and raise if that or a file would pass one page off as the whole list."""
    selected = shaping.selected(value)
    if (
        shaping.allow_partial
        or not (shaping.select or to_file)
        or not (sign := unasked_cut(around(value, shaping.select), tool, arguments))
    ):
        return selected
    if source := shaping.select:
        words = set(re.findall(r"[\w*]+", source))
        lists = {name for path, item in fields_of(value) if isinstance(item, list) for name in (*path, "*")}
        is_kept = words.issuperset(sign.path[-1:] if "*" in words else sign.path) or unasked_cut(
            selected, tool, None
        )
        takes_first_rows = re.fullmatch(r"[\w.]+\[(0|0?:\d+)\](\.[^|]*)?", source)
        if words.isdisjoint(lists - _NOT_ROWS) or takes_first_rows or (is_kept and not to_file):
            return selected
    raise MCPOutputError(
        f"the result is one page of several ({sign}), and {'output_path' if to_file else 'select'} drops "
        f"that sign. {_WAY_OUT}"
    )


def check_text_is_whole(
    result: ToolResult, value: Any, shaping: Shaping, arguments: Mapping[str, Any] | None
) -> None:
    """A parser keeps the rows, and drops a line that says that there are more."""
    if shaping.allow_partial or not shaping.has_parser or _has_size(arguments):
        return
    has_rows = isinstance(value, list) or any(isinstance(item, list) for _, item in fields_of(value))
    if has_rows and (note := note_of_more(result.text)):
        raise MCPOutputError(
            f"the result is one page of several ({show(note)}), and the parser drops that sign. {_WAY_OUT}"
        )


def _has_size(arguments: Mapping[str, Any] | None) -> bool:
    return any(is_page_size(path[-1]) for path, _ in fields_of(arguments))


def unasked_cut(value: Any, tool: Tool | None, arguments: Mapping[str, Any] | None) -> Sign | None:
    """Name the sign that a list goes on, unless the caller has asked for a size."""
    if not isinstance(value, Mapping) or _has_size(arguments):
        return None
    if sign := missing_rows_sign(value) or cut_sign(value):
        return sign
    fields = list(fields_of(value))
    has_flag = any(isinstance(item, bool) and is_flag(path[-1]) for path, item in fields)
    if tool is None or has_flag or not any(isinstance(item, list) and item for _, item in fields):
        return None
    # A field such as "next" is a cursor only for a tool that can take one.
    for argument in paging_arguments(arguments_of(tool)):
        given = argument_at(arguments or {}, argument.name)
        for path, item in () if _NO_CURSOR.fullmatch(last_name(argument)) else cursors_in(value, argument):
            is_named = CURSOR.fullmatch(name := bare_name(path[-1])) and not _NO_CURSOR.fullmatch(name)
            is_token = name == last_name(argument) and isinstance(item, str) and not item.isdigit()
            if (is_named or is_token) and is_set(item) and item != given:
                return Sign(path, "set")
    return None


def around(value: Any, source: str | None) -> Any:
    """The value less the objects that an expression does not enter, which may hold other lists' signs."""
    words = set(re.findall(r"[\w*]+", source or ""))
    if (
        not isinstance(value, Mapping)
        or not words
        or "*" in words - set(re.findall(r"(?<=\[)\*", source or ""))
    ):
        return value
    return {
        name: around(item, source)
        for name, item in value.items()
        if name in words or not any(isinstance(inner, list) for _, inner in fields_of(item))
    }
