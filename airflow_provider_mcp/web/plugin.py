"""Every Airflow process loads this, so the web app is imported only when the API server asks for it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.plugins_manager import AirflowPlugin

from airflow_provider_mcp.provider_info import URL_PREFIX

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

ROOT_APP = "mcp_provider.root_app"


class RootAppMiddleware:
    """Notes Airflow's own app, which a mounted one cannot otherwise reach."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[ROOT_APP] = scope["app"]
        await self._app(scope, receive, send)


class MCPPlugin(AirflowPlugin):
    name = "mcp_provider"
    fastapi_root_middlewares = [{"name": "MCP", "middleware": RootAppMiddleware}]  # noqa: RUF012

    @cached_property
    def fastapi_apps(self) -> list[Any]:  # type: ignore[override]
        from airflow_provider_mcp.web.app import create_app

        return [{"name": "MCP", "app": create_app(), "url_prefix": URL_PREFIX}]
