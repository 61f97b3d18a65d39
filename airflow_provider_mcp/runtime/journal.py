"""The ledger's lines, in pages of the task's state. Each try appends to pages of its own."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from airflow_provider_mcp.compat.private import clear_mark
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.runtime.loop_thread import ask_airflow
from airflow_provider_mcp.runtime.task_state import PAGE_CHARACTERS, TaskState

# Each write stores its whole page, and each page costs a later try one request. A page is closed before
# it has been written this many times over.
_MAX_REWRITING = 3


class Journal:
    def __init__(self, state: TaskState, ti: Any) -> None:
        self._state, self._ti = state, ti
        # The keys that have been read or written, to be deleted in the end.
        self.keys: dict[str, None] = {}
        self._number, self._page, self._cost = 0, "", 0
        self._unwritten: list[str] = []
        self._added = self._written = 0
        self._queues: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()

    def read(self) -> Iterator[tuple[int, int, list[Any]]]:
        """Yield each line with its try and that try's clear mark."""
        own = self._ti.try_number
        for number in range(min(own, 1), own + 1):
            pages: dict[str, Any] = {}
            while page := self._state.get(key := f"mcp_ledger_{number}_{len(pages)}"):
                Format.TASK_STATE.check(page["version"])
                pages[key] = page
            first = next(iter(pages.values()), None)
            if first is None:
                continue
            if number == own and self._state.outlives_its_run and first["id"] != str(self._ti.id):
                for key in reversed(pages):  # They are of a deleted run that had the same id.
                    self._state.delete(key)
                continue
            self.keys |= dict.fromkeys(pages)
            if number == own:
                self._number = len(pages)
            for line in lines_in([page["value"] for page in pages.values()]):
                yield number, first["series"], line

    def add(self, text: str) -> None:
        self._unwritten.append(f"\n{text}")
        self._added += 1

    async def flush(self) -> None:
        """Store all that was added. Those who wait while one write is under way share the next."""
        wanted = self._added
        if self._written < wanted:
            async with self._queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
                if self._written < wanted:
                    await ask_airflow(self.write)

    def write(self) -> None:
        lines = self._unwritten[:]
        if not lines:
            return
        text = "".join(lines)
        if self._page and self._cost > (_MAX_REWRITING - 1) * (len(self._page) + len(text)):
            self._number, self._page, self._cost = self._number + 1, "", 0
        text = self._page + text
        pages = [text[start : start + PAGE_CHARACTERS] for start in range(0, len(text), PAGE_CHARACTERS)]
        head = {"version": Format.TASK_STATE.version, "series": clear_mark(self._ti), "id": str(self._ti.id)}
        for number, page in enumerate(pages, self._number):
            self.keys[key := f"mcp_ledger_{self._ti.try_number}_{number}"] = None
            self._state.set(key, head | {"value": page})
        self._state.confirm()
        self._cost = len(pages[-1]) + (self._cost if len(pages) == 1 else 0)
        self._number, self._page = self._number + len(pages) - 1, pages[-1]
        self._written += len(lines)
        del self._unwritten[: len(lines)]

    def delete(self) -> None:
        # First pages first: without its first page a try has left nothing, should the rest stay behind.
        for key in sorted(self.keys, key=lambda key: not key.endswith("_0")):
            self._state.delete(key)


def lines_in(pages: list[str]) -> Iterator[list[Any]]:
    for line in "".join(pages).split("\n"):
        with suppress(ValueError):  # A kill has torn it, so nothing was done on the strength of it.
            yield json.loads(line)
