"""The trigger's side of a watch of events: from the server into the log."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.client.events import Batch, Subscription
from airflow_provider_mcp.client.retry import back_off
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.exceptions import MCPConnectionError, MCPError
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.records.warnings import Warnings
from airflow_provider_mcp.watch.comparison import Comparison
from airflow_provider_mcp.watch.event_log import KEPT_PAGES, EventLog, Head, loss
from airflow_provider_mcp.watch.state import HEARTBEAT_SECONDS, WatchState

if TYPE_CHECKING:
    from airflow_provider_mcp.watch.watched import Watched

# So many of the latest ids are remembered, to know a repeat by.
MAX_IDS = 10_000
# After so many the DAGs are woken, though the server has more.
MAX_POLLS = 50
FIRST_REOPENING_SECONDS, LAST_REOPENING_SECONDS = 5.0, 3600.0
NO_HISTORY = "The server keeps no history of this event, so what happens while no triggerer listens is lost."


class EventFeed:
    """It polls where it can, and then takes a stream only as the word to look at once."""

    def __init__(self, watched: Watched, state: WatchState) -> None:
        self._watched, self._state, self._log = watched, state, EventLog(state.name)
        # What the server asks for, in seconds.
        self.pace: float | None = None
        self._head: Head | None = None
        self._cursor: str | None = None
        self._stored_cursor: str | None = None
        # When the cursor was last good, and when it was last stored.
        self._good_at = self._stored_at = 0.0
        self._ids: dict[str, None] = {}
        self._last_id: str | None = None
        self._subscription: Subscription | None = None
        self._stream: asyncio.Task[None] | None = None
        self._short_streams = 0
        self._reopening: asyncio.TimerHandle | None = None
        # What a stream has brought that no poll could.
        self._streamed: list[Batch] = []

    @property
    def needs_its_session(self) -> bool:
        """Between two streams, a server without history would lose events."""
        return self._cursor is None and self._stream is not None and not self._stream.done()

    @asynccontextmanager
    async def on_session(self, updated: asyncio.Event) -> AsyncIterator[None]:
        self._updated, self._subscription = updated, None
        try:
            yield
        finally:
            if self._reopening:
                self._reopening.cancel()
            if stream := self._stream:
                self._stream = None
                stream.cancel()
                await asyncio.gather(stream, return_exceptions=True)

    async def look(self, caller: Caller, comparison: Comparison, warnings: Warnings) -> None:
        """To the watcher, the listing is the newest entry."""
        watched = self._watched
        with caller.scope(CallState(CallSpec(tool=watched.subject)), "Event").failures():
            if self._subscription is None:
                self._subscription = await Subscription.to(caller.client, watched.subject, watched.arguments)
            if self._head is None:
                await ask_airflow(self._open)
            await self._take_streamed()
            if self._subscription.can_poll:
                await self._poll(self._subscription)
            if self._subscription.can_stream:
                await self._listen(self._subscription)
        warnings.add(*[NO_HISTORY] * (self._cursor is None))
        comparison.take_rows([{"eventId": self._last_id}] if self._last_id else [])

    def _open(self) -> None:
        if (head := self._log.head()) is None:
            return
        pages = list(self._log.pages(max(head.first, head.last - 1)))
        ids = [str(entry["eventId"]) for page in pages for entry in page.entries]
        self._last_id = ids[-1] if ids else None
        if head.source == self._watched.source:
            end = self._log.end(head, pages[-1] if pages else None)
            self._head, self._ids = head, dict.fromkeys([*head.before, *ids])
            self._cursor, self._stored_cursor, self._good_at = end.cursor, end.cursor, end.at

    async def _poll(self, subscription: Subscription) -> None:
        for _ in range(MAX_POLLS):
            batch = await subscription.poll(asked := self._cursor)
            await self._take([batch])
            if not batch.has_more or (batch.cursor == asked and asked is not None):
                self.pace = batch.next_poll or self.pace
                return
        self._updated.set()

    async def _listen(self, subscription: Subscription) -> None:
        is_source = not subscription.can_poll or self._cursor is None
        if self._stream and self._stream.done():
            ended, self._stream = self._stream, None
            with suppress(*() if is_source else (MCPError,)):
                ended.result()
        if self._stream:
            return
        if self._reopening:
            self._reopening.cancel()
        opened, began = asyncio.Event(), time.monotonic()

        def hear(batch: Batch) -> None:
            opened.set()
            self._streamed += [batch] * is_source
            if batch.events or batch.is_truncated:
                self._updated.set()

        self._stream = stream = asyncio.create_task(subscription.stream(self._cursor, hear))
        if is_source:
            stream.add_done_callback(lambda _: opened.set())
            stream.add_done_callback(lambda _: self._updated.set())
            await opened.wait()
            if not self._streamed:
                self._stream = None
                stream.result()
                raise MCPConnectionError("the server ended the stream of events before it began.")
            await self._take_streamed()
        else:
            stream.add_done_callback(lambda _: self._reopen_soon(stream, time.monotonic() - began))

    def _reopen_soon(self, ended: asyncio.Task[None], lasted: float) -> None:
        """The next poll may be far off. A server that keeps ending streams is asked ever less often."""
        if ended is self._stream:
            self._short_streams = self._short_streams + 1 if lasted < HEARTBEAT_SECONDS else 0
            pause = back_off(FIRST_REOPENING_SECONDS, max(self._short_streams - 1, 0), LAST_REOPENING_SECONDS)
            self._reopening = asyncio.get_running_loop().call_later(pause, self._updated.set)

    async def _take_streamed(self) -> None:
        if batches := self._streamed[:]:
            await self._take(batches)
            del self._streamed[: len(batches)]

    async def _take(self, batches: list[Batch]) -> None:
        source = self._watched.source
        if self._head is None:
            first, batches = batches[0], batches[1:]
            before = [str(event["eventId"]) for event in first.events]
            self._head = await ask_airflow(
                lambda: self._log.start(source, first.cursor, before, self._log.head())
            )
            self._ids, self._cursor, self._stored_cursor = dict.fromkeys(before), first.cursor, first.cursor
            self._good_at = time.time()
        fresh: dict[str, Message] = {}
        cursor = self._cursor
        for batch in batches:
            for entry in [*[loss(cursor, self._good_at)] * batch.is_truncated, *batch.events]:
                if (name := str(entry["eventId"])) not in self._ids:
                    fresh.setdefault(name, entry)
            cursor = cursor if batch.cursor is None else batch.cursor
        is_due = cursor != self._stored_cursor and time.time() > self._stored_at + HEARTBEAT_SECONDS
        if fresh or is_due:
            await ask_airflow(self._store, list(fresh.values()), cursor)
            self._stored_cursor, self._stored_at = cursor, time.time()
        self._cursor, self._good_at = cursor, time.time()
        self._ids |= dict.fromkeys(fresh)
        self._last_id = next(reversed(fresh), self._last_id)
        if len(self._ids) > 2 * MAX_IDS:
            self._ids = dict.fromkeys(list(self._ids)[-MAX_IDS:])

    def _store(self, entries: list[Message], cursor: str | None) -> None:
        # A person may have told the watch to forget.
        head = self._log.head() or self._log.start(self._watched.source, self._cursor, [], None)
        self._log.add(head, entries, cursor)
        if head.last - head.first > KEPT_PAGES:
            receipts = self._state.receipts() or {"": None}
            self._log.prune(head, min((receipt or {}).get("page") or 0 for receipt in receipts.values()))
