"""The routes under ``/mcp-provider/ui``. Each needs a login."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import FileResponse

from airflow_provider_mcp.provider_info import URL_PREFIX
from airflow_provider_mcp.version_compat import AIRFLOW_V_3_3_PLUS
from airflow_provider_mcp.web.access import CurrentVisitor, Visitor
from airflow_provider_mcp.web.pages import records
from airflow_provider_mcp.web.pages.health import Health
from airflow_provider_mcp.web.sdk import SDK_MISSING, has_sdk
from airflow_provider_mcp.web.serving.registry import offers_to

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir() if path.suffix in _TYPES}

Hours = Annotated[int, Query(ge=1, le=24 * 366)]


def _guard(visitor: CurrentVisitor, response: Response) -> None:
    response.headers.update(HEADERS)


router = APIRouter(prefix="/ui", dependencies=[Depends(_guard)])


@router.get("/api/call")
def call(visitor: CurrentVisitor, dag_id: str, run_id: str, task_id: str, map_index: int = -1) -> Any:
    if not visitor.may_see_results(dag_id):
        raise HTTPException(403, "You may not read this DAG's XComs.")
    return records.record_of(dag_id, run_id, task_id, map_index)


@router.get("/api/health")
def health(visitor: CurrentVisitor, hours: Hours = 24) -> Any:
    since = datetime.now(UTC) - timedelta(hours=hours)
    figures = Health(since, timedelta(hours=hours))
    figures.count(records.summaries(visitor, since))
    return {"tools": figures.tools(), "counts_earlier_tries": AIRFLOW_V_3_3_PLUS}


@router.get("/api/calls")
def calls(
    visitor: CurrentVisitor,
    hours: Hours = 24,
    page: Annotated[int, Query(ge=0, le=100_000)] = 0,
    conn_id: str = "",
    tool: str = "",
    status: str = "",
    dag_id: str = "",
) -> Any:
    filters = {"conn_id": conn_id, "tool": tool, "status": status, "dag_id": dag_id}
    return records.recent(visitor, datetime.now(UTC) - timedelta(hours=hours), filters, page)


@router.get("/api/published")
def published(visitor: CurrentVisitor) -> Any:
    missing = None if has_sdk() else SDK_MISSING
    tools = [
        {name: getattr(offer.dag.settings, name) for name in ("name", "description", "mode", "enabled")}
        | {
            "dag_id": offer.dag.dag_id,
            "fields": list(offer.dag.properties.items()),
            "required": offer.dag.input_schema["required"],
            "obstacle": missing or _refusal(visitor, offer.dag.dag_id) or offer.obstacle,
        }
        for offer in offers_to(visitor)
    ]
    return {"tools": tools, "endpoint": visitor.link(f"{URL_PREFIX}/mcp")}


@router.get("/")
@router.get("/{name}")
def static_file(name: str = "index.html") -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return FileResponse(_FILES[name], headers=HEADERS, media_type=_TYPES[_FILES[name].suffix])


def _refusal(visitor: Visitor, dag_id: str) -> str | None:
    return None if visitor.may_run(dag_id) else "You may not trigger this DAG, so you cannot test it."
