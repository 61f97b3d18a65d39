"""
A lock across workers, made of Variables, which have no compare-and-set.

Each round is Lamport's splitter, which at most one caller wins: write ``name``, lose if ``door`` is shut,
shut it, and win if ``name`` is still one's own. The winner shows in ``beat`` that it lives. A round with no
winner, or a dead one, is left for the next: a loser writes ``closed`` and then reads ``beat``, and a winner
writes ``beat`` and then reads ``closed``, so one of them sees the other. Whoever ends deletes the rounds.
"""

from __future__ import annotations

import asyncio
import random
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.exceptions import MCPConnectionError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.state.store import Owner, Stored, digest

BEAT_SECONDS, DEAD_SECONDS = 2.0, 12.0
_NO_WINNER_SECONDS, _POLL_SECONDS, _LONGEST_WAIT = 1.0, 0.3, 180.0
# In the order in which they are deleted. An open door lets the next caller in.
_REGISTERS = ("closed", "beat", "name", "door")

IsDone = Callable[[], Awaitable[bool]]


class Lock:
    def __init__(self, owner: Owner) -> None:
        self._owner, self._id = owner, uuid.uuid4().hex

    @asynccontextmanager
    async def held(self, unless: IsDone) -> AsyncIterator[None]:
        """Enter alone, or without the lock once ``unless`` says that its holder has done the work."""
        number, end = 0, time.monotonic() + _LONGEST_WAIT
        while not await ask_airflow(self._wins, number):
            if (following := await self._outwait(number, unless, end)) is None:
                yield
                return
            number = following
        ended = asyncio.Event()
        beating = asyncio.create_task(self._beat(number, ended))
        try:
            yield
        finally:
            ended.set()
            await beating
            with suppress(Exception):  # The next caller finds it dead.
                await ask_airflow(self._release, number)

    def _wins(self, number: int) -> bool:
        self._set(number, "name", self._id)
        if self._get(number, "door"):
            return False
        self._set(number, "door", True)
        if self._get(number, "name") != self._id:
            return False
        self._set(number, "beat", [self._id, time.time()])
        # If the rounds before have been deleted, newcomers start at the first again.
        if not self._get(number, "closed") and all(self._get(earlier, "closed") for earlier in range(number)):
            return True
        self._register(number, "beat").delete()
        return False

    async def _outwait(self, number: int, unless: IsDone, end: float) -> int | None:
        """Return the round to try next."""
        seen, since = None, time.monotonic()
        while not await unless():
            if time.monotonic() > end:
                raise MCPConnectionError(
                    f"another task has held the {self._owner.kind} for {_LONGEST_WAIT:g} s."
                )
            if not await ask_airflow(self._is_current, number):
                return 0
            if (beat := await ask_airflow(self._get, number, "beat")) != seen:
                seen, since = beat, time.monotonic()
            elif time.monotonic() - since > (DEAD_SECONDS if beat else _NO_WINNER_SECONDS):
                await ask_airflow(self._set, number, "closed", True)
                if await ask_airflow(self._get, number, "beat") == seen:
                    return number + 1
            await asyncio.sleep(_POLL_SECONDS * random.uniform(0.5, 1.5))
        return None

    def _is_current(self, number: int) -> bool:
        return bool(self._get(number, "door") and (not number or self._get(0, "closed")))

    async def _beat(self, number: int, ended: asyncio.Event) -> None:
        while not (await asyncio.wait([waiting := asyncio.create_task(ended.wait())], timeout=BEAT_SECONDS))[
            0
        ]:
            waiting.cancel()
            with suppress(Exception):
                await ask_airflow(self._set, number, "beat", [self._id, time.time()])

    def _release(self, number: int) -> None:
        if self._get(number, "closed"):  # A later round may have a winner.
            self._register(number, "beat").delete()
            return
        for earlier in range(number + 1):
            for name in _REGISTERS:
                self._register(earlier, name).delete()

    def _get(self, number: int, name: str) -> Any:
        return (self._register(number, name).get() or {}).get("value")

    def _set(self, number: int, name: str, value: Any) -> None:
        self._register(number, name).set({"value": value})

    def _register(self, number: int, name: str) -> Stored:
        key = f"mcp_lock.{digest(self._owner.description)[:16]}.{number}.{name}"
        return Stored(Format.LOCK, key, self._owner, "Delete it.")
