"""The calls of a batch: bounded, paced, and noted as they go."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from airflow_provider_mcp.client.long_call import LongCall
from airflow_provider_mcp.client.tool_call import ToolCall
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConfigError, MCPConnectionError, MCPError
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.operators.batch_progress import BatchProgress
from airflow_provider_mcp.results.tool_result import ToolResult

log = logging.getLogger(__name__)

FLUSH_SECONDS = 1.0
LOG_SECONDS = 10.0
# So many calls in a row that reach no server end even a batch that collects its failures.
MAX_UNREACHED = 20


@dataclass(kw_only=True)
class BatchRun:
    caller: Caller
    progress: BatchProgress
    # Turns a result into its value and its files.
    keep: Callable[[ToolResult], Awaitable[tuple[Any, list[dict[str, Any]]]]]
    concurrency: int
    rate_limit: float | None
    stops_at_failure: bool
    notes_ahead: bool
    stopped_by: tuple[int, MCPError] | None = None
    _next_start: float = 0.0
    _unreached: int = 0
    _pace: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run(self, calls: dict[int, ToolCall]) -> None:
        queue = iter(self.progress.pending())
        workers = [
            asyncio.create_task(self._work(queue, calls)) for _ in range(min(self.concurrency, len(calls)))
        ]
        started = logged = time.monotonic()
        try:
            while (
                workers
                and (await asyncio.wait(workers, timeout=FLUSH_SECONDS, return_when="FIRST_EXCEPTION"))[1]
            ):
                if any(worker.done() and worker.exception() for worker in workers):
                    break
                await self.progress.journal.flush()
                if time.monotonic() - logged >= LOG_SECONDS:
                    logged = time.monotonic()
                    self._log(logged - started)
        finally:
            for worker in workers:
                worker.cancel()
            endings = await asyncio.gather(*workers, return_exceptions=True)
            await self.progress.journal.flush()
            self._log(time.monotonic() - started)
        for ending in endings:
            if isinstance(ending, Exception):
                raise ending

    async def _work(self, queue: Iterator[int], calls: dict[int, ToolCall]) -> None:
        for index in queue:
            if self.rate_limit and not self.stopped_by:
                await self._wait_for_turn(self.rate_limit)
            if self.stopped_by:
                return
            await self._call(index, calls.pop(index))

    async def _wait_for_turn(self, rate_limit: float) -> None:
        async with self._pace:
            await self.caller.session.pause_ended()
            await asyncio.sleep(self._next_start - time.monotonic())
            self._next_start = time.monotonic() + 1 / rate_limit

    async def _call(self, index: int, prepared: ToolCall) -> None:
        caller, progress, call = self.caller, self.progress, prepared.call
        try:
            if self.notes_ahead:
                progress.journal.add("sent", index)
                await progress.journal.flush()
            call.trace.started = time.time()
            with caller.telemetry.measuring(call), caller.about(call.tool, trace=call.trace).failures():
                kept = await self.keep(await LongCall(caller.session, caller.index, call).start(prepared))
        except MCPError as error:
            progress.fail(index, error, has_run=call.trace.may_have_run)
            self._unreached = self._unreached + 1 if isinstance(error, MCPConnectionError) else 0
            is_hopeless = (
                isinstance(error, (MCPAuthError, MCPConfigError)) or self._unreached >= MAX_UNREACHED
            )
            if not self.stopped_by and (self.stops_at_failure or is_hopeless):
                self.stopped_by = (index, error)
        except asyncio.CancelledError:
            if not call.trace.may_have_run:
                progress.journal.add("not_run", index)
            raise
        else:
            self._unreached = 0
            progress.succeed(index, *kept)
        progress.durations.append(time.time() - call.trace.started)

    def _log(self, seconds: float) -> None:
        progress = self.progress
        ended, rate = (
            len(progress.values) + len(progress.failures),
            len(progress.durations) / max(seconds, 1e-6),
        )
        left = timedelta(seconds=round((progress.total - ended) / rate)) if rate else "unknown"
        failed = len(progress.failures)
        log.info(
            "%d of %d calls ended, %d failed. %.1f calls/s, time left %s.",
            ended,
            progress.total,
            failed,
            rate,
            left,
        )
