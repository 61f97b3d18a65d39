"""Runs the async client for blocking callers."""

from __future__ import annotations

import asyncio
import concurrent.futures
import threading
from collections.abc import Coroutine
from contextlib import AbstractContextManager
from typing import Any, ClassVar, TypeVar

T = TypeVar("T")

_CLEANUP_SECONDS = 15.0
_SIGNAL_SECONDS = 0.25


class Stopped(Exception):
    """The task was killed while a call was running."""


class LoopThread(AbstractContextManager["LoopThread"]):
    """
    An event loop in a thread of its own.

    It keeps a session alive between calls, works under a caller's own loop, and leaves the main thread
    free for the signals with which Airflow stops a task.
    """

    _running: ClassVar[set[asyncio.Task[Any]]] = set()

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name="mcp-client", daemon=True)
        self._thread.start()

    def __exit__(self, *exc_info: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(_CLEANUP_SECONDS)

    @classmethod
    def stop_all(cls) -> None:
        """Cancel every blocking call of this process. Safe in a signal handler."""
        for task in list(cls._running):
            # Once only: a second cancellation would interrupt the call while it cancels its job.
            cls._running.discard(task)
            task.get_loop().call_soon_threadsafe(task.cancel)

    def run(self, work: Coroutine[Any, Any, T], *, stoppable: bool = True) -> T:
        ended: concurrent.futures.Future[asyncio.Task[T]] = concurrent.futures.Future()
        started: list[asyncio.Task[T]] = []

        def start() -> None:
            task = self._loop.create_task(work)
            started.append(task)
            if stoppable:
                self._running.add(task)
            task.add_done_callback(self._running.discard)
            task.add_done_callback(ended.set_result)

        try:
            self._loop.call_soon_threadsafe(start)
            # A signal may land on any thread, and its handler runs only when this one wakes.
            while not concurrent.futures.wait([ended], _SIGNAL_SECONDS).done:
                pass
            task = ended.result()
        except BaseException:
            # Airflow's timeout or Ctrl-C: let the call cancel itself at the server first.
            self._loop.call_soon_threadsafe(lambda: started and started[0].cancel())
            concurrent.futures.wait([ended], _CLEANUP_SECONDS)
            raise
        if task.cancelled():
            raise Stopped
        return task.result()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closing.wait())
