"""What the Connections view says of one connection."""

from __future__ import annotations

import asyncio
from datetime import UTC, datetime
from typing import Any

from airflow.configuration import conf
from msgspec.structs import replace

from airflow_provider_mcp.client.auth.oauth import LOGIN_COMMAND, is_for, seed_of
from airflow_provider_mcp.client.auth.options import OAuthOptions
from airflow_provider_mcp.client.auth.sign_in import can_sign_in
from airflow_provider_mcp.client.connection import ConnectionFields
from airflow_provider_mcp.client.policy import Policy
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConnectionError, MCPError
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.connector import Connector
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.state.sign_in import SignInStore

CHECK_SECONDS = 10
_NO_DETAILS = "With [core] test_connection = Enabled, this page gives the error itself."


class FoundConnector(Connector):
    """For one of Airflow's connections that the API server has looked up."""

    def __init__(self, conn_id: str, connection: Any) -> None:
        super().__init__(conn_id, CHECK_SECONDS)
        given = {name: getattr(connection, name) for name in ConnectionFields.__struct_fields__}
        self._fields = replace(ConnectionFields(**given), conn_id=conn_id)

    def _connection_fields(self) -> ConnectionFields:
        return self._fields


def outline(connector: Connector) -> dict[str, Any]:
    """What is known without asking the server. A ``state`` of None is left to ``checked``."""
    try:
        settings = connector.settings
    except MCPError as error:
        return {"state": "fails", "note": str(error)}
    shown = {"server": settings.secrets.scrub(settings.address), "policy": _in_words(settings.policy)}
    if settings.transport == "stdio":
        return shown | {"state": "not checked", "note": "It is a command, which this page never runs."}
    return shown | {"state": None}


def checked(connector: Connector) -> dict[str, Any]:
    if (shown := outline(connector))["state"]:
        return shown
    settings, sign_in, is_refused = connector.settings, None, False
    try:
        with ErrorScope(connector.conn_id, secrets=settings.secrets).failures():
            try:
                connector.run(_list_tools)
            finally:
                sign_in = _sign_in_of(settings)  # Afterwards, since the check may renew it.
        shown["state"] = "works"
    except MCPError as error:
        is_refused = isinstance(error, MCPAuthError)
        if is_refused and LOGIN_COMMAND in str(error):
            shown |= {"state": "needs a sign-in", "note": sign_in and "Its last sign-in no longer works."}
        else:
            shown |= {"state": "fails", "note": _cause(error)}
    is_for_person = settings.oauth and not settings.oauth.has_client_credentials
    offers_sign_in = can_sign_in(settings) and bool(is_refused or sign_in or is_for_person)
    return shown | {"sign_in": sign_in, "offers_sign_in": offers_sign_in}


async def _list_tools(caller: Caller) -> None:
    caller.client.session.retries = False
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            peer = await caller.client.session.peer()
            if "tools" in peer.capabilities or not peer.capabilities:
                await caller.client.list_tools()
    except TimeoutError:
        raise MCPConnectionError(f"the server did not answer within {CHECK_SECONDS} s.") from None


def _sign_in_of(settings: Settings) -> dict[str, Any] | None:
    grant = asyncio.run(SignInStore(settings.conn_id).load()) if can_sign_in(settings) else None
    seed = seed_of(settings.oauth or OAuthOptions())
    if not (grant and grant.access_token and is_for(grant, settings) and grant.seed == seed):
        return None
    try:
        expires_at = datetime.fromtimestamp(grant.expires_at, UTC) if grant.expires_at else None
    except (OverflowError, ValueError, OSError):  # A server's way to say "never".
        expires_at = None
    return {"expires_at": expires_at, "is_renewed": bool(grant.refresh_token)}


def _cause(error: MCPError) -> str:
    # The error quotes the answer of whichever host the connection names, as Airflow's Test button would.
    if (conf.get("core", "test_connection", fallback="") or "").strip().lower() == "enabled":
        return str(error)
    if isinstance(error, MCPAuthError):
        return f"The server does not accept its credentials. {_NO_DETAILS}"
    return f"The API server could not list its tools. {_NO_DETAILS}"


def _in_words(policy: Policy) -> list[str]:
    words = ["Only reads"] if policy.read_only else []
    if (tools := policy.allowed_tools) is not None:
        more = f" and {len(tools) - 3} more" if len(tools) > 3 else ""
        words.append(f"Only {', '.join(tools[:3])}{more}" if tools else "No tools")
    if policy.rate_limit:
        words.append(
            f"Up to {policy.rate_limit:g} call{'s' * (policy.rate_limit != 1)} a second for each task"
        )
    if policy.audit_path:
        words.append("Writes are audited")
    return words or ["No limits"]
