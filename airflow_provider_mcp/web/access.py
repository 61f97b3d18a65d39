"""Who is asking, and what Airflow lets them do."""

import asyncio
import math
import time
from functools import partial
from typing import Annotated, Any
from urllib.parse import unquote

import httpx
import jwt
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import (
    DagAccessEntity,
    DagDetails,
    VariableDetails,
)
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.configuration import conf
from fastapi import Depends, HTTPException, Request

from airflow_provider_mcp.web import ROOT_APP, airflow_db

# Names the DAG under test. A page of another site cannot send it without the browser asking first.
CONSOLE_HEADER = "x-mcp-console"

# What Airflow's own routes ask for the same actions.
Rights = dict[str, tuple[Any, DagAccessEntity]]
TO_READ: Rights = {"read runs": ("GET", DagAccessEntity.RUN), "read XComs": ("GET", DagAccessEntity.XCOM)}
TO_RUN: Rights = {"create runs": ("POST", DagAccessEntity.RUN), **TO_READ}
TO_STOP: Rights = {"edit runs": ("PUT", DagAccessEntity.RUN)}


class Visitor:
    """Its checks read the database, so async code runs them in a thread."""

    def __init__(self, request: Request, user: GetUserDep) -> None:
        if user is None or _has_stale_inner_token(user):
            raise HTTPException(401, "The identity provider's token is missing, or has expired.")
        self.request = request
        self.user = user
        self.id, self.name = str(user.get_id()), user.get_name()
        self.console_dag_id = unquote(request.headers.get(CONSOLE_HEADER, ""))

    def readable_dag_ids(self) -> set[str]:
        return get_auth_manager().get_authorized_dag_ids(user=self.user, method="GET")

    def refusal(self, dag_id: str, rights: Rights) -> str | None:
        """Name the rights that the visitor lacks, if any."""
        details = DagDetails(id=dag_id, team_name=airflow_db.team_of(dag_id))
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

        # On a loop of its own, since Airflow's route masks the body and writes its audit row on the loop.
        return await asyncio.to_thread(asyncio.run, exchange())

    def link(self, path: str) -> str:
        """The address of one of Airflow's pages."""
        base = conf.get("api", "base_url", fallback="") or ""
        if "://" not in base:
            base = str(self.request.base_url.replace(path=base))
        return base.rstrip("/") + path


CurrentVisitor = Annotated[Visitor, Depends(Visitor)]


def token_for(user: Any, seconds: int) -> str:
    manager = get_auth_manager()
    # Keycloak's manager leaves its own tokens out of the other kind, which is for a cookie.
    return str(
        getattr(manager, "generate_api_jwt", manager.generate_jwt)(user, expiration_time_in_seconds=seconds)
    )


async def user_of(token: str) -> Any:
    """Return None if the auth manager no longer knows the user, as they were."""
    try:
        user = await get_auth_manager().get_user_from_token(token)
    except jwt.InvalidTokenError:
        return None
    # This manager believes the role in a token.
    if isinstance(user, SimpleAuthManagerUser) and not conf.getboolean(
        "core", "simple_auth_manager_all_admins"
    ):
        entries = (entry.split(":") for entry in conf.getlist("core", "simple_auth_manager_users"))
        now = [(name, role.lower(), "".join(teams)) for name, role, *teams in entries]
        then = user.username, str(user.role).lower(), "|".join(getattr(user, "teams", None) or ())
        return user if then in now else None
    return user


def renewed(user: Any) -> Any:
    """Let the auth manager renew what it holds for the user. None means that they must log in again."""
    try:
        return get_auth_manager().refresh_user(user=user) or user
    except Exception as error:  # Airflow 3.1.6 does not have the class.
        if type(error).__name__ != "AuthManagerRefreshTokenExpiredException":
            raise
    return None


def _has_stale_inner_token(user: Any) -> bool:
    """Keycloak's manager takes such a user for one with no rights at all."""
    try:
        claims = jwt.decode(getattr(user, "access_token", ""), options={"verify_signature": False})
    except jwt.InvalidTokenError:
        return False
    return bool(claims.get("exp", math.inf) < int(time.time()))
