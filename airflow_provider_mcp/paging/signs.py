"""What plainly shows that a result is one page of several. It leads to a warning or an error only."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

_MORE = re.compile(r"has(next|more)(pages?|results|items)?|more(results|itemsremaining)?|istruncated")
_LAST = re.compile(r"islast(page)?")
_NEXT = re.compile(r"(odata)?next(page(token|cursor|url)?|cursor|token|offset|link)|continuationtoken")
_TOTAL = re.compile(r"total(count|results|items|rows|records|size)")
_PAGES = re.compile(r"totalpages|pagecount|numpages")
_SIZE = re.compile(
    r"limit|perpage|page(size|limit)|batchsize|first|top|take|count|size|(max|num)(results|items|records|rows)"
)
_MAX_FIELDS = 100


def plain(name: object) -> str:
    """``next_cursor``, ``nextCursor`` and ``Next-Cursor`` are one name."""
    return re.sub(r"[^a-z]", "", str(name).lower())


def is_page_size(name: object) -> bool:
    return bool(_SIZE.fullmatch(plain(name)))


def fields_of(value: Any, depth: int = 3) -> Iterator[tuple[tuple[str, ...], Any]]:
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
    flags = {
        path: item
        for path, item in fields
        if isinstance(item, bool) and (_MORE.fullmatch(name := plain(path[-1])) or _LAST.fullmatch(name))
    }
    for path, flag in flags.items():
        if flag != bool(_LAST.fullmatch(plain(path[-1]))):
            return f"{'.'.join(path)} is {str(flag).lower()}"
    for path, item in () if flags else fields:
        if _is_set(item) and _NEXT.fullmatch(plain(path[-1])):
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
    is_paged = any(is_page_size(path[-1]) or plain(path[-1]) in ("page", "offset") for path, _ in fields)
    for path, total in fields if any(lengths) else ():
        name = plain(path[-1])
        # Elsewhere a bare "total" is a sum of money.
        is_total = _TOTAL.fullmatch(name) or (name == "total" and is_paged)
        if is_total and type(total) is int and total > max(lengths):
            return f"{'.'.join(path)} is {total:,} and {max(lengths):,} came"
    return next_page_sign(value)


def full_page_sign(count: int, arguments: Mapping[str, Any]) -> str | None:
    """Name the size argument that a page of ``count`` rows fills."""
    for path, size in fields_of(arguments):
        if count and is_page_size(path[-1]) and str(size) == str(count):
            return f"it is as full as {'.'.join(path)}={count} allows"
    return None
