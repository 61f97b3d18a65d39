"""Work on many calls: bounded, paced, and counted as it goes."""

from __future__ import annotations

import asyncio
import logging
import time
from array import array
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

from airflow_provider_mcp.batches.bulk import UnreadableReply
from airflow_provider_mcp.client.faults import Throttled
from airflow_provider_mcp.exceptions import (
    MCPAuthError,
    MCPConfigError,
    MCPConnectionError,
    MCPDriftError,
    MCPError,
    MCPToolError,
)
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.failures import fault_class_of
from airflow_provider_mcp.hooks.running import current_try
from airflow_provider_mcp.results.failure_signs import is_rate_limit
from airflow_provider_mcp.state.store import StateUnreadable
from airflow_provider_mcp.writes.rules import LedgerUnavailable

log = logging.getLogger(__name__)

T = TypeVar("T")

FLUSH_SECONDS = 0.25
LOG_SECONDS = 10.0
# So many calls in a row that reach no server end even a batch that collects its failures.
MAX_UNREACHED = 20
_FOR_ALL = (
    MCPAuthError,
    MCPConfigError,
    MCPDriftError,
    LedgerUnavailable,
    StateUnreadable,
    Throttled,
    UnreadableReply,
)


@dataclass(kw_only=True)
class Lanes:
    """One for all the calls of a task. It counts rows, of which a bulk call has several."""

    concurrency: int
    rate_limit: float | None
    total: int = 0
    # So many rows may fail before no more calls start.
    max_failures: float = 0
    ended: int = 0
    failed: int = 0
    stopped_by: tuple[int, MCPError] | None = None
    # The seconds that each call of this try took.
    durations: array[float] = field(default_factory=lambda: array("d"))
    _unreached: int = 0
    _started: float = field(default_factory=time.monotonic)
    _logged: float = field(default_factory=time.monotonic)
    _task: Any = field(default_factory=current_try)

    @property
    def is_stopped(self) -> bool:
        return self.stopped_by is not None or self.failed > self.max_failures

    async def run(
        self,
        caller: Caller,
        units: Sequence[T],
        work: Callable[[T], Awaitable[None]],
        flush: Callable[[], Awaitable[None]],
    ) -> None:
        """Each unit of work makes one call."""
        queue = iter(units)
        lanes = [asyncio.create_task(self._lane(caller, queue, work)) for _ in units[: self.concurrency]]
        try:
            while (
                lanes and (await asyncio.wait(lanes, timeout=FLUSH_SECONDS, return_when="FIRST_EXCEPTION"))[1]
            ):
                if any(lane.done() and lane.exception() for lane in lanes):
                    break
                await flush()
                await self._tell_if_due()
        finally:
            for lane in lanes:
                lane.cancel()
            endings = await asyncio.gather(*lanes, return_exceptions=True)
        for ending in endings:
            if isinstance(ending, Exception):
                raise ending
        await self._tell_if_due()

    def judge(self, index: int, error: MCPError | None, *, is_lost: bool = False) -> None:
        """Stop if the call's error is one that the others would meet too, or one too many."""
        self._unreached = self._unreached + 1 if is_lost or isinstance(error, MCPConnectionError) else 0
        if error is None or self.stopped_by:
            return
        # The message opens with the tool's name.
        is_limited = isinstance(error, MCPToolError) and is_rate_limit(str(error).partition(": ")[2])
        is_for_all = issubclass(fault_class_of(error), _FOR_ALL) or self._unreached >= MAX_UNREACHED
        if is_limited or is_for_all or self.failed > self.max_failures:
            self.stopped_by = index, error

    def log(self) -> None:
        rate = len(self.durations) / max(time.monotonic() - self._started, 1e-6)
        pace = (time.monotonic() - self._started) / self.ended if self.ended else None
        left = "unknown" if pace is None else timedelta(seconds=round(max(0, self.total - self.ended) * pace))
        log.info(
            "%d of %d calls ended, %d failed. %.1f calls/s, time left %s.",
            self.ended,
            self.total,
            self.failed,
            rate,
            left,
        )

    async def _lane(self, caller: Caller, queue: Iterator[T], work: Callable[[T], Awaitable[None]]) -> None:
        for unit in queue:
            if not self.is_stopped:
                await caller.take_turn(self.rate_limit)
            if self.is_stopped:
                return
            started = time.monotonic()
            await work(unit)
            self.durations.append(time.monotonic() - started)

    async def _tell_if_due(self) -> None:
        if time.monotonic() - self._logged < LOG_SECONDS:
            return
        self._logged = time.monotonic()
        self.log()
        if self._task:
            await self._task.tell_progress({"total": self.total, "ended": self.ended, "failed": self.failed})
