"""What every kind of job can do, and the polling of its status."""

from __future__ import annotations

import asyncio
import logging
import random
import time
from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Any, Literal

from msgspec import Struct, field

from airflow_provider_mcp.client.call import Answer
from airflow_provider_mcp.client.faults import JobLost, JobUnreachable, SharedSessionLost, Throttled
from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.client.questions import Questions
from airflow_provider_mcp.client.retry import back_off
from airflow_provider_mcp.client.session import Session
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConnectionError, MCPError, MCPOutcomeUnknownError

log = logging.getLogger(__name__)

# How long a server may be out of reach before the wait is given up.
PATIENCE_SECONDS = 600.0
MIN_INTERVAL, MAX_INTERVAL = 0.05, 3600.0
_MAX_FAULT_DELAY = 30.0
_CANCEL_SECONDS = 10.0


class Status(Struct, frozen=True):
    state: Literal["working", "asking", "ended"]
    message: str = ""
    report: Message = field(default_factory=dict)
    is_doubtful: bool = False


class Job(ABC):
    def __init__(self, session: Session, handle: Handle) -> None:
        self.session = session
        self.handle = handle
        self._said = ""

    @abstractmethod
    async def status(self) -> Status: ...

    @abstractmethod
    async def outcome(self, status: Status) -> Message | Answer:
        """Return the result of a job that has ended, or raise its failure."""

    @abstractmethod
    async def _cancel(self) -> None: ...

    async def answer(self, status: Status, questions: Questions) -> None:  # noqa: B027
        """Give a job that is asking its answers."""

    async def cancel(self) -> bool:
        try:
            async with asyncio.timeout(_CANCEL_SECONDS):
                await self._cancel()
        except (MCPError, TimeoutError) as error:
            cause = self.session.settings.secrets.scrub(str(error)) or "no answer came."
            log.warning("The %s could not be cancelled, and may still run: %s", self.handle, cause)
            return False
        log.info("Cancelled the %s.", self.handle)
        return True

    async def poll(
        self,
        deadline: float | None,
        *,
        once: bool = False,
        slots: AbstractAsyncContextManager[Any] | None = None,
    ) -> Status:
        """Poll until the job needs the caller, ``deadline`` has passed, or with ``once`` any answer comes."""
        faults, heard = 0, time.monotonic()
        while True:
            status, delay = Status("working"), 0.0
            try:
                async with slots or nullcontext():
                    status = await self.status()
                faults, heard = 0, time.monotonic()
                self._tell(status.message)
            except (JobLost, SharedSessionLost):
                raise
            except (MCPConnectionError, MCPOutcomeUnknownError, MCPAuthError) as error:
                if isinstance(error, MCPAuthError) or time.monotonic() - heard >= PATIENCE_SECONDS:
                    raise JobUnreachable(f"the {self.handle} cannot be reached: {error}") from None
                faults += 1
                delay = back_off(self.handle.interval, faults, _MAX_FAULT_DELAY)
                delay = max(delay, (isinstance(error, Throttled) and error.retry_after) or 0)
                self._tell(f"out of reach, and will be asked again: {error}")
            left = float("inf") if deadline is None else deadline - time.time()
            if status.state != "working" or left <= 0 or (once and not faults and not status.is_doubtful):
                return status
            # Jitter, so that calls which started together do not poll together for ever.
            await asyncio.sleep(min(left, max(delay, self.handle.interval) * random.uniform(1, 1.1)))

    def set_interval(self, milliseconds: Any) -> None:
        with suppress(TypeError, ValueError):
            self.handle.interval = min(max(MIN_INTERVAL, float(milliseconds) / 1000), MAX_INTERVAL)

    def lost(self, cause: object) -> JobLost:
        return JobLost(f"the server no longer knows the {self.handle}: it has expired or was lost ({cause}).")

    def _tell(self, message: str) -> None:
        if message and message != self._said:
            self._said = message
            log.info("The %s: %s", self.handle, self.session.settings.secrets.scrub(message)[:2000])
