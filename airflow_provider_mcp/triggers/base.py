"""What both triggers share: a versioned payload, and one event whatever happens."""

from __future__ import annotations

import asyncio
import json
import time
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_provider_mcp.client.channel import Peer
from airflow_provider_mcp.client.secrets import Secrets
from airflow_provider_mcp.client.session import Session
from airflow_provider_mcp.client.tool_index import ToolIndex
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.runtime.masking import masked_text
from airflow_provider_mcp.triggers.shared_callers import shared_caller

FORMAT_VERSION = 1
# Keeps a fault that only the triggerer has, such as a firewall, from waking the worker without pause.
PAUSE_AFTER_FAULT = 5.0


def write_payload(**fields: Any) -> str:
    # One JSON string: Airflow reads "__type" keys in trigger kwargs and events as its own encoding.
    return json.dumps({"version": FORMAT_VERSION, **fields}, default=str)


def read_payload(payload: str) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(payload)
    if fields.pop("version") > FORMAT_VERSION:
        raise MCPConfigError("the task was deferred by a newer release of the provider.")
    return fields


class PollingTrigger(BaseTrigger):
    """Its event is its payload: "airflow dags test" hands the resumed task nothing else."""

    def __init__(self, payload: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.payload = payload

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{type(self).__module__}.{type(self).__name__}", {"payload": self.payload}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        fields = read_payload(self.payload)
        deadline = fields["deadline"]
        try:
            # Not Airflow's own timeout, after which nobody would cancel the job.
            async with asyncio.timeout(deadline and deadline - time.time()):
                await self._wait(fields)
        except TimeoutError:
            self.log.info("The task's time is up.")
        except _Fault as fault:
            self.log.warning("Polling failed, so the worker takes a look: %s", fault)
            await asyncio.sleep(PAUSE_AFTER_FAULT)
        yield TriggerEvent(self.payload)

    @abstractmethod
    async def _wait(self, fields: dict[str, Any]) -> None: ...

    @asynccontextmanager
    async def _session(
        self, fields: dict[str, Any], peer: dict[str, Any] | None
    ) -> AsyncIterator[tuple[Session, ToolIndex, asyncio.Semaphore]]:
        secrets = Secrets()
        try:
            async with shared_caller(fields["conn_id"], fields["call_timeout"]) as shared:
                secrets, session = shared.caller.secrets, shared.caller.session
                if peer is None:
                    yield session, shared.caller.index, shared.turn
                else:
                    joined = session.with_peer(Peer(**peer))
                    try:
                        yield joined, ToolIndex(joined), shared.turn
                    finally:
                        await joined.close()
        except Exception as error:
            raise _Fault(masked_text(str(error), secrets)) from None


class _Fault(Exception):
    pass
