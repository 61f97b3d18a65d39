"""A trigger that notes each block of the loop on which it runs."""

from __future__ import annotations

import asyncio
import gc
import os
import time
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseEventTrigger, TriggerEvent

TICK = 0.005


class _Collecting:
    """Adds up the time for which Python's garbage collector stops every thread."""

    seconds = _since = 0.0

    def __call__(self, phase: str, _: Any) -> None:
        now = time.perf_counter()
        self.seconds += (now - self._since) * (phase == "stop")
        self._since = now


class Probe(BaseEventTrigger):
    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "benchmarks.watch_probe.Probe", {}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        blocks = os.open(os.environ["BLOCKS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        collecting = _Collecting()
        gc.callbacks.append(collecting)
        while True:
            tick, collecting.seconds = time.perf_counter(), 0.0
            await asyncio.sleep(TICK)
            if (block := time.perf_counter() - tick - TICK) > TICK:
                os.write(blocks, f"{time.time()} {block} {collecting.seconds}\n".encode())
        yield  # Airflow wants a generator.
