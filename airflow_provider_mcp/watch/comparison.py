"""Which rows of a listing are new or different, beside those that have been seen."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.incremental.window import key_of
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import canonical_text, to_json_lines

MAX_KEYS = 100_000
# One run's share. What is left over goes to the next.
MAX_RUN_BYTES = 4_000_000
DIGEST_BYTES = 8
_UNREAD = bytes(DIGEST_BYTES)

# From the digest of each key to that of its row. Those that left the listing longest ago come first.
Seen = Mapping[bytes, bytes]


def digest_of(value: Any) -> bytes:
    return hashlib.sha256(canonical_text(value).encode()).digest()[:DIGEST_BYTES]


def fingerprint_of(listed: Seen) -> str:
    return hashlib.sha256(b"".join(sorted(key + row for key, row in listed.items()))).hexdigest()[:32]


class Comparison:
    """
    One look at a listing, page by page.

    :param key: Picks a row's key. With None the listing is one value.
    :param most: How many of the changed rows to keep in ``rows``.
    """

    def __init__(self, seen: Seen, key: str | None, *, on_changed: bool, most: int = 0) -> None:
        self.listed: dict[bytes, bytes] = {}
        self.rows: list[Any] = []
        # The keys of the changed rows that are not in ``rows``.
        self.left_over: set[bytes] = set()
        self._seen, self._on_changed, self._most = seen, on_changed, most
        self._key = None if key is None else Expression(key, option="key")
        self._room = MAX_RUN_BYTES
        self._contents: dict[bytes, bytes] = {}
        # For events: whether this look only begins the watch, and how far its DAG has read.
        self.is_baseline = False
        self.place: dict[str, Any] = {}

    def take_rows(self, rows: Iterable[Any]) -> None:
        assert self._key
        for row in rows:
            key = digest_of(named := key_of(self._key, row))
            if self._contents.setdefault(key, content := digest_of(row)) != content:
                raise MCPOutputError(
                    f"{self._key} picks {show(named, 100)} from two different rows, so one would be lost. "
                    "Several fields make a key, as in key='[project, number]'."
                )
            # A row comes on two pages if the list moves between them.
            if key not in self.listed:
                self._take(key, content if self._on_changed else _UNREAD, row)
        if len(self.listed) > MAX_KEYS:
            raise MCPOutputError(
                f"a watch holds at most {MAX_KEYS:,} rows. Narrow the list with its arguments."
            )

    def take_event(self, name: str, event: Any, *, is_left: bool) -> None:
        """An event that comes twice is the same, whatever else differs."""
        if (key := digest_of(name)) not in self.listed:
            self._most = len(self.rows) if is_left and key not in self._seen else self._most
            self._take(key, _UNREAD, event)

    def take_value(self, value: Any, files: list[Any]) -> None:
        self._take(_UNREAD, digest_of([value, files]), value)

    def seen_after(self, *, with_left_over: bool = False, most: int | None = None) -> dict[bytes, bytes]:
        """A row that has left the listing is remembered while there is room, since it may come back."""
        gone = [(key, row) for key, row in self._seen.items() if key not in self.listed]
        after = dict(islice(gone, max(len(gone) + len(self.listed) - (most or MAX_KEYS), 0), None))
        for key, row in self.listed.items():
            if with_left_over or key not in self.left_over:
                after[key] = row
            elif key in self._seen:
                after[key] = self._seen[key]
        return after

    def _take(self, key: bytes, content: bytes, row: Any) -> None:
        self.listed[key] = content
        if self._seen.get(key) == content:
            return
        if len(self.rows) < self._most and self._room > 0:
            self.rows.append(row)
            self._room -= len(to_json_lines([row]))
        else:
            self.left_over.add(key)
