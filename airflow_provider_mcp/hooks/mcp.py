"""The hook: from an Airflow connection to MCP sessions."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from typing import Any

from airflow.sdk import BaseHook
from airflow.sdk.log import mask_secret
from msgspec.structs import replace

from airflow_provider_mcp.client.auth.credentials import Credentials, ProvidedToken, TokenProvider
from airflow_provider_mcp.client.call import Seam
from airflow_provider_mcp.client.connection import ConnectionFields
from airflow_provider_mcp.client.faults import NotDefined
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.compat.version import READS_FORM_FROM_PROVIDER_INFO, AirflowNotFoundException
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.hooks.caller import BlockingCaller, Caller
from airflow_provider_mcp.hooks.connector import DEFAULT_CALL_TIMEOUT, DEFAULT_CONN_ID, Connector
from airflow_provider_mcp.hooks.sessions import AsyncSession, BlockingCalls, BlockingSession
from airflow_provider_mcp.hooks.stand_ins import StandIn
from airflow_provider_mcp.provider_info import CONN_TYPE, FORM_BEHAVIOUR, FORM_FIELDS, HOOK_NAME
from airflow_provider_mcp.records.telemetry import Telemetry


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
        self.mcp_conn_id, self.call_timeout, self.token_provider = mcp_conn_id, call_timeout, token_provider
        self._connector = _AirflowConnector(self)

    @contextmanager
    def session(self) -> Iterator[BlockingSession]:
        """Offer the hook's calls on one session."""
        with self._blocking() as blocking:
            yield BlockingSession(blocking)

    @asynccontextmanager
    async def async_session(self) -> AsyncIterator[AsyncSession]:
        """Offer the hook's calls on one session, as coroutines."""
        async with self._connector.opened() as caller:
            yield AsyncSession(caller)

    def _blocking(self) -> AbstractContextManager[BlockingCaller]:
        return self._connector.blocking()

    def test_connection(self) -> tuple[bool, str]:
        """Connect and list the tools. For a stdio connection this runs its command."""

        async def describe(caller: Caller) -> str:
            caller.client.session.retries = False
            peer = await caller.client.session.peer()
            has_tools = "tools" in peer.capabilities or not peer.capabilities
            count = len(await AsyncSession(caller).list_tools()) if has_tools else 0
            return (
                f"Connected to {peer.server} (MCP {peer.protocol_version}): {count} tool{'s' * (count != 1)}."
            )

        try:
            return True, self._connector.run(describe)
        except MCPError as error:
            # Airflow's API tests a copy of the connection, under a random id.
            return False, str(error).replace(f" {self.mcp_conn_id!r}", "")

    # Later versions read the form from the provider's info, and warn of these methods.
    if not READS_FORM_FROM_PROVIDER_INFO:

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


def connector_of(hook: MCPHook) -> Connector:
    return hook._connector


class _AirflowConnector(Connector):
    def __init__(self, hook: MCPHook) -> None:
        super().__init__(hook.mcp_conn_id, hook.call_timeout)
        self._hook = hook

    @property
    def settings(self) -> Settings:
        stand_in = StandIn.of(self.conn_id)
        return stand_in.settings(self.conn_id) if stand_in and stand_in.is_server else self._settings

    def _connection_fields(self) -> ConnectionFields:
        try:
            connection = self._hook.get_connection(self.conn_id)
        except AirflowNotFoundException:
            raise NotDefined(
                f"Connection {self.conn_id!r} is not defined. Add it, with the type {CONN_TYPE!r}."
            ) from None
        given = {name: getattr(connection, name) for name in ConnectionFields.__struct_fields__}
        return replace(ConnectionFields(**given), conn_id=self.conn_id)

    def _hide(self, credential: str) -> None:
        mask_secret(credential)

    def _seam(self) -> Seam:
        stand_in = StandIn.of(self.conn_id)
        return stand_in.seam(self.settings) if stand_in else Telemetry(self.conn_id)

    def _credentials(self) -> Credentials:
        if (stand_in := StandIn.of(self.conn_id)) and stand_in.is_server:
            return Credentials(None)
        if (provider := self._hook.token_provider) is None:
            return super()._credentials()

        async def masked_token() -> str:
            # The callback may well ask Airflow for a Variable or a connection.
            token = await ask_airflow(provider)
            token = await token if inspect.isawaitable(token) else token
            await ask_airflow(mask_secret, token)
            return token

        return ProvidedToken(masked_token, self.settings.secrets)
