"""One reading of an extract: its pages, or those of each parent row, on their way to the output."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from airflow_provider_mcp.exceptions import MCPError, MCPOutputError
from airflow_provider_mcp.files.checkpoint import Checkpoint
from airflow_provider_mcp.files.columns import as_row
from airflow_provider_mcp.files.row_file import RowFile
from airflow_provider_mcp.hooks.failures import fault_class_of, reworded
from airflow_provider_mcp.hooks.pages import Pages
from airflow_provider_mcp.hooks.running import current_try
from airflow_provider_mcp.hooks.task_try import TaskTry
from airflow_provider_mcp.incremental.window import Window, spelt
from airflow_provider_mcp.paging.repeats import ReadAgain
from airflow_provider_mcp.records.record import CallRecord
from airflow_provider_mcp.results.json_text import to_json_lines

log = logging.getLogger(__name__)

MAX_XCOM_MEGABYTES = 16
MAX_READINGS = 3
LOG_SECONDS = 10.0
TELL_SECONDS = 2.0

# The pages for a parent's arguments, or with None for the task's own.
PagesOf = Callable[[Mapping[str, Any] | None], Pages]


@dataclass
class ExtractRun:
    record: CallRecord
    file: RowFile | None
    window: Window | None
    checkpoint: Checkpoint | None
    held: list[Any] = field(default_factory=list)
    rows: int = 0
    pages: int = 0
    _failed: Pages | None = None
    _bytes: int = 0
    _started: float = field(default_factory=time.monotonic)
    _logged: float = field(default_factory=time.monotonic)

    def progress(self) -> dict[str, Any]:
        rate = round(self.rows / max(time.monotonic() - self._started, 1e-3), 1)
        failed = {"failed_page": self._failed.failed_page} if self._failed else {}
        return {"rows": self.rows, "pages": self.pages, "rate": rate} | failed

    @asynccontextmanager
    async def telling(self) -> AsyncIterator[None]:
        """Keep the tab told how far it has come, since a kill leaves no record."""

        async def tell(task: TaskTry) -> None:
            told, window = None, self.window
            asked = {"since": spelt(window.since), "watermark": window.start.watermark} if window else {}
            while True:
                await asyncio.sleep(TELL_SECONDS)
                if told != (told := self.pages):
                    await task.tell_progress(self.progress() | asked)

        teller = asyncio.create_task(tell(task)) if (task := current_try()) else None
        try:
            yield
        finally:
            if teller:
                teller.cancel()

    def log_progress(self, opening: str) -> None:
        log.info(
            "%s: %s",
            opening,
            "{rows:,} rows in {pages:,} pages, {rate:,.0f} rows/s.".format(**self.progress()),
        )

    async def read(self, pages: Pages) -> None:
        pages.earlier = self.checkpoint
        writing: Future[None] = Future()
        writing.set_result(None)
        try:
            with ThreadPoolExecutor(1, "mcp-rows") as writer:
                async for rows in pages:
                    await asyncio.wrap_future(writing)
                    # The next page is on its way while this one is written.
                    writing = writer.submit(self._take, rows)
                    if self.checkpoint and pages.sent:
                        self.checkpoint.add(*pages.sent)
                await asyncio.wrap_future(writing)
        finally:
            self._failed = pages if pages.failed_page else None
            self.record.take_from(pages.summary, pages.durations)

    async def read_children(
        self, pages_of: PagesOf, parents: Iterator[Mapping[str, Any]], concurrency: int
    ) -> None:
        """The rows come out in the parents' order, so a parent's rows wait in memory for those before."""
        running: deque[asyncio.Task[list[tuple[list[Any], Any]]]] = deque()
        self.record.durations = []
        try:
            for index, parent in enumerate(parents):
                running.append(asyncio.create_task(self._children(pages_of, index, parent)))
                while len(running) >= (
                    1 if self.checkpoint and self.checkpoint.is_replaying else concurrency
                ):
                    self._take_children(await running.popleft())
            while running:
                self._take_children(await running.popleft())
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _children(
        self, pages_of: PagesOf, index: int, parent: Mapping[str, Any]
    ) -> list[tuple[list[Any], Any]]:
        is_replayed = bool(self.checkpoint and self.checkpoint.is_replaying)
        for reading in count(1):
            pages = pages_of(parent)
            pages.earlier = self.checkpoint if is_replayed else None
            try:
                return [([_with_parent(row, parent) for row in rows], pages.sent) async for rows in pages]
            except MCPError as error:
                if is_replayed or reading == MAX_READINGS or not may_read_again(error):
                    self._failed = self._failed or pages
                    worded = reworded(error, f"Row {index:,} of for_each: ")
                    vars(worded)["is_read_again"] = not is_replayed
                    raise worded from error.__cause__
            finally:
                (durations := self.record.durations or []).extend(pages.durations)
                # The requests of the parent that has failed stay, while the others are cancelled.
                self.record.take_from((self._failed or pages).summary, durations)
        raise AssertionError

    def _take_children(self, pages: list[tuple[list[Any], Any]]) -> None:
        for rows, sent in pages:
            self._take(rows)
            if self.checkpoint and sent:
                self.checkpoint.add(*sent)

    def _take(self, rows: list[Any]) -> None:
        rows = self.window.new_rows(rows) if self.window else rows
        if self.file:
            self.file.write(rows)
        else:
            self._bytes += len(to_json_lines(rows))
            if self._bytes > MAX_XCOM_MEGABYTES * 10**6:
                raise MCPOutputError(
                    f"the rows take over {MAX_XCOM_MEGABYTES} MB, which is too much for a task's value. "
                    "Set output_path to write them to a file."
                )
            self.held += rows
        self.rows += len(rows)
        self.pages += 1
        if time.monotonic() - self._logged >= LOG_SECONDS:
            self._logged = time.monotonic()
            self.log_progress("So far")


def may_read_again(error: MCPError) -> bool:
    return issubclass(fault_class_of(error), ReadAgain) and not getattr(error, "is_read_again", False)


def _with_parent(row: Any, parent: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(row, dict) and "_parent" in row:
        raise MCPOutputError("a row has a field _parent of its own. Give it another name with rows.")
    return as_row(row) | {"_parent": parent}
