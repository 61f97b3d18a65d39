"""A row that comes twice shows that the list has moved under its pages, so another may not come at all."""

from __future__ import annotations

import os
import re
import tempfile
import weakref
from array import array
from itertools import islice
from operator import itemgetter
from typing import IO, Any

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import to_json_lines

_IDS = ("id", "Id", "ID", "_id", "uuid", "gid", "sha")
# Where pages are counted a repeat means a loss, so names that are less sure count too.
_LIKELY_IDS = ("number", "key", "path", "url")
_ENDS_IN_ID = re.compile(r".+(_id|Id|ID)")
_KINDS = ("type", "kind", "object", "__typename")
_BUCKETS, _MAX_HELD = 128, 100_000


class ReadAgain(MCPOutputError):
    """Rows may be missing, and another reading of the list may be whole."""

    WAY_OUT = " If the rows that come will do, set allow_partial=True."

    def __init__(self, sign: str) -> None:
        super().__init__(sign + self.WAY_OUT)


class Repeats:
    """A row is known by its key, its id, or all of it. What one page has twice tells no rows apart."""

    def __init__(self, key: Expression | None, *, is_counted: bool) -> None:
        self._is_counted, self._untried = is_counted, key if key and key.fields_read() else None
        # The best first. An empty tuple of fields stands for the whole row.
        self._ways: list[Expression | tuple[str, ...]] | None = [key] if key else None
        self._before: set[int] = set()
        self._all = _Marks()

    @property
    def known_by(self) -> str:
        way = self._ways[0] if self._ways else ()
        return str(way) if isinstance(way, Expression) else " and ".join(map(repr, way)) or "all of it"

    def marks_of(self, rows: list[Any]) -> list[int]:
        """A number for each row, or none if nothing tells them apart."""
        if self._untried and rows:
            _check_picks(self._untried, rows)
            self._untried = None
        if self._ways is None and rows:
            self._ways = [*self._id_fields(rows[0] if isinstance(rows[0], dict) else {}), ()]
        while self._ways:
            marks = _marks_by(self._ways[0], rows)
            if marks is not None and len(set(marks)) == len(marks):
                return marks
            del self._ways[0]
            if self._before:
                self._before, self._all = set(), _Marks()
        return []

    def meets_page_before(self, marks: list[int]) -> bool:
        has_met, self._before = not self._before.isdisjoint(marks), set(marks) or self._before
        self._all.add(marks)
        return has_met

    def has_any(self) -> bool:
        return any(len(set(bucket)) < len(bucket) for bucket in map(self._all.bucket, range(_BUCKETS)))

    def has_seen_any(self, rows: list[Any]) -> bool:
        return any(mark in self._all.bucket(mark % _BUCKETS) for mark in self.marks_of(rows)[:20])

    def are_same(self, rows: list[Any], others: list[Any]) -> bool:
        way = self._ways[0] if self._ways else ()
        return _marks_by(way, rows) == _marks_by(way, others)

    def _id_fields(self, row: dict[str, Any]) -> list[tuple[str, ...]]:
        # The id of another thing may end in the same way, but seldom comes first.
        first = [name for name in islice(row, 1) if _ENDS_IN_ID.fullmatch(str(name))]
        names = [*_IDS, *(first + list(_LIKELY_IDS)) * self._is_counted]
        kinds = [name for name in _KINDS if name in row][:1]
        return [(name, *kinds) for name in names if name in row]


class _Marks:
    """In buckets, of which one at a time is made a set. Those of a long list wait on the worker's disk."""

    def __init__(self) -> None:
        self._buckets: list[list[int]] = [[] for _ in range(_BUCKETS)]
        self._count = 0
        self._file: IO[bytes] | None = None
        # For each time that they were stored: where each bucket starts, and where the last one ends.
        self._stored: list[array[int]] = []

    def add(self, marks: list[int]) -> None:
        buckets = self._buckets
        for mark in marks:
            buckets[mark % _BUCKETS].append(mark)
        self._count += len(marks)
        if self._count >= _MAX_HELD:
            self._store()

    def bucket(self, number: int) -> list[int]:
        marks = array("q")
        for starts in self._stored:
            assert self._file
            marks.frombytes(
                os.pread(self._file.fileno(), starts[number + 1] - starts[number], starts[number])
            )
        return marks.tolist() + self._buckets[number]

    def _store(self) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._stored.append(starts := array("q", [self._file.tell()]))
        for bucket in self._buckets:
            starts.append(starts[-1] + self._file.write(array("q", bucket)))
            bucket.clear()
        self._file.flush()
        self._count = 0


def _check_picks(key: Expression, rows: list[Any]) -> None:
    for found in map(key.search, rows):
        parts = found.values() if isinstance(found, dict) else found if isinstance(found, list) else [found]
        if any(part is not None for part in parts):
            return
    raise MCPOutputError(
        f"{key} picks nothing from any row, such as {show(rows[0])}. Correct it, or write key='`null`' if "
        "nothing tells the rows apart."
    )


def _marks_by(way: Expression | tuple[str, ...], rows: list[Any]) -> list[int] | None:
    if isinstance(way, Expression):
        return [hash(str(key)) for key in map(way.search, rows) if key is not None]
    if not way:
        # The same number on two pages is no sign of anything.
        is_numbers = rows and not isinstance(rows[0], dict | list | str)
        return None if is_numbers else list(map(hash, to_json_lines(rows).splitlines()))
    try:
        return list(map(hash, map(str, map(itemgetter(*way), rows))))
    except (LookupError, TypeError):
        return None
