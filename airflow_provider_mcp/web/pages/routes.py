"""The routes under ``/mcp-provider/ui``. Each needs a login."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import FileResponse

from airflow_provider_mcp.operators.link import task_page
from airflow_provider_mcp.provider_info import URL_PREFIX
from airflow_provider_mcp.version_compat import AIRFLOW_V_3_3_PLUS
from airflow_provider_mcp.web import airflow_db
from airflow_provider_mcp.web.access import CurrentVisitor, Visitor
from airflow_provider_mcp.web.pages.health import Health
from airflow_provider_mcp.web.pages.watches import watches_for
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
PAGE_SIZE = 25
_LISTED_FIELDS = ("conn_id", "tool", "kind", "status", "started_at", "duration", "error")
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
    row = airflow_db.record_row(dag_id, run_id, task_id, map_index)
    return row and airflow_db.xcom_value(row)


@router.get("/api/health")
def health(visitor: CurrentVisitor, hours: Hours = 24) -> Any:
    since = datetime.now(UTC) - timedelta(hours=hours)
    figures = Health(since, timedelta(hours=hours))
    figures.count(airflow_db.record_summaries(_visible_dag_ids(visitor, since), since))
    return {
        "tools": figures.tools(),
        "watches": list(watches_for(visitor)),
        "counts_earlier_tries": AIRFLOW_V_3_3_PLUS,
    }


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
    since = datetime.now(UTC) - timedelta(hours=hours)
    rows = airflow_db.newest_records(
        _visible_dag_ids(visitor, since), since, filters, offset=page * PAGE_SIZE, limit=PAGE_SIZE + 1
    )
    listed = [
        {name: row.value.get(name) for name in _LISTED_FIELDS}
        | {
            "dag_id": row.dag_id,
            "task_id": row.task_id,
            "map_index": row.map_index,
            "page": task_page(*row[:4]),
        }
        for row in rows[:PAGE_SIZE]
        if isinstance(row.value, dict)
    ]
    return {"calls": listed, "has_more": len(rows) > PAGE_SIZE}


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


def _visible_dag_ids(visitor: Visitor, since: datetime) -> list[str]:
    """The DAGs with records in the period that the visitor may read."""
    dag_ids = airflow_db.dag_ids_with_records(since) & visitor.readable_dag_ids()
    return list(filter(visitor.may_see_results, dag_ids))


def _refusal(visitor: Visitor, dag_id: str) -> str | None:
    return None if visitor.may_run(dag_id) else "You may not trigger this DAG, so you cannot test it."
