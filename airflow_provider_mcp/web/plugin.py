"""Every Airflow process loads this, so the web app is imported only when the API server asks for it."""

from __future__ import annotations

import logging
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin

from airflow_provider_mcp.compat.plugins import CAN_SCOPE_TABS
from airflow_provider_mcp.provider_info import CALL_TAB_ROUTE, URL_PREFIX
from airflow_provider_mcp.web import ROOT_APP
from airflow_provider_mcp.web.forms.middleware import FormsMiddleware
from airflow_provider_mcp.web.sign_in.discovery import DiscoveryMiddleware

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

log = logging.getLogger(__name__)

# Airflow cannot tell which tasks use the hook, so the tab is on those that may. A task is known by a template
# field, which a subclass inherits: ours, an agent's, and that of every task that runs a Python function.
_TASKS_WITH_TAB = {"task.template_fields": ["mcp_conn_id", "agent_params", "op_kwargs"]}


class RootAppMiddleware:
    """Notes Airflow's own app, which a mounted one cannot otherwise reach."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[ROOT_APP] = scope["app"]
        await self._app(scope, receive, send)


class MCPPlugin(AirflowPlugin):
    name = "mcp_provider"
    fastapi_root_middlewares = [  # noqa: RUF012
        {"name": "MCP", "middleware": RootAppMiddleware},
        {"name": "MCP sign-in", "middleware": DiscoveryMiddleware},
        {"name": "MCP forms", "middleware": FormsMiddleware},
    ]

    @cached_property
    def external_views(self) -> list[Any]:  # type: ignore[override]
        pages = f"{urlsplit(conf.get('api', 'base_url', fallback='') or '').path.rstrip('/')}{URL_PREFIX}/ui/"
        task = "dag_id={DAG_ID}&run_id={RUN_ID}&task_id={TASK_ID}&map_index={MAP_INDEX}"
        icons = {"icon": f"{pages}icon.svg", "icon_dark_mode": f"{pages}icon.svg"}
        return [
            {
                "name": "MCP",
                "destination": "nav",
                "url_route": "mcp",
                "href": pages,
                "nav_top_level": True,
                **icons,
            },
            {
                "name": "MCP call",
                "destination": "task_instance",
                "url_route": CALL_TAB_ROUTE,
                "href": f"{pages}?{task}",
                **icons,
                **({"applies_to": _TASKS_WITH_TAB} if CAN_SCOPE_TABS else {}),
            },
        ]

    @cached_property
    def fastapi_apps(self) -> list[Any]:  # type: ignore[override]
        try:
            from airflow_provider_mcp.web.app import create_app

            app = create_app()
        except Exception:  # Airflow guards the import of a plugin, but not this.
            log.exception("airflow-provider-mcp could not load, so its pages and its MCP endpoint are off.")
            from airflow_provider_mcp.web import unavailable

            app = unavailable.create_app()
        return [{"name": "MCP", "app": app, "url_prefix": URL_PREFIX}]
