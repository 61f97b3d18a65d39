"""What stands at our address when the real app cannot load. It imports nothing that may be the cause."""

from __future__ import annotations

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from airflow_provider_mcp import __version__

METHODS = ["GET", "POST", "DELETE", "OPTIONS"]
# Not the cause itself: with no auth manager to ask, anyone can read this.
_MESSAGE = (
    f"airflow-provider-mcp {__version__} could not load on this Airflow, so its pages and its MCP endpoint "
    "are off. The API server's log says why."
)


def create_app() -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_api_route("/{path:path}", _explain, methods=METHODS)
    return app


def _explain(request: Request) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        return PlainTextResponse(_MESSAGE, 503)
    return JSONResponse({"detail": _MESSAGE}, 503)
