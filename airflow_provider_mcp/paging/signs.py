"""What plainly shows that a result is one page of several. Tasks and ``airflow-mcp extract`` share it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.results.failure_signs import plain
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.schema.argument_paths import argument_at
from airflow_provider_mcp.schema.outline import Field, outline
from airflow_provider_mcp.schema.tool import Tool

_MORE = re.compile(r"has(next|more)(pages?|results|items)?|more(results|itemsremaining)?|istruncated")
_LAST = re.compile(r"islast(page)?")
_NEXT = re.compile(r"(odata)?next(page(token|cursor|url)?|cursor|token|offset|link|marker)|continuationtoken")
_TOTAL = re.compile(r"total(count|results|items|rows|records|size|elements|entries|hits)|numfound|odatacount")
_PAGES = re.compile(r"totalpages|pagecount|numpages")
_SIZE = re.compile(
    r"limit|perpage|page(size|limit)|batchsize|first|top|take|count|size|(max|num)(results|items|records|rows)"
)
_CUT = re.compile(r"(is|was|results?)?(truncated|incomplete|partial)(results?)?|timedout")
COUNTER = re.compile(r"(current)?(page(no|num|number|index)?|offset)|skip|start(at|index|row)?")
CURSOR = re.compile(r".*(cursor|after|marker|(page|next|continuation|pagination)token)|continue|next(page)?")
# These filter by a time.
_NO_CURSOR = re.compile(r"(?!start|search).+after")
_ABOUT_PAGING = re.compile(r"(response)?meta(data)?|pag(e|ing|ination)(info)?|info")
_FAULT = re.compile(
    r"(?i)limit|quota|too many|try again|throttl|denied|unauthori|"
    r"forbidden|fail|error|timed? ?out|unavailable|expired"
)
_AMOUNT = re.compile(r"amount|price|cost|total|value|quantity|count|size")
_BESIDE_A_SUM = ("currency", "subtotal", "tax", "filtered")
_HITS = ("hits", "total", "value")
_NOT_ROWS = {"columns", "headers", "errors", "warnings"}
_MAX_FIELDS = 100


def is_page_size(name: object) -> bool:
    return bool(_SIZE.fullmatch(plain(name)))


def fields_of(value: Any, depth: int = 6) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield the path and the value of each field around the rows, and of none inside them."""
    if isinstance(value, Mapping) and depth:
        for key, item in islice(value.items(), _MAX_FIELDS):
            yield (str(key),), item
            yield from (((str(key), *path), inner) for path, inner in fields_of(item, depth - 1))


def next_page_sign(value: Any) -> str | None:
    """Name the field by which a value says that another page follows."""
    fields = list(fields_of(value))
    if not any(isinstance(item, list) for _, item in fields):
        return None
    flags = {path: item for path, item in fields if isinstance(item, bool) and _is_flag(path[-1])}
    for path, flag in flags.items():
        if flag != bool(_LAST.fullmatch(plain(path[-1]))):
            return f"{'.'.join(path)} is {str(flag).lower()}"
    for path, item in () if flags else fields:
        if (_is_set(item) and _NEXT.fullmatch(plain(path[-1]))) or (item and path[-1] == "LastEvaluatedKey"):
            return f"{'.'.join(path)} is set"
    return None


def unread_pages_sign(value: Any, pages_read: int | None) -> str | None:
    """Name the field by which an empty page says that it is not the end."""
    for path, item in fields_of(value):
        name = plain(path[-1])
        if item is True and _MORE.fullmatch(name):
            return f"{'.'.join(path)} is true"
        # An empty list is often said to have one page.
        if (
            pages_read is not None
            and _PAGES.fullmatch(name)
            and type(item) is int
            and item > (pages_read or 1)
        ):
            return f"{'.'.join(path)} is {item:,} and {pages_read:,} came"
    return None


def other_cursor_sign(value: Any, argument: str, next_source: str) -> str | None:
    """Name a field that is set and called as the cursor's argument, on a page that lacks ``next``."""
    fields = list(fields_of(value))
    if not any(path[-1] in re.findall(r"\w+", next_source)[-1:] for path, _ in fields):
        for path, item in fields:
            if plain(path[-1]) in (plain(argument.rpartition(".")[2]), "cursor") and _is_set(item):
                return f"{'.'.join(path)} is set"
    return None


def _is_set(cursor: Any) -> bool:
    return type(cursor) in (str, int) and cursor not in ("", "0", 0, -1)


def missing_rows_sign(value: Any) -> str | None:
    """As ``next_page_sign``, or name a total that is above the number of rows."""
    fields = list(fields_of(value))
    lengths = [len(item) for _, item in fields if isinstance(item, list)]
    is_paged = any(is_page_size(path[-1]) or COUNTER.fullmatch(plain(path[-1])) for path, _ in fields)
    counts = {plain(path[-1]): item for path, item in fields if type(item) is int}
    for path, total in fields if any(lengths) else ():
        name = plain(path[-1])
        # Elsewhere a bare "total" is a sum of money.
        is_total = _TOTAL.fullmatch(name) or (name == "total" and is_paged) or path[-3:] == _HITS
        page = counts.get("page", counts.get("currentpage"))
        if (_PAGES.fullmatch(name) or name == "pages") and page in (0, 1) and counts.get(name, 0) > 1:
            return f"{'.'.join(path)} is {total:,} and 1 came"
        if is_total and type(total) is int and total > max(lengths):
            return f"{'.'.join(path)} is {total:,} and {max(lengths):,} came"
    return next_page_sign(value)


def cut_sign(value: Any) -> str | None:
    """Name the field by which a list says that the server has cut it short."""
    fields = list(fields_of(value))
    for path, item in fields if any(isinstance(item, list) for _, item in fields) else ():
        name = plain(path[-1])
        if (item is True and _CUT.fullmatch(name)) or (
            name == "status" and item in ("incomplete", "truncated")
        ):
            return f"{'.'.join(path)} is {str(item).lower()}"
    return None


def total_sign(value: Any, rows: list[Any]) -> tuple[str, int] | None:
    """The field that counts the whole list: one beside these rows, or in an object about the paging."""
    fields = list(fields_of(value))
    place = next((path for path, item in fields if item is rows), ("",))
    for path, total in fields:
        name, around = plain(path[-1]), path[:-1]
        total = int(total) if type(total) is str and re.fullmatch(r"[0-9]{1,18}", total) else total
        if type(total) is not int:
            continue
        beside = {plain(other[-1]) for other, _ in fields if other[:-1] == around}
        if (
            _TOTAL.fullmatch(name)
            or path[-3:] == _HITS
            or (name == "count" and {"next", "previous"} <= beside)
            or (name == "total" and beside.isdisjoint(_BESIDE_A_SUM) and not _is_sum(total, rows))
        ):
            while around and (_ABOUT_PAGING.fullmatch(plain(around[-1])) or around[-1] == "total"):
                around = around[:-1]
            if around == place[: len(around)]:
                return ".".join(path), total
    return None


def _is_sum(total: int, rows: list[Any]) -> bool:
    for name in rows[0] if rows and isinstance(rows[0], dict) else ():
        if _AMOUNT.search(plain(name)):
            with suppress(LookupError, TypeError):
                if sum(row[name] for row in rows) == total:
                    return True
    return False


def error_sign(value: Any, known: Mapping[Any, Any]) -> str | None:
    """Name a field by which a page without rows tells of a fault. ``known`` has those of the pages before."""
    if not isinstance(value, Mapping):
        return None
    is_a_page = any(isinstance(item, list) for _, item in fields_of(value))
    for name, item in value.items():
        if not item or item == known.get(name):
            continue
        is_message = plain(name) in ("message", "msg", "detail")
        is_ending = isinstance(item, str) and item.lower().startswith(("no ", "end "))
        if (
            (is_message and _FAULT.search(str(item)))
            or (not is_ending and (plain(name) in ("error", "errors") or (is_message and not is_a_page)))
            or (plain(name) in ("code", "status", "statuscode") and re.fullmatch(r"[45]\d\d", str(item)))
        ):
            return str(name)
    return None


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
    return plain(field.name.rpartition(".")[2])


def paging_arguments(arguments: list[Field]) -> list[Field]:
    """Those by which a tool may page, the likeliest first."""
    return [field for names in (CURSOR, COUNTER) for field in arguments if names.fullmatch(last_name(field))]


def cursors_in(value: Any, argument: Field) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The fields of a page that may hold the argument's next value."""
    for path, item in fields_of(value):
        name = plain(path[-1])
        is_next = CURSOR.fullmatch(name) or name == last_name(argument) or name.startswith("next")
        if (
            is_next
            and not re.search("prev|start|before", name)
            and (item is None or type(item) in (str, int))
        ):
            yield path, item


def unasked_cut(value: Any, tool: Tool | None, arguments: Mapping[str, Any] | None) -> str | None:
    """Name the sign that a list goes on, unless the caller has asked for a size."""
    if not isinstance(value, Mapping) or any(is_page_size(path[-1]) for path, _ in fields_of(arguments)):
        return None
    if sign := missing_rows_sign(value) or cut_sign(value):
        return sign
    fields = list(fields_of(value))
    has_flag = any(isinstance(item, bool) and _is_flag(path[-1]) for path, item in fields)
    if tool is None or has_flag or not any(isinstance(item, list) and item for _, item in fields):
        return None
    # A field such as "next" is a cursor only for a tool that can take one.
    for argument in paging_arguments(arguments_of(tool)):
        given = argument_at(arguments or {}, argument.name)
        for path, item in () if _NO_CURSOR.fullmatch(last_name(argument)) else cursors_in(value, argument):
            is_named = CURSOR.fullmatch(name := plain(path[-1])) and not _NO_CURSOR.fullmatch(name)
            is_token = name == last_name(argument) and isinstance(item, str) and not item.isdigit()
            if (is_named or is_token) and _is_set(item) and item != given:
                return f"{'.'.join(path)} is set"
    return None


def _is_flag(name: str) -> bool:
    return bool(_MORE.fullmatch(plain(name)) or _LAST.fullmatch(plain(name)))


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
        is_kept = sign.partition(" is ")[0].rpartition(".")[2] in words or unasked_cut(selected, tool, None)
        takes_first_rows = re.fullmatch(r"[\w.]+\[(0|0?:\d+)\](\.[^|]*)?", source)
        if words.isdisjoint(lists - _NOT_ROWS) or takes_first_rows or (is_kept and not to_file):
            return selected
    raise MCPOutputError(
        f"the result is one page of several ({sign}), and {'output_path' if to_file else 'select'} drops "
        "that sign. Read them all with MCPExtractOperator, .extract() or iter_rows, or set "
        "allow_partial=True if this page will do."
    )


def full_page_sign(count: int, arguments: Mapping[str, Any]) -> str | None:
    """Name the size argument that a page of ``count`` rows fills."""
    for path, size in fields_of(arguments):
        if count and is_page_size(path[-1]) and str(size) == str(count):
            return f"it is as full as {'.'.join(path)}={count} allows"
    return None
