"""
One run at a time on a sync's state.

A run writes a claim and then lists the claims, so of two that come at once at least one sees the other.
Whoever takes over from a dead run deletes its claim before reading the state, and a run looks for its own
claim after each note. So one that only seemed dead sends nothing that its successor does not know of.
"""

from __future__ import annotations

import asyncio
import logging
import random
import threading
import time
import uuid
from contextlib import suppress

from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.hooks.lookup import Paused
from airflow_provider_mcp.results.json_text import from_json, to_json
from airflow_provider_mcp.state.folder import Folder
from airflow_provider_mcp.state.store import StateUnreadable

log = logging.getLogger(__name__)

BEAT_SECONDS = 5.0
DEAD_SECONDS = 30.0
# A live holder shows by a new beat, so a longer wait than this is for a run that is at work.
WAIT_IN_WORKER, PAUSE_SECONDS = 45.0, 60.0


def turn_of(name: str) -> int:
    """Every claim, snapshot and page of notes opens with the number of its holder's turn."""
    number = name.partition(".")[0]
    return int(number) if number.isdigit() else 0


class Claim:
    """``holder`` names the task instance, whose earlier tries are dead for sure."""

    def __init__(self, folder: Folder, holder: str, past_turn: int = 0) -> None:
        """The turn comes after ``past_turn``, so a state that is rebuilt is newer than the lost one."""
        self._folder, self._holder, self._past_turn = folder, holder, past_turn
        self.turn, self._name = 0, ""
        self._released = threading.Event()
        self._beating = threading.Thread(target=self._beat, name="mcp-sync-claim", daemon=True)

    async def take(self, **paused: object) -> None:
        started, told = time.monotonic(), None
        while other := self._try():
            if time.monotonic() - started > WAIT_IN_WORKER:
                raise Paused(time.time() + PAUSE_SECONDS, **paused)
            if other != told:
                log.info("The state is in use by %s, so this task waits.", told := other)
            await asyncio.sleep(random.uniform(0.2, 1))
        self._beating.start()

    def confirm(self) -> None:
        if not self._folder.has(f"{self._name}.claim"):
            raise StateUnreadable(f"another run has taken over the state {self._folder.uri}.")

    def release(self) -> None:
        self._released.set()
        if self._beating.is_alive():
            self._beating.join(BEAT_SECONDS)
        if self._name:
            with suppress(MCPError):  # It goes stale.
                self._remove(self._name)

    def _try(self) -> str | None:
        """Return who is in the way."""
        names = self._folder.names()
        dead = [name.removesuffix(".claim") for name in names if name.endswith(".claim")]
        for name in dead:
            holder, beat = self._last_beat(name, names)
            if holder != self._holder and beat > time.time() - DEAD_SECONDS:
                return holder
        self.turn = max([self._past_turn, *map(turn_of, names)]) + 1
        self._name = f"{self.turn:08}.{uuid.uuid4().hex[:12]}"
        self._write("claim")
        now = self._folder.names()
        if f"{self._name}.claim" not in now:
            raise StateUnreadable(f"the state {self._folder.uri} does not list a file that was just written.")
        others = [
            name for name in now if not name.startswith((self._name, *dead)) and not name.endswith(".part")
        ]
        if any(name.endswith(".claim") or turn_of(name) >= self.turn for name in others):
            self._remove(self._name)
            self._name = ""
            return "another run"
        for name in dead:
            self._remove(name)
        return None

    def _last_beat(self, name: str, names: list[str]) -> tuple[str, float]:
        file_name = f"{name}.beat" if f"{name}.beat" in names else f"{name}.claim"
        try:
            with self._folder.reading(file_name) as file:
                text = file.read()
        except StateUnreadable:
            if self._folder.has(file_name):
                raise
            return "another run", time.time()  # It has just ended, so the list is out of date.
        with suppress(ValueError, TypeError):
            holder, at = from_json(text.decode())
            return holder, float(at)
        return "", 0

    def _beat(self) -> None:
        # In a file of its own, since writing the claim again would bring back one that was taken over.
        while not self._released.wait(BEAT_SECONDS):
            with suppress(MCPError):
                self._write("beat")

    def _write(self, kind: str) -> None:
        self._folder.write(f"{self._name}.{kind}", to_json([self._holder, time.time()]).encode())

    def _remove(self, name: str) -> None:
        self._folder.remove(f"{name}.claim", f"{name}.beat")
