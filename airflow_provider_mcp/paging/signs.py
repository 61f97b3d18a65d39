"""What plainly shows that a result is one page of several. Tasks and ``airflow-mcp extract`` share it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from airflow_provider_mcp.results.names import bare_name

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
_ABOUT_PAGING = re.compile(r"(response)?meta(data)?|pag(e|ing|ination)(info)?|info")
_FAULT = re.compile(
    r"(?i)limit|quota|too many|try again|throttl|denied|unauthori|"
    r"forbidden|fail|error|timed? ?out|unavailable|expired"
)
_AMOUNT = re.compile(r"amount|price|cost|total|value|quantity|count|size")
_BESIDE_A_SUM = ("currency", "subtotal", "tax", "filtered")
_HITS = ("hits", "total", "value")
_MAX_FIELDS = 100


class Sign(NamedTuple):
    """A field of a page, and what it says."""

    path: tuple[str, ...]
    said: str

    def __str__(self) -> str:
        return f"{'.'.join(self.path)} is {self.said}"


def is_page_size(name: object) -> bool:
    return bool(_SIZE.fullmatch(bare_name(name)))


def fields_of(value: Any, depth: int = 6) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield the path and the value of each field around the rows, and of none inside them."""
    if isinstance(value, Mapping) and depth:
        for key, item in islice(value.items(), _MAX_FIELDS):
            yield (str(key),), item
            yield from (((str(key), *path), inner) for path, inner in fields_of(item, depth - 1))


def next_page_sign(value: Any) -> Sign | None:
    """Name the field by which a value says that another page follows."""
    fields = list(fields_of(value))
    if not any(isinstance(item, list) for _, item in fields):
        return None
    flags = {path: item for path, item in fields if isinstance(item, bool) and is_flag(path[-1])}
    for path, flag in flags.items():
        if flag != bool(_LAST.fullmatch(bare_name(path[-1]))):
            return Sign(path, str(flag).lower())
    for path, item in () if flags else fields:
        if (is_set(item) and _NEXT.fullmatch(bare_name(path[-1]))) or (
            item and path[-1] == "LastEvaluatedKey"
        ):
            return Sign(path, "set")
    return None


def unread_pages_sign(value: Any, pages_read: int | None) -> Sign | None:
    """Name the field by which an empty page says that it is not the end."""
    for path, item in fields_of(value):
        name = bare_name(path[-1])
        if item is True and _MORE.fullmatch(name):
            return Sign(path, "true")
        # An empty list is often said to have one page.
        if (
            pages_read is not None
            and _PAGES.fullmatch(name)
            and type(item) is int
            and item > (pages_read or 1)
        ):
            return Sign(path, f"{item:,} and {pages_read:,} came")
    return None


def other_cursor_sign(value: Any, argument: str, next_source: str) -> Sign | None:
    """Name a field that is set and called as the cursor's argument, on a page that lacks ``next``."""
    fields = list(fields_of(value))
    if not any(path[-1] in re.findall(r"\w+", next_source)[-1:] for path, _ in fields):
        for path, item in fields:
            if bare_name(path[-1]) in (bare_name(argument.rpartition(".")[2]), "cursor") and is_set(item):
                return Sign(path, "set")
    return None


def is_set(cursor: Any) -> bool:
    return type(cursor) in (str, int) and cursor not in ("", "0", 0, -1)


def missing_rows_sign(value: Any) -> Sign | None:
    """As ``next_page_sign``, or name a total that is above the number of rows."""
    fields = list(fields_of(value))
    lengths = [len(item) for _, item in fields if isinstance(item, list)]
    is_paged = any(is_page_size(path[-1]) or COUNTER.fullmatch(bare_name(path[-1])) for path, _ in fields)
    counts = {bare_name(path[-1]): item for path, item in fields if type(item) is int}
    for path, total in fields if any(lengths) else ():
        name = bare_name(path[-1])
        # Elsewhere a bare "total" is a sum of money.
        is_total = _TOTAL.fullmatch(name) or (name == "total" and is_paged) or path[-3:] == _HITS
        page = counts.get("page", counts.get("currentpage"))
        if (
            (_PAGES.fullmatch(name) or name == "pages")
            and page in (0, 1)
            and type(total) is int
            and total > 1
        ):
            return Sign(path, f"{total:,} and 1 came")
        if is_total and type(total) is int and total > max(lengths):
            return Sign(path, f"{total:,} and {max(lengths):,} came")
    return next_page_sign(value)


def cut_sign(value: Any) -> Sign | None:
    """Name the field by which a list says that the server has cut it short."""
    fields = list(fields_of(value))
    for path, item in fields if any(isinstance(item, list) for _, item in fields) else ():
        name = bare_name(path[-1])
        if (item is True and _CUT.fullmatch(name)) or (
            name == "status" and item in ("incomplete", "truncated")
        ):
            return Sign(path, str(item).lower())
    return None


def total_sign(value: Any, rows: list[Any]) -> tuple[str, int] | None:
    """The field that counts the whole list: one beside these rows, or in an object about the paging."""
    fields = list(fields_of(value))
    place = next((path for path, item in fields if item is rows), ("",))
    for path, total in fields:
        name, around = bare_name(path[-1]), path[:-1]
        total = int(total) if type(total) is str and re.fullmatch(r"[0-9]{1,18}", total) else total
        if type(total) is not int:
            continue
        beside = {bare_name(other[-1]) for other, _ in fields if other[:-1] == around}
        if (
            _TOTAL.fullmatch(name)
            or path[-3:] == _HITS
            or (name == "count" and {"next", "previous"} <= beside)
            or (name == "total" and beside.isdisjoint(_BESIDE_A_SUM) and not _is_sum(total, rows))
        ):
            while around and (_ABOUT_PAGING.fullmatch(bare_name(around[-1])) or around[-1] == "total"):
                around = around[:-1]
            if around == place[: len(around)]:
                return ".".join(path), total
    return None


def _is_sum(total: int, rows: list[Any]) -> bool:
    for name in rows[0] if rows and isinstance(rows[0], dict) else ():
        if _AMOUNT.search(bare_name(name)):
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
        is_message = bare_name(name) in ("message", "msg", "detail")
        is_ending = isinstance(item, str) and item.lower().startswith(("no ", "end "))
        if (
            (is_message and _FAULT.search(str(item)))
            or (not is_ending and (bare_name(name) in ("error", "errors") or (is_message and not is_a_page)))
            or (bare_name(name) in ("code", "status", "statuscode") and re.fullmatch(r"[45]\d\d", str(item)))
        ):
            return str(name)
    return None


def is_flag(name: str) -> bool:
    return bool(_MORE.fullmatch(bare_name(name)) or _LAST.fullmatch(bare_name(name)))


def full_page_sign(count: int, arguments: Mapping[str, Any]) -> str | None:
    """Name the size argument that a page of ``count`` rows fills."""
    for path, size in fields_of(arguments):
        if count and is_page_size(path[-1]) and str(size) == str(count):
            return f"it is as full as {'.'.join(path)}={count} allows"
    return None
