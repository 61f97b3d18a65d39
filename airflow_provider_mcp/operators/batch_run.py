"""The calls of a batch: bounded, paced, and noted as they go."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta

from airflow_provider_mcp.client.call import CallState
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConfigError, MCPConnectionError, MCPError
from airflow_provider_mcp.hooks.sessions import AsyncSession
from airflow_provider_mcp.operators.batch_progress import BatchProgress
from airflow_provider_mcp.operators.finish import Finisher
from airflow_provider_mcp.results.tool_result import text_holder

log = logging.getLogger(__name__)

FLUSH_SECONDS = 1.0
LOG_SECONDS = 10.0
# So many calls in a row that reach no server end even a batch that collects its failures.
MAX_UNREACHED = 20


@dataclass(kw_only=True)
class BatchRun:
    session: AsyncSession
    progress: BatchProgress
    finisher: Finisher
    concurrency: int
    rate_limit: float | None
    stops_at_failure: bool
    notes_ahead: bool
    stopped_by: tuple[int, MCPError] | None = None
    _next_start: float = 0.0
    _unreached: int = 0
    _pace: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run(self, calls: dict[int, CallState]) -> None:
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

    async def _work(self, queue: Iterator[int], calls: dict[int, CallState]) -> None:
        for index in queue:
            if self.rate_limit and not self.stopped_by:
                await self._wait_for_pace(self.rate_limit)
            if self.stopped_by:
                return
            await self._call(index, calls.pop(index))

    async def _wait_for_pace(self, rate_limit: float) -> None:
        async with self._pace:
            await self.session.client.session.pause_ended()
            await asyncio.sleep(self._next_start - time.monotonic())
            self._next_start = time.monotonic() + 1 / rate_limit

    async def _call(self, index: int, call: CallState) -> None:
        progress = self.progress
        try:
            if self.notes_ahead:
                progress.journal.add("sent", index)
                await progress.journal.flush()
            call.started = time.time()
            result = await self.session.send(call, is_one_of_many=True)
            with self.session.scope(call).failures():
                if all(map(text_holder, result.content)):
                    finished = self.finisher.finish(result)
                else:
                    finished = await asyncio.to_thread(self.finisher.finish, result)
        except MCPError as error:
            progress.fail(index, error, has_run=call.may_have_run)
            self._unreached = self._unreached + 1 if isinstance(error, MCPConnectionError) else 0
            is_hopeless = (
                isinstance(error, (MCPAuthError, MCPConfigError)) or self._unreached >= MAX_UNREACHED
            )
            if not self.stopped_by and (self.stops_at_failure or is_hopeless):
                self.stopped_by = (index, error)
        except asyncio.CancelledError:
            if not call.may_have_run:
                progress.journal.add("not_run", index)
            raise
        else:
            self._unreached = 0
            progress.succeed(index, finished.value, finished.files)
        progress.durations.append(time.time() - call.started)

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
