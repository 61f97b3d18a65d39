"""From a connection's fields to callers, without importing Airflow. ``hooks/mcp.py`` adds Airflow's part."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property
from typing import TypeVar

from msgspec.structs import replace

from airflow_provider_mcp.client.auth.credentials import Credentials, OnDemand
from airflow_provider_mcp.client.call import Auditor, Seam
from airflow_provider_mcp.client.channel import Peer
from airflow_provider_mcp.client.client import Client
from airflow_provider_mcp.client.connection import ConnectionFields, read_settings
from airflow_provider_mcp.client.session import Session
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.hooks.caller import BlockingCaller, Caller, Work
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.hooks.loop_thread import LoopThread
from airflow_provider_mcp.hooks.running import current_try

T = TypeVar("T")

DEFAULT_CONN_ID = "mcp_default"
DEFAULT_CALL_TIMEOUT = 300


class Connector:
    """A subclass says where the connection's fields come from."""

    def __init__(self, conn_id: str, call_timeout: float) -> None:
        self.conn_id, self.call_timeout = conn_id, positive("call_timeout", call_timeout)
        self._audit: Auditor | None = None

    @property
    def settings(self) -> Settings:
        return self._settings

    def open(self, *, is_quiet: bool = False) -> Caller:
        """Return a caller that has not connected yet, and is to be closed."""
        settings = replace(self.settings, is_quiet=is_quiet)
        session, task = Session(settings, self._credentials(), self.call_timeout, self._seam()), current_try()
        if task:
            task.ledger.open()
        if shared := task and task.shared_session(self.conn_id):
            session.join(Peer(**shared), shared=True)
        return Caller(Client(session, self._auditor() if settings.policy.audit_path else None))

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Caller]:
        # In a thread: Airflow's async look-up misses the database's connections under "airflow dags test".
        caller = await ask_airflow(self.open)
        try:
            yield caller
        finally:
            await asyncio.shield(caller.close())

    @contextmanager
    def blocking(self) -> Iterator[BlockingCaller]:
        caller = self.open()
        with LoopThread() as loop:
            try:
                yield BlockingCaller(caller, loop)
            finally:
                loop.run(caller.close(), stoppable=False)

    def run(self, work: Work[T]) -> T:
        """Run a coroutine function on a session of its own."""
        with self.blocking() as blocking:
            return blocking.run(work)

    def store_audit(self) -> None:
        """For outcomes that have changed since the session was closed."""
        if self._audit:
            self._audit.store()

    def _auditor(self) -> Auditor:
        from airflow_provider_mcp.hooks.audit import Audit  # Most connections never need it.

        if self._audit is None:
            self._audit = Audit(self.settings)
        return self._audit

    @cached_property
    def _settings(self) -> Settings:
        with ErrorScope(self.conn_id).failures():
            settings = read_settings(self._connection_fields())
        for credential in settings.secrets.credentials:
            self._hide(credential)
        return settings

    def _connection_fields(self) -> ConnectionFields:
        raise NotImplementedError

    def _hide(self, credential: str) -> None:
        """Keep a credential out of logs that are not ours."""

    def _seam(self) -> Seam:
        return Seam()

    def _oauth(self) -> Credentials:
        # Imported here, like all that most calls never need: each task is a new process.
        from airflow_provider_mcp.client.auth.oauth import OAuth
        from airflow_provider_mcp.state.sign_in import SignInStore

        return OAuth(self.settings, SignInStore(self.conn_id))

    def _credentials(self) -> Credentials:
        settings = self.settings
        if settings.oauth:
            return self._oauth()
        has_header = settings.authorization or "authorization" in map(str.lower, settings.headers)
        return Credentials(settings.authorization) if has_header else OnDemand(self._oauth)


def positive(option: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 < value < math.inf:
        raise MCPConfigError(f"{option} must be a number above zero, got {value!r}.")
    return value
