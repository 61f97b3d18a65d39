"""Polls what a watch looks at, and wakes its DAGs. Its events carry no rows."""

from __future__ import annotations

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, ClassVar
from weakref import WeakSet

from airflow_provider_mcp.client.retry import back_off
from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.exceptions import MCPError, MCPOutputError, MCPToolError
from airflow_provider_mcp.hooks.connector import DEFAULT_CALL_TIMEOUT
from airflow_provider_mcp.hooks.pool import Pool, pooled
from airflow_provider_mcp.records.warnings import Warnings
from airflow_provider_mcp.secrets.connection import Secrets
from airflow_provider_mcp.secrets.masking import masked_text
from airflow_provider_mcp.watch.comparison import Seen, fingerprint_of
from airflow_provider_mcp.watch.event_feed import EventFeed
from airflow_provider_mcp.watch.state import HEARTBEAT_SECONDS, SLOW_LOOK, Status, WatchState
from airflow_provider_mcp.watch.watched import Watched

DEFAULT_INTERVAL = 60
MAX_BACKOFF_SECONDS = 300.0
# However often a server says that a resource has changed.
MIN_PAUSE_SECONDS = 1.0
SLOW_LOOK_SECONDS = HEARTBEAT_SECONDS / 2
# A triggerer serves its triggers' requests one by one, so more heartbeats would hold up the wake-ups.
MAX_HEARTBEATS_A_MINUTE = 200
FIRST_REMINDER_SECONDS = 30.0
LAST_REMINDER_SECONDS = 3600.0
# A DAG that has not looked for so long, and ignores a reminder, has been deleted or paused for good.
GIVE_UP_SECONDS = 7 * 24 * 3600.0


class Watcher:
    _running: ClassVar[WeakSet[Watcher]] = WeakSet()

    def __init__(self, name: str, watched: Watched, interval: float | None, log: Any) -> None:
        """Without an ``interval`` it keeps the pace that the server of its events asks for."""
        self._watched, self._own_interval, self._log = watched, interval, log
        self._state = WatchState(name)
        self._feed = EventFeed(watched, self._state) if watched.event else None
        self._status: Status | None = None
        self._stored: Status | None = None
        self._reminders = _Reminders(self._state)
        # What the DAGs have been woken for. None until the first good look.
        self._announced: Seen | None = None
        self._secrets = Secrets()
        self._faults = 0
        self._running.add(self)

    @property
    def _interval(self) -> float:
        return self._own_interval or (self._feed.pace if self._feed else None) or DEFAULT_INTERVAL

    async def on_one_session(self) -> AsyncGenerator[str, None]:
        """Yield the reason of each wake-up, until the session is due to be replaced."""
        watched, updated = self._watched, asyncio.Event()
        feed = self._feed
        async with (
            pooled(watched.conn_id, DEFAULT_CALL_TIMEOUT, is_quiet=True) as pool,
            feed.on_session(updated) if feed else nullcontext(),
        ):
            self._secrets = pool.caller.secrets
            subscriptions = pool.caller.subscriptions if watched.uri else None
            with subscriptions.to(watched.subject, updated) if subscriptions else nullcontext():
                while pool.is_fresh or (feed and feed.needs_its_session):
                    started = time.monotonic()
                    updated.clear()
                    try:
                        reason = await self._look(pool)
                    except (MCPToolError, MCPOutputError) as error:  # The session is as good as before.
                        await self.back_off(error)
                        continue
                    if reason:
                        yield reason
                    if subscriptions:
                        subscriptions.renew(watched.subject)
                    await asyncio.sleep(min(MIN_PAUSE_SECONDS, self._interval / 2))
                    # A server's slow pace must not hold back the events that are stored already.
                    while feed and started + self._interval - time.monotonic() > FIRST_REMINDER_SECONDS:
                        if await _is_set_within(updated, FIRST_REMINDER_SECONDS):
                            break
                        if await self._reminders.is_due(await self._own_status()):
                            yield "reminder"
                    await _is_set_within(updated, started + self._interval - time.monotonic())

    async def back_off(self, error: Exception) -> None:
        self._faults += 1
        # A server that asks for a slow pace counts on its stream, which the fault may have ended.
        first = self._own_interval or min(self._interval, DEFAULT_INTERVAL)
        pause = back_off(first, self._faults - 1, max(first, MAX_BACKOFF_SECONDS))
        said = str(error) if isinstance(error, MCPError) else f"{type(error).__name__}: {error}"
        said = masked_text(said, self._secrets, self._watched.arguments)[:1000]
        if self._faults.bit_count() == 1:
            self._log.warning(
                "The watch %s cannot look, and tries again in %g s: %s", self._state.name, pause, said
            )
        with suppress(Exception):  # If Airflow itself is the fault, the status goes late.
            status = await self._own_status()
            status.error = said
            await self._store(status, pause)
        await asyncio.sleep(pause)

    async def _look(self, pool: Pool) -> str | None:
        status = await self._own_status()
        comparison = self._watched.comparison(self._announced or {})
        warnings = Warnings(is_logged=False)
        async with self._reporting_if_slow(status), pool.slots:
            if self._feed:
                await self._feed.look(pool.caller, comparison, warnings)
            else:
                await self._watched.look(self._watched.pages(pool.caller, warnings), comparison)
        fingerprint = await asyncio.to_thread(fingerprint_of, comparison.listed)
        is_due = self._stored and time.time() + self._interval >= self._stored.due_at
        if self._stored and (is_due or comparison.left_over) and not await ask_airflow(self._state.status):
            self._log.info("The watch %s has been told to forget all that it has seen.", self._state.name)
            status, self._announced, self._stored = Status(), None, None
        status = replace(status)  # A wake-up counts only once it is stored.
        if self._announced is None:
            has_news = await self._differs_from_before(status, comparison.listed, fingerprint)
        else:
            has_news = bool(comparison.left_over)
        if has_news:
            status.wake_up, status.woken_at = uuid.uuid4().hex, time.time()
        for warning in set(warnings.said) - set(status.warnings):
            self._log.warning("The watch %s: %s", self._state.name, warning)
        status.fingerprint, status.good_look_at = fingerprint, time.time()
        status.error, status.warnings = None, warnings.said
        is_behind = not has_news and await self._reminders.is_due(status)
        await self._store(status, self._interval)
        if self._faults:
            self._log.info("The watch %s can look again.", self._state.name)
        if has_news:
            self._reminders.start()
        self._status, self._faults = status, 0
        if has_news or self._announced is None:
            self._announced = await asyncio.to_thread(comparison.seen_after, with_left_over=True)
        return "change" if has_news else "reminder" if is_behind else None

    @asynccontextmanager
    async def _reporting_if_slow(self, status: Status) -> AsyncIterator[None]:
        """A status that went late during a look would blame the triggerer for a server that hangs."""
        ended = asyncio.Event()

        async def report() -> None:
            while not await _is_set_within(ended, SLOW_LOOK_SECONDS):
                with suppress(Exception):  # If Airflow itself is the fault, the status goes late.
                    if self._stored:
                        self._stored.due_at = 0  # So the look's own status replaces this one.
                        if not await ask_airflow(self._state.status):
                            continue  # The watch was told to forget, which the look must still find out.
                    slow = replace(status, warnings=[SLOW_LOOK], due_at=time.time() + HEARTBEAT_SECONDS)
                    await ask_airflow(self._state.set_status, slow)

        reporting = asyncio.create_task(report())
        try:
            yield
        finally:
            # Not cancelled: a write that is under way could land on top of the look's own.
            ended.set()
            await reporting

    async def _differs_from_before(self, status: Status, listed: Seen, fingerprint: str) -> bool:
        """At the first look after a start."""
        baseline = await ask_airflow(self._state.baseline)
        await ask_airflow(self._state.open_receipts, baseline)
        if baseline is None or baseline.source != self._watched.source:
            why = "It was edited, and goes on" if baseline else "It starts a new baseline"
            watched, listed = self._watched, {} if self._feed else listed  # Its log has only new events.
            baseline = await ask_airflow(
                self._state.set_baseline, watched.source, watched.keying, listed, baseline
            )
            self._log.info("The watch %s: %s, with %d rows listed.", self._state.name, why, len(listed))
        if status.baseline != baseline.id:
            status.baseline, status.baseline_at = baseline.id, time.time()
            status.fingerprint, status.wake_up = baseline.fingerprint, None
        return fingerprint != status.fingerprint

    async def _own_status(self) -> Status:
        if self._status is None:
            self._status = await ask_airflow(self._state.status) or Status()
        return self._status

    async def _store(self, status: Status, pause: float) -> None:
        """A quiet watch writes only a heartbeat."""
        now, before = time.time(), self._stored
        is_same = before and before == replace(status, good_look_at=before.good_look_at, due_at=before.due_at)
        if not (before and is_same and now + pause < before.due_at):
            status.due_at = now + max(
                pause, HEARTBEAT_SECONDS * max(1, len(self._running) / MAX_HEARTBEATS_A_MINUTE)
            )
            await ask_airflow(self._state.set_status, status)
            self._stored = replace(status)


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


class _Reminders:
    """Wakes again, at growing pauses, while a DAG has not looked since the last wake-up."""

    def __init__(self, state: WatchState) -> None:
        self._state = state
        self._is_first = self._is_owed = True
        self._pause = self._due_at = 0.0
        self._partial: set[float] = set()

    def start(self) -> None:
        self._is_first, self._is_owed, self._pause = False, True, FIRST_REMINDER_SECONDS
        self._due_at = time.monotonic() + self._pause

    async def is_due(self, status: Status) -> bool:
        if not self._is_owed or status.wake_up is None or status.woken_at is None:
            return False
        if (receipts := await ask_airflow(self._state.receipts)) is None:
            # Airflow 3.2 gives a Variable to the team that wrote it last, so any DAG may be behind.
            receipts = {"": None} if time.time() < status.woken_at + GIVE_UP_SECONDS else {}
        behind = {
            reader: receipt
            for reader, receipt in receipts.items()
            if not receipt or receipt["wake_up"] != status.wake_up or receipt["has_more"]
        }
        is_first, self._is_first = self._is_first, False
        if receipts and not behind:
            self._is_owed = False
            return False
        partial = {receipt["at"] for receipt in behind.values() if receipt and receipt["has_more"]}
        has_more, self._partial = bool(partial - self._partial), partial
        if has_more or is_first:
            self.start()
            return True
        # No DAG has ever asked for the rows, so none will confirm them.
        if not receipts or time.monotonic() < self._due_at:
            return False
        long_ago = time.time() - GIVE_UP_SECONDS
        gone = [reader for reader, receipt in behind.items() if receipt and receipt["at"] < long_ago]
        if gone and self._pause > FIRST_REMINDER_SECONDS:
            await ask_airflow(self._state.drop_readers, gone)
        self._pause = back_off(self._pause, 1, LAST_REMINDER_SECONDS)
        self._due_at = time.monotonic() + self._pause
        return True
