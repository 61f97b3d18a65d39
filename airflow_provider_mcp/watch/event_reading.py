"""A task's side of a watch of events: the log from its DAG's place, and what the trigger has yet to hear."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.client.events import Batch, Subscription
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.running import current_warnings
from airflow_provider_mcp.watch.comparison import Comparison
from airflow_provider_mcp.watch.event_feed import MAX_POLLS
from airflow_provider_mcp.watch.event_log import LOST, EventLog, Head, Page, loss

if TYPE_CHECKING:
    from airflow_provider_mcp.watch.watched import Watched

Run = Callable[[Any], Any]


class EventReading:
    """``run`` runs a coroutine function of a caller. ``comparison.place`` is read, and then moved on."""

    def __init__(self, watched: Watched, name: str, run: Run, *, has_trigger: bool) -> None:
        self._watched, self._log, self._run, self._has_trigger = watched, EventLog(name), run, has_trigger

    def look(self, comparison: Comparison) -> None:
        head = self._log.head()
        if head is None or head.source != self._watched.source:
            batches = self._run(lambda caller: self._poll(caller, None, 1))
            if not batches:  # Only a stream tells of this event.
                return
            ids = [str(event["eventId"]) for event in batches[0].events]
            head = self._log.start(self._watched.source, batches[0].cursor, ids, head)
        if comparison.is_baseline:
            return
        place: dict[str, Any] = (
            comparison.place if comparison.place.get("log") == head.id else {"log": head.id}
        )
        comparison.place, last = dict(place), None
        if place.get("page", head.first) < head.first:
            self._take(comparison, [loss(f"{head.id} {place['page']}", place["at"])])
        for last in self._log.pages(max(place.get("page", 0), head.first)):
            if not self._take(comparison, last.entries):
                return
            comparison.place |= {"page": last.number, "at": last.at}
        self._take_newest(comparison, head, self._log.end(head, last))

    def _take_newest(self, comparison: Comparison, head: Head, end: Page) -> None:
        # Without a cursor, a poll may take an event away from the trigger.
        if end.cursor is None and self._has_trigger:
            return
        place = comparison.place
        cursor, at = place["own"] if place.get("after") == [end.cursor] else (end.cursor, end.at)
        try:
            batches: list[Batch] = self._run(lambda caller: self._poll(caller, cursor, MAX_POLLS))
        except MCPError as error:
            if not comparison.rows:
                raise
            current_warnings().add(f"The run has the events that the triggerer has heard. {error}")
            return
        for batch in batches:
            events = [event for event in batch.events if str(event["eventId"]) not in head.before]
            if not self._take(comparison, [*[loss(cursor, at)] * batch.is_truncated, *events]):
                return
            cursor, at = batch.cursor or cursor, time.time()
            place |= {"after": [end.cursor], "own": [cursor, at]}

    async def _poll(self, caller: Caller, cursor: str | None, most: int) -> list[Batch]:
        watched, batches = self._watched, list[Batch]()
        with caller.scope(CallState(CallSpec(tool=watched.subject)), "Event").failures():
            subscription = await Subscription.to(caller.client, watched.subject, watched.arguments)
            while subscription.can_poll and len(batches) < most and (not batches or batches[-1].has_more):
                batches.append(await subscription.poll(batches[-1].cursor if batches else cursor))
        return batches

    def _take(self, comparison: Comparison, entries: Iterable[Message]) -> bool:
        """Return whether the run has had room for all. A loss has a run to itself."""
        for entry in entries:
            is_apart = bool(comparison.rows) and (LOST in entry or LOST in comparison.rows[0])
            comparison.take_event(str(entry["eventId"]), entry, is_left=is_apart)
            if comparison.left_over:
                return False
        return True
