"""The app that is mounted at ``/mcp-provider``."""

from __future__ import annotations

from fastapi import FastAPI, HTTPException

from airflow_provider_mcp.web.access import CurrentVisitor
from airflow_provider_mcp.web.pages.routes import router
from airflow_provider_mcp.web.sdk import SDK_MISSING, has_sdk
from airflow_provider_mcp.web.sign_in.addresses import is_on


def create_app() -> FastAPI:
    if has_sdk():
        from airflow_provider_mcp.web.serving.endpoint import PublishedDagsEndpoint

        endpoint = PublishedDagsEndpoint()
        app = FastAPI(openapi_url=None, lifespan=lambda _: endpoint.running())
        app.include_router(endpoint.router)
        if is_on():
            from airflow_provider_mcp.web.sign_in import routes

            app.mount("/oauth", routes.create_app())
    else:
        app = FastAPI(openapi_url=None)
        app.add_api_route("/mcp", _explain_missing_sdk, methods=["GET", "POST", "DELETE"])
    app.include_router(router)
    return app


def _explain_missing_sdk(visitor: CurrentVisitor) -> None:
    raise HTTPException(501, SDK_MISSING)
