"""When a request is sent: the pace of a session's calls, and the wait before a failed one goes again."""

from __future__ import annotations

import asyncio
import random
import time

from airflow_provider_mcp.client.faults import Refused, SessionLost, Throttled, Unreachable
from airflow_provider_mcp.exceptions import MCPConnectionError, MCPError, MCPOutcomeUnknownError

MAX_ATTEMPTS = 5
MAX_THROTTLED_ATTEMPTS = 12
FIRST_DELAY = 0.25
MAX_DELAY = 15.0


def retry_delay(error: MCPError, attempt: int, *, repeatable: bool) -> float | None:
    """Return the seconds to wait after the failed ``attempt`` (counted from 1), or None to give up."""
    may_retry = isinstance(error, MCPConnectionError) or (
        repeatable and isinstance(error, MCPOutcomeUnknownError)
    )
    asked = error.retry_after if isinstance(error, Throttled) else None
    if not may_retry or isinstance(error, Unreachable):
        return None
    if attempt >= (
        MAX_THROTTLED_ATTEMPTS if asked is not None or isinstance(error, Refused) else MAX_ATTEMPTS
    ):
        return None
    if isinstance(error, SessionLost) and attempt == 1:
        return 0.0
    if asked is not None:
        return asked + FIRST_DELAY * random.random()
    return back_off(FIRST_DELAY, attempt - 1, MAX_DELAY) * random.uniform(0.5, 1.5)


def back_off(first: float, doublings: int, longest: float) -> float:
    return min(first * 2.0 ** min(doublings, 64), longest)


class Pace:
    """Shared by all the calls on one session."""

    def __init__(self) -> None:
        self._paused_until = self._next_start = 0.0
        self._turn = asyncio.Lock()

    def pause(self, seconds: float) -> None:
        """One request's 429 holds back all the others too."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    @property
    def pause_left(self) -> float:
        return max(self._paused_until - time.monotonic(), 0)

    async def pause_ended(self) -> None:
        while pause := self.pause_left:  # noqa: ASYNC110
            await asyncio.sleep(pause)

    async def take_turn(self, rate_limit: float | None, longest_pause: float) -> None:
        """Return when a call may start. Those that a pause has held back do not start all at once."""
        if rate_limit:
            async with self._turn:
                await asyncio.sleep(self.pause_left if self.pause_left < longest_pause else 0)
                await asyncio.sleep(self._next_start - time.monotonic())
                self._next_start = time.monotonic() + 1 / rate_limit
