"""The hook: from an Airflow connection to MCP sessions."""

from __future__ import annotations

import asyncio
import inspect
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, TypeVar

from airflow.sdk import BaseHook
from airflow.sdk.log import mask_secret

from airflow_provider_mcp.client.auth.credentials import Credentials, OnDemand, ProvidedToken, TokenProvider
from airflow_provider_mcp.client.channel import Peer
from airflow_provider_mcp.client.client import Client
from airflow_provider_mcp.client.connection import ConnectionFields, read_settings
from airflow_provider_mcp.client.faults import NotDefined
from airflow_provider_mcp.client.session import Session
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.exceptions import MCPConfigError, MCPError
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.hooks.sessions import AsyncSession, BlockingCalls, BlockingSession, Work
from airflow_provider_mcp.provider_info import CONN_TYPE, FORM_BEHAVIOUR, FORM_FIELDS, HOOK_NAME
from airflow_provider_mcp.runtime.loop_thread import LoopThread, ask_airflow
from airflow_provider_mcp.runtime.task_try import TaskTry
from airflow_provider_mcp.runtime.telemetry import Telemetry
from airflow_provider_mcp.version_compat import AIRFLOW_V_3_2_PLUS, AirflowNotFoundException

T = TypeVar("T")

DEFAULT_CONN_ID = "mcp_default"
DEFAULT_CALL_TIMEOUT = 300


class MCPHook(BlockingCalls, BaseHook):
    """
    Calls an MCP server's tools, and reads its resources and prompts.

    Each call on the hook itself opens and closes a session. Use :meth:`session` or :meth:`async_session`
    to make several calls on one.

    :param mcp_conn_id: A connection of type ``mcp_server``, ``mcp`` or ``http``.
    :param call_timeout: Seconds that one request may take, its retries included.
    :param token_provider: Returns a bearer token. It is called for each session, and again after a 401.
    """

    conn_name_attr = "mcp_conn_id"
    default_conn_name = DEFAULT_CONN_ID
    conn_type = CONN_TYPE
    hook_name = HOOK_NAME

    def __init__(
        self,
        mcp_conn_id: str = DEFAULT_CONN_ID,
        *,
        call_timeout: float = DEFAULT_CALL_TIMEOUT,
        token_provider: TokenProvider | None = None,
    ) -> None:
        super().__init__()
        self.mcp_conn_id = mcp_conn_id
        self.call_timeout = positive("call_timeout", call_timeout)
        self.token_provider = token_provider

    @contextmanager
    def session(self) -> Iterator[BlockingSession]:
        """Offer the hook's calls on one session."""
        session = self.new_session()
        with LoopThread() as loop:
            try:
                yield BlockingSession(session, loop)
            finally:
                loop.run(session.close(), stoppable=False)

    @asynccontextmanager
    async def async_session(self) -> AsyncIterator[AsyncSession]:
        """Offer the hook's calls on one session, as coroutines."""
        # In a thread: Airflow's async look-up misses the database's connections under "airflow dags test".
        session = await ask_airflow(self.new_session)
        try:
            yield session
        finally:
            await asyncio.shield(session.close())

    def test_connection(self) -> tuple[bool, str]:
        """Connect and list the tools. For a stdio connection this runs its command."""

        async def describe(session: AsyncSession) -> str:
            session.client.session.retries = False
            peer = await session.client.session.peer()
            has_tools = "tools" in peer.capabilities or not peer.capabilities
            count = len(await session.list_tools()) if has_tools else 0
            return (
                f"Connected to {peer.server} (MCP {peer.protocol_version}): {count} tool{'s' * (count != 1)}."
            )

        try:
            return True, self.run(describe)
        except MCPError as error:
            return False, str(error)

    # Later versions read the form from the provider's info, and warn of these methods.
    if not AIRFLOW_V_3_2_PLUS:

        @classmethod
        def get_connection_form_widgets(cls) -> dict[str, Any]:
            from flask_appbuilder.fieldwidgets import BS3TextFieldWidget
            from wtforms import StringField

            return {
                name: StringField(label, widget=BS3TextFieldWidget(), description=description)
                for name, (label, description) in FORM_FIELDS.items()
            }

        @classmethod
        def get_ui_field_behaviour(cls) -> dict[str, Any]:
            return FORM_BEHAVIOUR

    def run(self, work: Work[T]) -> T:
        with self.session() as session:
            return session.run(work)

    def _one_session(self) -> AbstractContextManager[BlockingSession]:
        return self.session()

    def new_session(self) -> AsyncSession:
        """
        Return a session that has not connected yet. The caller closes it.

        :meta private:
        """
        session, task = Session(self.settings, self._credentials(), self.call_timeout), TaskTry.current()
        if task:
            task.ledger.open()
        if shared := task and task.shared_session(self.mcp_conn_id):
            session.join(Peer(**shared), shared=True)
        return AsyncSession(Client(session, Telemetry(self.mcp_conn_id).measuring))

    @cached_property
    def settings(self) -> Settings:
        """:meta private:"""
        with ErrorScope(self.mcp_conn_id).failures():
            settings = read_settings(self._connection_fields())
        for credential in settings.secrets.credentials:
            mask_secret(credential)
        return settings

    def _connection_fields(self) -> ConnectionFields:
        try:
            connection = self.get_connection(self.mcp_conn_id)
        except AirflowNotFoundException:
            raise NotDefined(
                f"Connection {self.mcp_conn_id!r} is not defined. Add it, with the type {CONN_TYPE!r}."
            ) from None
        given = {field.name: getattr(connection, field.name) for field in fields(ConnectionFields)}
        return replace(ConnectionFields(**given), conn_id=self.mcp_conn_id)

    def _oauth(self) -> Credentials:
        # Imported here, like all that most calls never need: each task is a new process.
        from airflow_provider_mcp.client.auth.oauth import OAuth
        from airflow_provider_mcp.runtime.grant_store import VariableGrantStore

        return OAuth(self.settings, VariableGrantStore(self.mcp_conn_id))

    def _credentials(self) -> Credentials:
        provider, settings = self.token_provider, self.settings
        if provider is None:
            if settings.oauth:
                return self._oauth()
            has_header = settings.authorization or "authorization" in map(str.lower, settings.headers)
            return Credentials(settings.authorization) if has_header else OnDemand(self._oauth)

        async def masked_token() -> str:
            # The callback may well ask Airflow for a Variable or a connection.
            token = await ask_airflow(provider)
            token = await token if inspect.isawaitable(token) else token
            await ask_airflow(mask_secret, token)
            return token

        return ProvidedToken(masked_token, self.settings.secrets)


def positive(option: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 < value < math.inf:
        raise MCPConfigError(f"{option} must be a number above zero, got {value!r}.")
    return value
