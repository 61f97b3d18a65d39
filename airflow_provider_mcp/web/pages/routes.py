"""The routes under ``/mcp-provider/ui``. Each needs a login."""

from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import FileResponse

from airflow_provider_mcp.state.upkeep import TRIES_DAYS
from airflow_provider_mcp.web.access import TO_RUN, CurrentVisitor, Visitor
from airflow_provider_mcp.web.pages import connections, task
from airflow_provider_mcp.web.pages.health import Health
from airflow_provider_mcp.web.pages.recent import Filters, newest
from airflow_provider_mcp.web.pages.records import summaries
from airflow_provider_mcp.web.pages.watches import watches_for
from airflow_provider_mcp.web.serving.registry import offers_to
from airflow_provider_mcp.web.settings import SDK_MISSING, has_sdk
from airflow_provider_mcp.web.sign_in import grants
from airflow_provider_mcp.web.sign_in.addresses import ENDPOINT, is_on

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}
PAGE_SIZE = 25
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir() if path.suffix in _TYPES}

Hours = Annotated[int, Query(ge=1, le=24 * TRIES_DAYS)]


def _guard(visitor: CurrentVisitor, response: Response) -> None:
    response.headers.update(HEADERS)


router = APIRouter(prefix="/ui", dependencies=[Depends(_guard)])
router.include_router(connections.router)
router.include_router(task.router)


@router.get("/api/health")
def health(visitor: CurrentVisitor, hours: Hours = 24) -> Any:
    since = datetime.now(UTC) - timedelta(hours=hours)
    figures = Health(since, timedelta(hours=hours))
    figures.count(summaries(since, _access_of(visitor)))
    return {
        "since": since,
        "tools": figures.tools(),
        "unreadable": figures.unreadable,
        "unrecorded": figures.unrecorded,
        "watches": list(watches_for(visitor)),
    }


@router.get("/api/calls")
def calls(
    visitor: CurrentVisitor,
    filters: Annotated[Filters, Depends()],
    hours: Hours = 24,
    page: Annotated[int, Query(ge=0, le=100_000)] = 0,
) -> Any:
    with closing(summaries(datetime.now(UTC) - timedelta(hours=hours), _access_of(visitor))) as found:
        listed = newest(found, filters, (page + 1) * PAGE_SIZE + 1)[page * PAGE_SIZE :]
    return {"calls": listed[:PAGE_SIZE], "has_more": len(listed) > PAGE_SIZE}


@router.get("/api/endpoint")
def endpoint(visitor: CurrentVisitor) -> Any:
    return {"fault": _endpoint_fault(visitor)}


@router.get("/api/published")
def published(visitor: CurrentVisitor) -> Any:
    missing = _endpoint_fault(visitor) if has_sdk() else SDK_MISSING
    tools = [
        {name: getattr(offer.dag.settings, name) for name in ("name", "description", "mode", "enabled")}
        | {
            "dag_id": offer.dag.dag_id,
            "fields": list(offer.dag.properties.items()),
            "required": offer.dag.input_schema["required"],
            "obstacle": missing or visitor.refusal(offer.dag.dag_id, TO_RUN) or offer.obstacle,
        }
        for offer in offers_to(visitor)
    ]
    return {"tools": tools, "endpoint": visitor.link(ENDPOINT), "oauth": is_on()}


@router.get("/api/sign-ins")
def sign_ins(visitor: CurrentVisitor) -> Any:
    _require_endpoint(visitor)
    listed = [
        {
            "id": grant.id,
            "user": grant.user_name,
            "client": grant.client_name,
            "redirect_uri": grant.redirect_uri,
            "times": [
                datetime.fromtimestamp(at, UTC) for at in (grant.created_at, grant.renewed_at, grant.ends_at)
            ],
        }
        for grant in (grants.current() if is_on() else [])
        if _may_revoke(visitor, grant)
    ]
    return {"is_on": is_on(), "sign_ins": listed}


@router.delete("/api/sign-ins/{grant_id}")
def revoke(visitor: CurrentVisitor, grant_id: str) -> None:
    _require_endpoint(visitor)
    if is_on() and (grant := grants.find(grant_id)) and _may_revoke(visitor, grant):
        grants.end(grant, "revoked", by=visitor.name)


@router.get("/")
@router.get("/{name}")
def static_file(name: str = "index.html") -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return FileResponse(_FILES[name], headers=HEADERS, media_type=_TYPES[_FILES[name].suffix])


def _endpoint_fault(visitor: Visitor) -> str | None:
    fault: str | None = visitor.request.app.state.endpoint_fault
    return fault


def _require_endpoint(visitor: Visitor) -> None:
    if fault := _endpoint_fault(visitor):
        raise HTTPException(503, fault)


def _access_of(visitor: Visitor) -> Callable[[str], bool]:
    readable = visitor.readable_dag_ids()
    return lambda dag_id: dag_id in readable and visitor.may_see_results(dag_id)


def _may_revoke(visitor: Visitor, grant: grants.Grant) -> bool:
    """Whoever may delete a grant's Variable can end it anyway."""
    return grant.user_id == visitor.id or visitor.may_delete_variable(grant.key)
