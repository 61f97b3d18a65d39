"""The calls of a batch: bounded, paced, and counted as they go."""

from __future__ import annotations

import asyncio
import logging
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from airflow_provider_mcp.client.call import CallState, Outcome
from airflow_provider_mcp.client.faults import Throttled
from airflow_provider_mcp.exceptions import (
    MCPArgumentError,
    MCPAuthError,
    MCPConfigError,
    MCPConnectionError,
    MCPError,
    MCPToolError,
)
from airflow_provider_mcp.hooks.caller import Caller, KeptValue
from airflow_provider_mcp.hooks.failures import fault_class_of
from airflow_provider_mcp.operators.finish import Finished, Finisher
from airflow_provider_mcp.results.failure_signs import is_rate_limit
from airflow_provider_mcp.results.tool_result import text_holder
from airflow_provider_mcp.writes.ledger import Ledger
from airflow_provider_mcp.writes.rules import LedgerUnavailable

log = logging.getLogger(__name__)

FLUSH_SECONDS = 0.25
LOG_SECONDS = 10.0
# So many calls in a row that reach no server end even a batch that collects its failures.
MAX_UNREACHED = 20


@dataclass(kw_only=True)
class BatchRun:
    calls: list[CallState]
    finisher: Finisher
    ledger: Ledger | None
    concurrency: int
    rate_limit: float | None
    # So many items may fail before the batch stops.
    max_failures: float
    # By the item's index.
    finished: dict[int, Finished] = field(default_factory=dict)
    failures: dict[int, MCPError] = field(default_factory=dict)
    stopped_by: int | None = None
    # The seconds that each call of this try took.
    durations: list[float] = field(default_factory=list)
    _unreached: int = 0
    _failed: int = 0

    def pending(self) -> list[int]:
        return [n for n in range(len(self.calls)) if n not in self.finished and n not in self.failures]

    def values(self) -> list[Any]:
        return [self.finished[n].value if n in self.finished else None for n in range(len(self.calls))]

    def counts(self) -> dict[str, Any]:
        return {
            "total": len(self.calls),
            "succeeded": len(self.finished),
            "failed": len(self.failures),
            "unfinished": len(self.calls) - len(self.finished) - len(self.failures),
            "resumed": sum(self.calls[index].earlier_try is not None for index in self.finished),
            "median_duration": round(statistics.median(self.durations), 4) if self.durations else None,
        }

    async def recall(self, caller: Caller) -> None:
        """End the items that earlier tries have settled. Their failures stop no other item."""
        await caller.recall()
        for index in self.pending():
            if self.calls[index].is_settled:
                await self._call(caller, index)

    async def run(self, caller: Caller) -> None:
        queue = iter(pending := self.pending())
        # Where no failure is allowed, those of earlier tries do not count: a retry is for the other items.
        self._failed = sum(
            bool(self.max_failures) or self.calls[n].earlier_try is None for n in self.failures
        )
        if self._failed > self.max_failures:
            return
        lanes = [asyncio.create_task(self._work(caller, queue)) for _ in pending[: self.concurrency]]
        started = logged = time.monotonic()
        try:
            while (
                lanes and (await asyncio.wait(lanes, timeout=FLUSH_SECONDS, return_when="FIRST_EXCEPTION"))[1]
            ):
                if any(lane.done() and lane.exception() for lane in lanes):
                    break
                if self.ledger:
                    await self.ledger.flush()
                if time.monotonic() - logged >= LOG_SECONDS:
                    logged = time.monotonic()
                    self._log(logged - started)
        finally:
            for lane in lanes:
                lane.cancel()
            endings = await asyncio.gather(*lanes, return_exceptions=True)
            self._log(time.monotonic() - started)
        for ending in endings:
            if isinstance(ending, Exception):
                raise ending

    def fail_unsent(self, caller: Caller, index: int, fault: str) -> None:
        call = self.calls[index]
        call.arguments = None
        if self.ledger and self.ledger.planned:
            self.ledger.planned.invalid.add(call)
        try:
            with caller.scope(call).failures():
                raise MCPArgumentError(fault)
        except MCPError as error:
            self.failures[index] = error.with_traceback(None)

    def unsettled(self) -> list[int]:
        """The failures that are not their item's own: a write that may have run, or a call that never did."""
        return [
            index
            for index, error in sorted(self.failures.items())
            for call in [self.calls[index]]
            if (call.outcome is Outcome.UNKNOWN and call.may_have_written)
            or (not call.may_have_run and isinstance(error, MCPConnectionError))
        ]

    async def _work(self, caller: Caller, queue: Iterator[int]) -> None:
        for index in queue:
            if self.stopped_by is None:
                await caller.take_turn(self.rate_limit)
            if self.stopped_by is not None:
                return
            call = self.calls[index]
            call.started = time.time()
            await self._call(caller, index)
            self.durations.append(time.time() - call.started)
            error = self.failures.get(index)
            self._failed += error is not None
            self._unreached = self._unreached + 1 if isinstance(error, MCPConnectionError) else 0
            if (
                error
                and self.stopped_by is None
                and (self._failed > self.max_failures or self._is_hopeless(error))
            ):
                self.stopped_by = index

    def _is_hopeless(self, error: MCPError) -> bool:
        fault = fault_class_of(error)
        is_for_all = issubclass(fault, (MCPAuthError, MCPConfigError, LedgerUnavailable, Throttled))
        # The message opens with the tool's name.
        is_limited = isinstance(error, MCPToolError) and is_rate_limit(str(error).partition(": ")[2])
        return is_for_all or is_limited or self._unreached >= MAX_UNREACHED

    async def _call(self, caller: Caller, index: int) -> None:
        call = self.calls[index]
        try:
            result = await caller.call_among_many(call)
            with caller.scope(call).failures():
                if all(map(text_holder, result.content)):
                    self.finished[index] = self.finisher.finish(call, result)
                else:
                    self.finished[index] = await asyncio.to_thread(self.finisher.finish, call, result)
        except KeptValue as kept:
            self.finished[index] = Finished(*kept.args)
        except MCPError as error:
            self.failures[index] = error.with_traceback(None)
        if self.ledger and call.answer:
            self.ledger.note(call)
        call.answer = None  # The value is all that is needed now, and may be far smaller.

    def _log(self, seconds: float) -> None:
        total, failed = len(self.calls), len(self.failures)
        ended, rate = len(self.finished) + failed, len(self.durations) / max(seconds, 1e-6)
        left = timedelta(seconds=round((total - ended) / rate)) if rate else "unknown"
        log.info(
            "%d of %d calls ended, %d failed. %.1f calls/s, time left %s.", ended, total, failed, rate, left
        )
