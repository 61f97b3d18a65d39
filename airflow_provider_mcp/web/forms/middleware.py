"""
Stands between Airflow's forms and its REST API, since a provider has no say in what those forms do.

Each form shows a refusal, and keeps what was typed. Whatever is not ours, and whoever lacks the right,
goes on to Airflow untouched. Every Airflow process loads this, so it imports little.
"""

from __future__ import annotations

import asyncio
import json
import logging
import re
from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.compat.plugins import ANSWER_REFUSED, MERGES_TESTED_CONNECTION
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.provider_info import CONN_TYPE
from airflow_provider_mcp.web.forms.submission import Submission

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger(__name__)

_MAX_BYTES = 1 << 20
_RUNS = r"/dags/(?P<dag_id>[^/]+)/dagRuns"
_TASK = rf"{_RUNS}/(?P<run_id>.+)/taskInstances/(?P<task_id>[^/]+)/(?P<map_index>-?\d+)"
# The method, the path under /api/v2, and the module of this folder whose ``check`` takes the request.
_FORMS = (
    ("POST", "/connections", "connection"),
    ("PATCH", "/connections/(?P<conn_id>[^/]+)", "connection"),
    *([("POST", "/connections/test", "connection_test")] if MERGES_TESTED_CONNECTION else []),
    ("POST", _RUNS, "trigger"),
    ("POST", "/backfills", "trigger"),
    ("PATCH", f"{_TASK}/hitlDetails", "answer"),
)
_UNCHECKED = "The connection could not be checked, so nothing was saved. The API server's log says why."


class FormsMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (found := _form_of(scope)) is None:
            await self._app(scope, receive, send)
            return
        from starlette.requests import Request
        from starlette.responses import JSONResponse

        message, (form, place), request = await _read(receive), found, Request(scope)
        afterwards = None
        if (fields := _fields_in(message)) is not None:
            query = request.query_params
            submission = Submission(fields, {**query, **place}, query.getlist("update_mask") or None)
            if refusal := await _refusal(form, request, submission):
                status = ANSWER_REFUSED if form == "answer" and _is_browsers(request) else 400
                await JSONResponse({"detail": refusal}, status)(scope, receive, send)
                return
            afterwards = submission.afterwards
            if fields != _fields_in(message):
                message = {**message, "body": json.dumps(fields).encode()}
        unread, held = [message], list["Message"]()

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def hold(part: Message) -> None:
            held.append(part)

        # The reply waits, so that the form never says "saved" before all of it is.
        await self._app(scope, receive_again, hold if afterwards else send)
        if afterwards and held[0]["status"] == 200:
            await asyncio.to_thread(afterwards)
        for part in held:
            await send(part)


def _form_of(scope: Scope) -> tuple[str, dict[str, str]] | None:
    for method, path, form in _FORMS:
        if scope.get("method") == method and (found := re.search(f"/api/v2{path}$", scope["path"])):
            return form, found.groupdict()
    return None


async def _read(receive: Receive) -> Message:
    message: Message = {"more_body": True}
    body = b""
    while message.get("more_body") and len(body) < _MAX_BYTES:
        message = await receive()
        body += message.get("body", b"")
    return {**message, "body": body}


def _fields_in(message: Message) -> dict[str, Any] | None:
    try:
        fields = None if message.get("more_body") else json.loads(message["body"])
    except (ValueError, RecursionError):
        return None  # Airflow says what is wrong with it.
    return fields if isinstance(fields, dict) else None


def _is_browsers(request: Request) -> bool:
    return "origin" in request.headers


async def _refusal(form: str, request: Request, submission: Submission) -> str | None:
    # A program's connection is stored as the program wrote it.
    is_saving = form == "connection"
    if is_saving and not (_is_browsers(request) and submission.fields.get("conn_type") == CONN_TYPE):
        return None
    try:
        from airflow_provider_mcp.web.access import visitor_of

        if visitor := await visitor_of(request):
            await asyncio.to_thread(lambda: import_module(f"{__package__}.{form}").check(visitor, submission))
    except MCPError as error:
        return str(error)
    except Exception as error:
        # Not the error's text, which may quote a secret.
        log.error("airflow-provider-mcp could not check a form (%s): %s.", form, type(error).__name__)
        # A task checks its arguments and its answers again. A key that was overwritten is gone.
        return _UNCHECKED if is_saving else None
    return None
