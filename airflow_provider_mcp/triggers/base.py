"""What the triggers of deferred tasks share: a versioned payload and one event."""

from __future__ import annotations

import asyncio
import json
import logging
import pkgutil
import time
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_provider_mcp.client.channel import Peer
from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.mcp import MCPHook
from airflow_provider_mcp.hooks.pool import pooled
from airflow_provider_mcp.results.import_paths import import_path_of
from airflow_provider_mcp.secrets.connection import Secrets
from airflow_provider_mcp.secrets.masking import masked_text

log = logging.getLogger(__name__)

# Keeps a fault that only the triggerer has, such as a firewall, from waking the worker without pause.
PAUSE_AFTER_FAULT = 5.0


def write_payload(**fields: Any) -> str:
    # One JSON string: Airflow reads "__type" keys in trigger kwargs and events as its own encoding.
    return json.dumps({"version": Format.TRIGGER.version, **fields}, default=str)


def read_payload(payload: str) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(payload)
    Format.TRIGGER.check(fields.pop("version"))
    return fields


def token_provider_field(hook: MCPHook) -> dict[str, str]:
    """A trigger gets the callback as its import path, if it has one."""
    path = hook.token_provider and import_path_of(hook.token_provider)
    return {"token_provider": path} if path else {}


def can_poll_in_triggerer(hook: MCPHook) -> bool:
    if hook.token_provider is None or token_provider_field(hook):
        return True
    log.info(
        "The task cannot be deferred, so it waits in the worker: the triggerer cannot import its "
        "token_provider. Make that a top-level function of a module that is installed there."
    )
    return False


def is_stranded(fields: dict[str, Any]) -> bool:
    """Whether a trigger's event says that it could not poll, and never will."""
    if fields.get("is_stranded"):
        log.warning("The triggerer cannot import the token_provider, so the task waits in the worker.")
    return bool(fields.get("is_stranded"))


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
        except _Stranded as fault:
            self.log.warning("The token_provider cannot be imported here, so the worker goes on: %s", fault)
            yield TriggerEvent(write_payload(**fields, is_stranded=True))
            return
        except _Fault as fault:
            self.log.warning("Polling failed, so the worker takes a look: %s", fault)
            await asyncio.sleep(PAUSE_AFTER_FAULT)
        yield TriggerEvent(self.payload)

    @abstractmethod
    async def _wait(self, fields: dict[str, Any]) -> None: ...

    @asynccontextmanager
    async def _session(
        self, fields: dict[str, Any], peer: dict[str, Any] | None
    ) -> AsyncIterator[tuple[Caller, asyncio.Semaphore]]:
        secrets, provider = Secrets(), None
        if path := fields.get("token_provider"):
            try:
                provider = await ask_airflow(pkgutil.resolve_name, path)
            except Exception as error:
                raise _Stranded(f"{type(error).__name__}: {error}") from None
        try:
            async with pooled(fields["conn_id"], fields["call_timeout"], provider) as pool:
                secrets = pool.caller.secrets
                if peer is None:
                    yield pool.caller, pool.slots
                else:
                    joined = pool.caller.client.with_peer(Peer(**peer))
                    try:
                        yield Caller(joined), pool.slots
                    finally:
                        await joined.session.close()
        except Exception as error:
            raise _Fault(masked_text(str(error), secrets)) from None


class _Fault(Exception):
    pass


class _Stranded(Exception):
    pass
