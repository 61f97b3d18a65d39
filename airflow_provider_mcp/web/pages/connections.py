"""The routes of the Connections view. They run in threads, so no server holds up Airflow's event loop."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, HTTPException

from airflow_provider_mcp.client.auth import sign_in
from airflow_provider_mcp.compat import database, stored_rows
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.hooks.connector import Connector
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.provider_info import CONN_TYPE, URL_PREFIX
from airflow_provider_mcp.state import pending_sign_ins
from airflow_provider_mcp.state.sign_in import PREFIX, SignInStore
from airflow_provider_mcp.web.access import CurrentVisitor, Visitor, require_own_page
from airflow_provider_mcp.web.pages.connection_state import FoundConnector, checked, outline

# A page, and no route: the provider's redirect comes from another site, so it must change nothing itself.
RETURN_PAGE = f"{URL_PREFIX}/ui/signed-in.html"
_OWN_TYPES = (CONN_TYPE, "mcp")
_UNREADABLE = {
    "state": "fails",
    "note": "Airflow cannot decrypt or read it, or one of another type hides it.",
}
_FROM_OWN_PAGE = [Depends(require_own_page)]

Text = Annotated[str, Body(embed=True, max_length=2000)]

router = APIRouter(prefix="/api/connections")


@router.get("")
def connections(visitor: CurrentVisitor, named: str = "") -> Any:
    """A secrets backend cannot be listed, so its connections show once they are ``named`` or signed in."""
    signed_in = (row.key.removeprefix(PREFIX) for rows in stored_rows.descriptions([PREFIX]) for row in rows)
    stored, listed = set(database.connection_ids(_OWN_TYPES)), []
    for conn_id in sorted({*stored, *signed_in, named} - {""}):
        if visitor.may_use_connection(conn_id, "GET") and (
            (connector := _find(conn_id)) or conn_id in stored
        ):
            shown = outline(connector) if connector else _UNREADABLE
            listed.append({"id": conn_id, "may_edit": visitor.may_use_connection(conn_id, "PUT")} | shown)
    return {"connections": listed}


# Not a GET, since it may refresh a token.
@router.post("/check", dependencies=_FROM_OWN_PAGE)
def check(visitor: CurrentVisitor, conn_id: Text) -> Any:
    return checked(_permitted(visitor, conn_id, "GET"))


@router.post("/begin-sign-in", dependencies=_FROM_OWN_PAGE)
def begin_sign_in(visitor: CurrentVisitor, conn_id: Text, scope: Text = "") -> Any:
    connector, back = _permitted(visitor, conn_id, "PUT"), visitor.link(RETURN_PAGE)
    with _explained(), ErrorScope(conn_id, secrets=connector.settings.secrets).failures():
        address, pending = asyncio.run(sign_in.begin(connector.settings, SignInStore(conn_id), back, scope))
        pending_sign_ins.add(visitor.id, conn_id, pending)
    return {"address": address}


@router.post("/end-sign-in", dependencies=_FROM_OWN_PAGE)
def end_sign_in(visitor: CurrentVisitor, reply: Annotated[dict[str, str], Body(embed=True)]) -> Any:
    with _explained():
        begun = pending_sign_ins.take(visitor.id, reply.get("state", ""))
    if begun is None:
        raise HTTPException(
            410,
            f"This sign-in has been used, is more than {pending_sign_ins.SECONDS // 60} minutes old, or was "
            "begun by another user. Nothing was changed.",
        )
    conn_id, connector = begun.conn_id, _permitted(visitor, begun.conn_id, "PUT")
    with _explained(), ErrorScope(conn_id, secrets=connector.settings.secrets).failures():
        grant = asyncio.run(sign_in.end(connector.settings, begun.pending, reply))
        asyncio.run(SignInStore(conn_id).save_first(grant))
    extra = json.dumps({"connection_id": conn_id, "issuer": grant.issuer})
    database.add_event("mcp_connection_signed_in", None, None, owner=visitor.name, extra=extra)
    return {"conn_id": conn_id}


def _permitted(visitor: Visitor, conn_id: str, method: Literal["GET", "PUT"]) -> Connector:
    if not visitor.may_use_connection(conn_id, method):
        verb = "read" if method == "GET" else "edit"
        raise HTTPException(403, f"Airflow does not let {visitor.name} {verb} the connection {conn_id!r}.")
    if (connector := _find(conn_id)) is None:
        raise HTTPException(404, f"The API server knows no MCP connection {conn_id!r}.")
    return connector


def _find(conn_id: str) -> Connector | None:
    if (connection := database.find_connection(conn_id)) is None:
        return None
    connector = FoundConnector(conn_id, connection)
    # Most HTTP connections are not for MCP, and only the need of a sign-in leads here.
    with suppress(MCPError):
        if connection.conn_type in ("http", "https") and sign_in.can_sign_in(connector.settings):
            return connector
    return connector if connection.conn_type in _OWN_TYPES else None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except MCPError as error:
        raise HTTPException(422, str(error)) from None
