"""A batch's progress, as lines in the pages of the task's state."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from typing import Any

from airflow_provider_mcp.runtime.loop_thread import ask_airflow
from airflow_provider_mcp.runtime.task_state import TaskState

# Even if every character is escaped, a page fits the state store's 64 KB.
PAGE_CHARACTERS = 30_000


class Journal:
    """Only ever appended to. A line that a kill has torn is ignored."""

    def __init__(self, state: TaskState | None) -> None:
        self._state = state
        self._number, self._page = 0, ""
        self._unwritten: list[str] = []
        self._added = self._written = 0
        self._writing = asyncio.Lock()
        self.size = 0

    def read(self) -> list[Any]:
        pages: list[str] = []
        while self._state and (page := self._state.get(f"mcp_batch_{len(pages)}")):
            pages.append(page)
        self._number = len(pages)
        entries = []
        for line in "".join(pages).split("\n"):
            self.size += len(line)
            with suppress(ValueError):
                entries.append(json.loads(line))
        return entries

    def add(self, *entry: Any) -> None:
        line = "\n" + json.dumps(entry, separators=(",", ":"))
        self.size += len(line)
        self._unwritten.append(line)
        self._added += 1

    async def flush(self) -> None:
        """Store all that was added. Those who wait while one write is under way share the next."""
        wanted = self._added
        async with self._writing:
            if self._written < wanted:
                lines = len(self._unwritten)
                text = self._page + "".join(self._unwritten)
                # Never cut short, so that no late write replaces a newer one.
                writing = asyncio.create_task(ask_airflow(self._write, text, lines))
                try:
                    await asyncio.shield(writing)
                finally:
                    await asyncio.wait([writing])

    def _write(self, text: str, lines: int) -> None:
        pages = [text[start : start + PAGE_CHARACTERS] for start in range(0, len(text), PAGE_CHARACTERS)]
        for offset, page in enumerate(pages if self._state else ()):
            self._state.set(f"mcp_batch_{self._number + offset}", page)  # type: ignore[union-attr]
        self._number, self._page = self._number + len(pages) - 1, pages[-1]
        self._written += lines
        del self._unwritten[:lines]
