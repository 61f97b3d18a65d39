"""The app that is mounted at ``/mcp-provider``. Its pages also work when its endpoint cannot."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from fastapi import FastAPI, HTTPException

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.state import upkeep
from airflow_provider_mcp.web.access import CurrentVisitor
from airflow_provider_mcp.web.pages.routes import router
from airflow_provider_mcp.web.settings import SDK_MISSING, check_settings, has_sdk
from airflow_provider_mcp.web.sign_in.addresses import is_on
from airflow_provider_mcp.web.unavailable import METHODS
from airflow_provider_mcp.writes.entries import is_needed_after_success

log = logging.getLogger(__name__)

Running = Callable[[], AbstractAsyncContextManager[object]]


def create_app() -> FastAPI:
    running: Running = AsyncExitStack

    # An error here would stop the whole API server.
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.enter_context(upkeep.in_background(is_needed_after_success))
            try:
                await stack.enter_async_context(running())
            except Exception as error:
                _switch_off_endpoint(app, error)
            yield

    app = FastAPI(openapi_url=None, lifespan=lifespan)
    app.state.endpoint_fault = None
    app.include_router(router)
    try:
        check_settings()
        if has_sdk():
            running = _add_endpoint(app)
        else:
            app.add_api_route("/mcp", _explain_missing_sdk, methods=["GET", "POST", "DELETE"])
    except Exception as error:
        _switch_off_endpoint(app, error)
    return app


def _add_endpoint(app: FastAPI) -> Running:
    from airflow_provider_mcp.web.serving.endpoint import PublishedDagsEndpoint

    endpoint = PublishedDagsEndpoint()
    app.include_router(endpoint.router)
    if is_on():
        from airflow_provider_mcp.web.sign_in import routes

        app.mount("/oauth", routes.create_app())
    return endpoint.running


def _switch_off_endpoint(app: FastAPI, error: Exception) -> None:
    is_setting = isinstance(error, MCPConfigError)
    cause = str(error) if is_setting else f"It could not start ({type(error).__name__})."
    app.state.endpoint_fault = f"The MCP endpoint is off. {cause}"
    log.error("%s", app.state.endpoint_fault, exc_info=None if is_setting else error)
    app.router.routes.clear()
    app.include_router(router)
    for path in ("/mcp", "/oauth/{path:path}"):
        app.add_api_route(path, _explain_fault, methods=METHODS)


def _explain_fault() -> None:
    # Not the cause itself, since the caller's token cannot be checked if signing in is what failed.
    raise HTTPException(503, "The MCP endpoint is off. Airflow's page MCP and the API server's log say why.")


def _explain_missing_sdk(visitor: CurrentVisitor) -> None:
    raise HTTPException(501, SDK_MISSING)
