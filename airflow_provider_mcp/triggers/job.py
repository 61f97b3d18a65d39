"""Waits for a Task or a vendor's job."""

from __future__ import annotations

import asyncio
from typing import Any

from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.triggers.base import PollingTrigger, read_payload


class MCPJobTrigger(PollingTrigger):
    async def _wait(self, fields: dict[str, Any]) -> None:
        handle = Handle(**fields["handle"])
        async with self._session(fields, handle.peer) as (caller, slots):
            await asyncio.sleep(handle.interval)  # The worker has only just asked.
            job = caller.client.job(handle, validate_output=fields["validate_output"])
            await job.poll(None, slots=slots)

    async def on_kill(self) -> None:
        """Airflow 3.3 calls this when a person clears the task or sets its state."""
        fields = read_payload(self.payload)
        handle = Handle(**fields["handle"])
        async with self._session(fields, handle.peer) as (caller, _):
            await caller.client.cancel(handle)
