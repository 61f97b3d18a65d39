"""
The events that a watch has heard, kept until its DAGs have taken them, since a server may forget them first.

Only the trigger adds to it. A page holds its entries with the cursor after them, so a kill parts neither
from the other. An entry is an event, or says under ``LOST`` from when events are missing.
"""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.state.store import PRIVATE, Owner, Stored, digest, named

LOST = "mcp_lost_since"
_PAGE_CHARACTERS = 30_000
# So many pages stay for a DAG that is added later, and so many at most for one that is behind.
KEPT_PAGES, MAX_PAGES = 128, 4096


class Head(Struct):
    id: str
    # Which subscription the cursor is of.
    source: str
    cursor: str | None
    at: float
    # The ids of the events from before the watch began, which a server without cursors may list.
    before: list[str]
    first: int = 0
    last: int = 0


class Page(Struct):
    number: int
    source: str
    cursor: str | None
    # When the cursor was given.
    at: float
    entries: list[Message] = field(default_factory=list)


def loss(cursor: str | None, since: float) -> Message:
    """The trigger and a task that miss the same events make the same entry."""
    return {"eventId": f"{LOST} {digest(cursor or since)[:16]}", LOST: since}


class EventLog:
    def __init__(self, watch: str) -> None:
        self._watch = watch

    def head(self) -> Head | None:
        fields = self._stored("head").get()
        return Head(**fields) if fields else None

    def start(self, source: str, cursor: str | None, before: list[str], earlier: Head | None) -> Head:
        """After an edit of the watch, what has not been taken stays."""
        kept = (earlier.first, earlier.last) if earlier else ()
        head = Head(earlier.id if earlier else uuid.uuid4().hex, source, cursor, time.time(), before, *kept)
        self._set_head(head)
        return head

    def pages(self, start: int) -> Iterator[Page]:
        while fields := self._stored(start).get():
            yield Page(start, fields["source"], fields["cursor"], fields["at"], json.loads(fields[PRIVATE]))
            start += 1

    def end(self, head: Head, last: Page | None) -> Page:
        """The open page, with the position from which to go on."""
        if last and last.source == head.source and last.at >= head.at:
            return last
        return Page(
            last.number if last else head.last,
            head.source,
            head.cursor,
            head.at,
            last.entries if last else [],
        )

    def add(self, head: Head, entries: list[Message], cursor: str | None) -> None:
        # Read anew, since a trigger that has been replaced may run beside this one for a moment.
        page = self.end(head, next(reversed(list(self.pages(head.last))), None))
        known, size = {str(entry["eventId"]) for entry in page.entries}, len(json.dumps(page.entries))
        for entry in (entry for entry in entries if str(entry["eventId"]) not in known):
            if size > _PAGE_CHARACTERS:
                self._set_page(page)  # With the old cursor, as more of this batch is to come.
                page, size = Page(page.number + 1, page.source, page.cursor, page.at), 0
            page.entries.append(entry)
            size += len(json.dumps(entry))
        page.cursor, page.at = cursor, time.time()
        self._set_page(page)
        if page.number != head.last:
            head.last = page.number
            self._set_head(head)

    def prune(self, head: Head, needed_from: int) -> None:
        first = max(head.first, head.last - MAX_PAGES, min(needed_from, head.last - KEPT_PAGES))
        if first > (before := head.first):
            head.first = first
            self._set_head(head)
            for number in range(before, first):
                self._stored(number).delete()

    def _set_head(self, head: Head) -> None:
        self._stored("head").set({name: getattr(head, name) for name in Head.__struct_fields__})

    def _set_page(self, page: Page) -> None:
        fields: dict[str, Any] = {"source": page.source, "cursor": page.cursor, "at": page.at}
        self._stored(page.number).set(fields | {PRIVATE: json.dumps(page.entries)})

    def _stored(self, part: int | str) -> Stored:
        name = f"{named('mcp_watch_events', self._watch, self._watch)}.{part}"
        way_out = f"To start the watch afresh, run: airflow-mcp state forget --watch {self._watch}"
        return Stored(Format.EVENTS, name, Owner("watch_events", watch=self._watch), way_out)
