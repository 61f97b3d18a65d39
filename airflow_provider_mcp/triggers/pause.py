"""Waits out the lag of a lookup, or another run's turn at a sync's state."""

from __future__ import annotations

import asyncio
import time
from typing import Any

from airflow_provider_mcp.triggers.base import PollingTrigger


class MCPPauseTrigger(PollingTrigger):
    async def _wait(self, fields: dict[str, Any]) -> None:
        await asyncio.sleep(fields["until"] - time.time())
