"""Lines of JSON that are only added to. Each try appends to pages of its own."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.compat.private import clear_mark
from airflow_provider_mcp.state.store import PRIVATE, Stored
from airflow_provider_mcp.state.task import Place, TaskState

PAGE_CHARACTERS = 30_000
# The clear mark of another task instance's try. Only a clear can have brought its work here.
MOVED = -1
# The line by which a try names the items whose pages it has taken over, and those that it has only borrowed.
FOLLOWS = "follows"
# Each write stores its whole page, and each page costs a later try one request. A page is closed before
# it has been written this many times over.
_MAX_REWRITING = 3

# A try's number, its clear mark, and one of its lines.
Line = tuple[int, int, list[Any]]


class Journal:
    def __init__(self, state: TaskState, *, outlasts_success: bool = False) -> None:
        self._state, self._ti = state, state.context["ti"]
        self._head = {"series": clear_mark(self._ti), "id": str(self._ti.id), "once": outlasts_success}
        # The pages that have been read or written, to be deleted in the end.
        self.pages: dict[str, Stored] = {}
        # Whether it has read pages that another index may still need.
        self.has_borrowed = False
        self._number, self._page, self._cost = 0, "", 0
        self._unwritten: list[str] = []
        self._added = self._written = self._confirmed = 0
        self._queues: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()

    def read(self, *, is_resumed: bool) -> Iterator[Line]:
        state, own = self._state, self._state.place
        followed: tuple[set[str], set[str]] = set(), set()
        for place in [*state.earlier_places(), *[own] * is_resumed]:
            if not (pages := pages_of(place)):
                continue
            head = pages[0][1]
            series = head["series"] if place.at_try(0) == own.at_try(0) else MOVED
            is_own = series == self._head["series"] or not head.get("item") or state.is_predecessor(place)
            if place == own and head["id"] not in (None, self._head["id"]) and not state.may_be_recreated:
                continue  # It is of a deleted run that had the same id.
            if not is_own and state.is_of_another_index(head["item"]):
                continue
            is_taken = is_own or head["item"] == state.item
            if head.get("item") and (place.map_index != own.map_index or head["item"] != state.item):
                followed[not is_taken].add(head["item"])
            if is_taken:
                self.pages |= {stored.name: stored for stored, _ in pages}
            else:
                self.has_borrowed = True
            if place == own:
                self._number, self._head["id"] = len(pages), head["id"]
            for line in lines_in(fields[PRIVATE] for _, fields in pages):
                yield place.try_number, series, line
        # Even a try that sends nothing must show 'airflow-mcp state' where its item is now.
        if any(followed):
            self.add(json.dumps([FOLLOWS, *map(sorted, followed)]))

    def add(self, text: str) -> None:
        self._unwritten.append(f"\n{text}")
        self._added += 1

    async def flush(self, *, confirms: bool = False) -> None:
        """Store all that was added. Those who wait while one write is under way share the next."""
        wanted = self._added
        if (self._confirmed if confirms else self._written) < wanted:
            async with self._queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
                if (self._confirmed if confirms else self._written) < wanted:
                    await ask_airflow(self.write, confirms)

    def write(self, confirms: bool = False) -> None:
        """With ``confirms``, raise unless every later try will read the lines."""
        if lines := self._unwritten[:]:
            self._store("".join(lines))
            self._written += len(lines)
            del self._unwritten[: len(lines)]
        if confirms:
            self._state.confirm()
            self._confirmed = self._written

    def delete(self) -> None:
        # Oldest first, since a later line may overrule an earlier one. Without a first page, a try has none.
        for name in sorted(self.pages, key=lambda name: not name.endswith(".0")):
            self.pages[name].delete()
        if self.pages:
            self._state.leave_directory()

    def _store(self, text: str) -> None:
        if self._page and self._cost > (_MAX_REWRITING - 1) * (len(self._page) + len(text)):
            self._number, self._page, self._cost = self._number + 1, "", 0
        pages = paged(self._page + text)
        for number, page in enumerate(pages, self._number):
            stored = self._state.own("ledger", number)
            self.pages[stored.name] = stored
            stored.set(self._head | {"item": self._state.item, PRIVATE: page})
        self._cost = len(pages[-1]) + (self._cost if len(pages) == 1 else 0)
        self._number, self._page = self._number + len(pages) - 1, pages[-1]


def pages_of(place: Place) -> list[tuple[Stored, dict[str, Any]]]:
    pages: list[tuple[Stored, dict[str, Any]]] = []
    while fields := (stored := place.stored("ledger", len(pages))).get():
        if pages and fields["id"] != pages[0][1]["id"]:
            break  # It is left from a deleted run that had the same id.
        pages.append((stored, fields))
    return pages


def paged(text: str) -> list[str]:
    return [text[start : start + PAGE_CHARACTERS] for start in range(0, len(text), PAGE_CHARACTERS)]


def lines_in(pages: Iterable[str]) -> Iterator[list[Any]]:
    for line in "".join(pages).split("\n"):
        with suppress(ValueError):  # A kill has torn it, so nothing was done on the strength of it.
            yield json.loads(line)
