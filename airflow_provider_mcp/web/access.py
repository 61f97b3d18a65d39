"""Who is asking, and what Airflow lets them do."""

import asyncio
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import httpx
from airflow.configuration import conf
from fastapi import Depends, HTTPException, Request

from airflow_provider_mcp.compat import database
from airflow_provider_mcp.compat.auth import (
    ConnectionDetails,
    DagAccessEntity,
    DagDetails,
    GetUserDep,
    VariableDetails,
    get_auth_manager,
    has_stale_inner_token,
    user_in,
)
from airflow_provider_mcp.compat.version import ROUTES_NEED_SERVERS_LOOP
from airflow_provider_mcp.web import ROOT_APP

# Names the DAG under test. A page of another site cannot send it without the browser asking first.
CONSOLE_HEADER = "x-mcp-console"
# Sent by our own pages, for the same reason.
PAGE_HEADER = "x-mcp-page"

# What Airflow's own routes ask for the same actions.
Rights = dict[str, tuple[Any, DagAccessEntity]]
TO_READ: Rights = {"read runs": ("GET", DagAccessEntity.RUN), "read XComs": ("GET", DagAccessEntity.XCOM)}
TO_TRIGGER: Rights = {"create runs": ("POST", DagAccessEntity.RUN)}
TO_RUN: Rights = TO_TRIGGER | TO_READ
TO_ANSWER: Rights = {"answer questions": ("PUT", DagAccessEntity.HITL_DETAIL)}
TO_STOP: Rights = {"edit runs": ("PUT", DagAccessEntity.RUN)}
TO_CLEAR: Rights = {"clear tasks": ("PUT", DagAccessEntity.TASK_INSTANCE), **TO_READ}

# The loop holds its tasks only weakly.
_exchanges: set[asyncio.Task[httpx.Response]] = set()


class Visitor:
    """Its checks read the database, so async code runs them in a thread."""

    def __init__(self, request: Request, user: GetUserDep) -> None:
        if user is None or has_stale_inner_token(user):
            raise HTTPException(401, "The identity provider's token is missing, or has expired.")
        self.request = request
        self.user = user
        self.id, self.name = str(user.get_id()), user.get_name()
        self.console_dag_id = unquote(request.headers.get(CONSOLE_HEADER, ""))

    def readable_dag_ids(self) -> set[str]:
        return get_auth_manager().get_authorized_dag_ids(user=self.user, method="GET")

    def refusal(self, dag_id: str, rights: Rights) -> str | None:
        """Name the rights that the visitor lacks, if any."""
        details = DagDetails(id=dag_id, team_name=database.team_of(dag_id))
        may = partial(get_auth_manager().is_authorized_dag, details=details, user=self.user)
        missing = [name for name, (how, what) in rights.items() if not may(method=how, access_entity=what)]
        if not missing:
            return None
        writes = any(rights[name][0] != "GET" for name in missing)
        also = " That may also take the right to edit the DAG." if writes and not may(method="PUT") else ""
        return f"Airflow does not let {self.name} {' or '.join(missing)} of DAG {dag_id!r}.{also}"

    def may_see_results(self, dag_id: str) -> bool:
        return self.refusal(dag_id, TO_READ) is None

    def may_delete_variable(self, key: str) -> bool:
        details = VariableDetails(key=key)
        return get_auth_manager().is_authorized_variable(method="DELETE", details=details, user=self.user)

    def may_use_connection(self, conn_id: str, method: Literal["GET", "PUT"]) -> bool:
        details = ConnectionDetails(conn_id=conn_id, team_name=database.team_of_connection(conn_id))
        return get_auth_manager().is_authorized_connection(method=method, details=details, user=self.user)

    async def call_api(self, method: str, path: str, body: dict[str, Any]) -> httpx.Response:
        """Use Airflow's REST API in this process as the visitor, with its own checks and audit log."""
        root = self.request.scope[ROOT_APP]
        headers = {
            name: value for name, value in self.request.headers.items() if name in ("authorization", "cookie")
        }
        url = f"{str(self.request.base_url.replace(path='')).rstrip('/')}{root.root_path}/api/v2{path}"
        transport = httpx.ASGITransport(root, raise_app_exceptions=False)

        async def exchange() -> httpx.Response:
            request = httpx.Request(method, url, headers=headers, json=body)
            reply = await transport.handle_async_request(request)
            await reply.aread()
            return reply

        if ROUTES_NEED_SERVERS_LOOP:  # On another, the API server crashes with Postgres.
            _exchanges.add(task := asyncio.create_task(exchange()))
            task.add_done_callback(_exchanges.discard)
            return await asyncio.shield(task)  # A caller who leaves must not cut it off in mid-write.
        # On a loop of its own, since Airflow's route masks the body and writes its audit row on the loop.
        return await asyncio.to_thread(asyncio.run, exchange())

    def link(self, path: str) -> str:
        """The address of one of Airflow's pages."""
        base = conf.get("api", "base_url", fallback="") or ""
        if "://" not in base:
            base = str(self.request.base_url.replace(path=base))
        return base.rstrip("/") + path


async def visitor_of(request: Request) -> Visitor | None:
    """Outside a route. None is for somebody who is not logged in."""
    try:
        return Visitor(request, await user_in(request))
    except HTTPException:
        return None


def require_own_page(request: Request) -> None:
    # The header alone would let in every origin that Airflow's CORS settings allow.
    if (
        PAGE_HEADER not in request.headers
        or request.headers.get("sec-fetch-site", "same-origin") != "same-origin"
    ):
        raise HTTPException(403, "Only Airflow's page MCP may ask for this.")


CurrentVisitor = Annotated[Visitor, Depends(Visitor)]
