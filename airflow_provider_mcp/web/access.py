"""Who is asking, and what Airflow lets them do."""

from typing import Annotated, Any
from urllib.parse import unquote

import httpx
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.configuration import conf
from fastapi import Depends, Request

from airflow_provider_mcp.web import ROOT_APP, airflow_db

# Names the DAG under test. A page of another site cannot send it without the browser asking first.
CONSOLE_HEADER = "x-mcp-console"


class Visitor:
    """Its checks read the database, so async code runs them in a thread."""

    def __init__(self, request: Request, user: GetUserDep) -> None:
        self.request = request
        self.user = user
        self.name = user.get_name()
        self.console_dag_id = unquote(request.headers.get(CONSOLE_HEADER, ""))

    def readable_dag_ids(self) -> set[str]:
        return get_auth_manager().get_authorized_dag_ids(user=self.user, method="GET")

    def may(self, method: Any, dag_id: str, *entities: DagAccessEntity) -> bool:
        details = DagDetails(id=dag_id, team_name=airflow_db.team_of(dag_id))
        return all(
            get_auth_manager().is_authorized_dag(
                method=method, access_entity=entity, details=details, user=self.user
            )
            for entity in entities
        )

    def may_see_results(self, dag_id: str) -> bool:
        return self.may(
            "GET", dag_id, DagAccessEntity.RUN, DagAccessEntity.TASK_INSTANCE, DagAccessEntity.XCOM
        )

    def may_run(self, dag_id: str) -> bool:
        return self.may("POST", dag_id, DagAccessEntity.RUN) and self.may_see_results(dag_id)

    async def call_api(self, method: str, path: str, body: dict[str, Any]) -> httpx.Response:
        """Use Airflow's REST API in this process as the visitor, with its own checks and audit log."""
        root = self.request.scope[ROOT_APP]
        headers = {
            name: value for name, value in self.request.headers.items() if name in ("authorization", "cookie")
        }
        url = f"{str(self.request.base_url.replace(path='')).rstrip('/')}{root.root_path}/api/v2{path}"
        transport = httpx.ASGITransport(root, raise_app_exceptions=False)
        reply = await transport.handle_async_request(httpx.Request(method, url, headers=headers, json=body))
        await reply.aread()
        return reply

    def link(self, path: str) -> str:
        """The address of one of Airflow's pages."""
        base = conf.get("api", "base_url", fallback="") or ""
        if "://" not in base:
            base = str(self.request.base_url.replace(path=base))
        return base.rstrip("/") + path


CurrentVisitor = Annotated[Visitor, Depends(Visitor)]
