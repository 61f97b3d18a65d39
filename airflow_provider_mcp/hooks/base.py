"""From a connection's fields to sessions, without importing Airflow. ``MCPHook`` adds Airflow's part."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import TypeVar

from msgspec.structs import replace

from airflow_provider_mcp.client.auth.credentials import Credentials, OnDemand
from airflow_provider_mcp.client.channel import Peer
from airflow_provider_mcp.client.client import Client
from airflow_provider_mcp.client.connection import ConnectionFields, read_settings
from airflow_provider_mcp.client.session import Session
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.hooks.loop_thread import LoopThread
from airflow_provider_mcp.hooks.running import current_try
from airflow_provider_mcp.hooks.sessions import AsyncSession, BlockingCalls, BlockingSession, Work

T = TypeVar("T")

DEFAULT_CONN_ID = "mcp_default"
DEFAULT_CALL_TIMEOUT = 300


class ServerHook(BlockingCalls):
    """A subclass says where the connection's fields come from."""

    def __init__(self, mcp_conn_id: str, *, call_timeout: float) -> None:
        super().__init__()
        self.mcp_conn_id = mcp_conn_id
        self.call_timeout = positive("call_timeout", call_timeout)

    @contextmanager
    def session(self) -> Iterator[BlockingSession]:
        """Offer the hook's calls on one session."""
        session = self.new_session()
        with LoopThread() as loop:
            try:
                yield BlockingSession(session, loop)
            finally:
                loop.run(session.close(), stoppable=False)

    def run(self, work: Work[T]) -> T:
        with self.session() as session:
            return session.run(work)

    def _one_session(self) -> AbstractContextManager[BlockingSession]:
        return self.session()

    def new_session(self, *, is_quiet: bool = False) -> AsyncSession:
        """
        Return a session that has not connected yet. The caller closes it.

        :meta private:
        """
        settings = replace(self.settings, is_quiet=is_quiet)
        session, task = Session(settings, self._credentials(), self.call_timeout), current_try()
        if task:
            task.ledger.open()
        if shared := task and task.shared_session(self.mcp_conn_id):
            session.join(Peer(**shared), shared=True)
        return AsyncSession(self._client(session))

    @property
    def settings(self) -> Settings:
        """:meta private:"""
        return self._settings

    @cached_property
    def _settings(self) -> Settings:
        with ErrorScope(self.mcp_conn_id).failures():
            settings = read_settings(self._connection_fields())
        for credential in settings.secrets.credentials:
            self._hide(credential)
        return settings

    def _connection_fields(self) -> ConnectionFields:
        raise NotImplementedError

    def _hide(self, credential: str) -> None:
        """Keep a credential out of logs that are not ours."""

    def _client(self, session: Session) -> Client:
        return Client(session, lambda call: nullcontext())

    def _oauth(self) -> Credentials:
        # Imported here, like all that most calls never need: each task is a new process.
        from airflow_provider_mcp.client.auth.oauth import OAuth
        from airflow_provider_mcp.state.sign_in import SignInStore

        return OAuth(self.settings, SignInStore(self.mcp_conn_id))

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
