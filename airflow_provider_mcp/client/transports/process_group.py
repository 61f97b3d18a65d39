"""Ends a stdio server together with everything that it started."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import subprocess
import sys

GRACE_SECONDS = 1.0

# Its stdin closes when we die, however we die. It runs apart from our group, which may be killed as a whole.
_WATCHDOG = f"""
import os, sys, time
os.read(0, 1)
try:
    os.killpg(int(sys.argv[1]), {signal.SIGTERM:d})
    time.sleep({GRACE_SECONDS})
    os.killpg(int(sys.argv[1]), {signal.SIGKILL:d})
except OSError:
    pass
"""


class ProcessGroup:
    def __init__(self, leader: int, exited: asyncio.Event) -> None:
        self._leader = leader
        self._exited = exited
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(leader)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    async def end(self) -> None:
        """Give the leader time to notice its closed stdin, then terminate, then kill."""
        try:
            await self._wait()
            self._signal(signal.SIGTERM)
            await self._wait()
        finally:
            self.kill()
        await self._wait()

    def kill(self) -> None:
        # Only once: afterwards the group's number may belong to a stranger.
        if self._watchdog.returncode is None:
            self._signal(signal.SIGKILL)
            with self._watchdog:
                self._watchdog.kill()

    async def _wait(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                await self._exited.wait()

    def _signal(self, number: signal.Signals) -> None:
        if self._watchdog.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._leader, number)
