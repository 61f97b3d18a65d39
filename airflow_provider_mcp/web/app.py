"""The app that is mounted at ``/mcp-provider``."""

from __future__ import annotations

from importlib.metadata import PackageNotFoundError, version

from fastapi import FastAPI, HTTPException

from airflow_provider_mcp.web.access import CurrentVisitor

SDK_MISSING = "Serving DAGs as MCP tools needs an extra: pip install 'airflow-provider-mcp[server]'"


def has_sdk() -> bool:
    try:
        return tuple(map(int, version("mcp").split(".")[:2])) >= (2, 4)
    except PackageNotFoundError:
        return False


def create_app() -> FastAPI:
    if has_sdk():
        from airflow_provider_mcp.web.serving.endpoint import Endpoint

        endpoint = Endpoint()
        app = FastAPI(openapi_url=None, lifespan=lambda _: endpoint.running())
        app.include_router(endpoint.router)
    else:
        app = FastAPI(openapi_url=None)
        app.add_api_route("/mcp", _explain_missing_sdk, methods=["GET", "POST", "DELETE"])
    return app


def _explain_missing_sdk(visitor: CurrentVisitor) -> None:
    raise HTTPException(501, SDK_MISSING)
