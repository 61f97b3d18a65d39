"""A row that comes twice shows that the list has moved under its pages, so another may not come at all."""

from __future__ import annotations

from array import array
from typing import Any

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.results.json_text import to_json_lines

_IDS = ("id", "Id", "ID", "_id", "uuid", "gid", "sha", "key")
_BUCKETS = 64


class ReadAgain(MCPOutputError):
    """Rows may be missing, and another reading of the list may be whole."""

    def __init__(self, sign: str) -> None:
        super().__init__(f"{sign} If the rows that come will do, set allow_partial=True.")


class Repeats:
    """
    A row is known by its id, or else by all of it. Where one page has the same row twice, that is normal.
    """

    _before: set[int]
    _buckets: list[array[int]]

    def __init__(self) -> None:
        # What tells the rows apart, the best first. None stands for the whole row.
        self._names: list[str | None] = [*_IDS, None]
        self._restart()

    def meets_page_before(self, rows: list[Any]) -> bool:
        marks = self._marks(rows)
        has_met, self._before = not self._before.isdisjoint(marks), set(marks)
        for mark in marks:
            self._buckets[mark % _BUCKETS].append(mark)
        return has_met

    def has_any(self) -> bool:
        return any(len(set(bucket)) < len(bucket) for bucket in self._buckets)

    def has_seen_any(self, rows: list[Any]) -> bool:
        return any(mark in self._buckets[mark % _BUCKETS] for mark in self._marks(rows)[:20])

    def are_same(self, rows: list[Any], others: list[Any]) -> bool:
        name = self._names[0] if self._names else None
        return _marks_by(name, rows) == _marks_by(name, others)

    def _marks(self, rows: list[Any]) -> list[int]:
        while self._names:
            marks = _marks_by(self._names[0], rows)
            if marks is not None and len(set(marks)) == len(marks):
                return marks
            del self._names[0]
            self._restart()
        return []

    def _restart(self) -> None:
        self._before = set()
        # Eight bytes for each row, where one set of them all would take ten times that.
        self._buckets = [array("q") for _ in range(_BUCKETS)]


def _marks_by(name: str | None, rows: list[Any]) -> list[int] | None:
    if name is None:
        # The same number on two pages is no sign of anything.
        is_numbers = rows and not isinstance(rows[0], dict | list | str)
        return None if is_numbers else list(map(hash, to_json_lines(rows).splitlines()))
    try:
        return [hash(repr(row[name])) for row in rows]
    except (LookupError, TypeError):
        return None
