"""A trigger that notes each block of the loop on which it runs."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseEventTrigger, TriggerEvent

TICK = 0.005


class Probe(BaseEventTrigger):
    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "benchmarks.watch_probe.Probe", {}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        blocks = os.open(os.environ["BLOCKS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        while True:
            tick = time.perf_counter()
            await asyncio.sleep(TICK)
            if (block := time.perf_counter() - tick - TICK) > TICK:
                os.write(blocks, f"{time.time()} {block}\n".encode())
        yield  # Airflow wants a generator.
