"""The SDK's server, with our handlers."""

from __future__ import annotations

import asyncio
import hashlib
import inspect
import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import anyio
import mcp
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.inbound import decode_header_value

from airflow_provider_mcp import __version__
from airflow_provider_mcp.client.faults import HEADER_MISMATCH, INVALID_PARAMS, MISSING_CAPABILITY
from airflow_provider_mcp.client.wire import (
    META_PREFIX,
    STATELESS_VERSIONS,
    TASKS_EXTENSION,
    Message,
    as_object,
)
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.web.access import Visitor
from airflow_provider_mcp.web.serving import jobs
from airflow_provider_mcp.web.serving.calls import Calls

log = logging.getLogger(__name__)

# The key of the ASGI scope that holds the Visit.
VISIT = "mcp_provider.visit"

Context = ServerRequestContext[Any, Any]


@dataclass
class Visit:
    """One object, since a scope is copied on its way and a later change to it would reach only one copy."""

    visitor: Visitor
    has_left: bool = False


class _TaskParams(types.RequestParams):
    task_id: str


def create_server() -> Server[Any]:
    # No published tool mirrors arguments into headers, so the SDK need not list them all for each call.
    shortcut: dict[str, Any] = {"get_tool_input_schema": lambda _: None}
    has_shortcut = shortcut.keys() <= inspect.signature(Server).parameters.keys()
    server: Server[Any] = Server("airflow", version=__version__, **(shortcut if has_shortcut else {}))
    server.extensions[TASKS_EXTENSION] = {}
    server.add_request_handler("tools/list", types.PaginatedRequestParams, _list_tools)
    server.add_request_handler("tools/call", types.CallToolRequestParams, _call_tool)
    for name in ("tasks/get", "tasks/update", "tasks/cancel"):
        server.add_request_handler(name, _TaskParams, _serve_task)
    return server


class _AnyResult(types.Result):
    model_config = types.Result.model_config | {"extra": "allow"}


def ticket_of(visitor: Visitor, request_id: object) -> str:
    """In a session the ticket follows from the request's id, so that any replica can cancel the call."""
    if visitor.console_dag_id:  # A person is one caller, however often they run it, and from whichever page.
        return hashlib.sha256(f"console {visitor.id!r}".encode()).hexdigest()[:32]
    if session_id := visitor.request.headers.get("mcp-session-id"):
        return hashlib.sha256(f"{visitor.name!r} {session_id} {request_id!r}".encode()).hexdigest()[:32]
    return uuid.uuid4().hex


def _visit(context: Context) -> Visit:
    assert context.request
    visit: Visit = context.request.scope[VISIT]
    return visit


def _takes_tasks(context: Context) -> bool:
    declared = as_object(as_object(context.params).get("_meta")).get(META_PREFIX + "clientCapabilities")
    is_declared = TASKS_EXTENSION in as_object(as_object(declared).get("extensions"))
    return is_declared and context.protocol_version in STATELESS_VERSIONS


@contextmanager
def _as_protocol_errors() -> Iterator[None]:
    try:
        yield
    except MCPError as error:
        raise mcp.MCPError(INVALID_PARAMS, str(error)) from None


async def _list_tools(context: Context, params: types.PaginatedRequestParams) -> Message:
    tools = await Calls(_visit(context).visitor, takes_tasks=_takes_tasks(context)).definitions()
    return {"tools": tools, "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


async def _call_tool(context: Context, params: types.CallToolRequestParams) -> Message:
    visitor = _visit(context).visitor
    calls = Calls(visitor, takes_tasks=_takes_tasks(context))
    try:
        with _as_protocol_errors():
            ticket = ticket_of(visitor, context.request_id)
            return await calls.call(
                params.name, params.arguments or {}, ticket, context.session.report_progress
            )
    except asyncio.CancelledError:
        # Since 2026-07-28 a closed stream cancels its call. A server that shuts down leaves the run alone.
        if calls.starting and _visit(context).has_left and context.protocol_version in STATELESS_VERSIONS:
            with anyio.CancelScope(shield=True):
                try:
                    await jobs.cancel(visitor, await calls.starting)
                except MCPError as error:
                    log.warning("The run of a cancelled call was not stopped: %s", error)
        raise


async def _serve_task(context: Context, params: _TaskParams) -> _AnyResult:
    if not _takes_tasks(context):
        needed: Message = {"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}}
        raise mcp.MCPError(MISSING_CAPABILITY, "The request must declare the Tasks extension.", needed)
    visitor = _visit(context).visitor
    if decode_header_value(visitor.request.headers.get("mcp-name")) != params.task_id:
        raise mcp.MCPError(HEADER_MISMATCH, "The header Mcp-Name must be the taskId.")
    calls = Calls(visitor, takes_tasks=True)
    with _as_protocol_errors():
        if context.method == "tasks/cancel":
            await calls.cancel(params.task_id)
            return _AnyResult()
        task = await calls.task(params.task_id)
    return _AnyResult(**task) if context.method == "tasks/get" else _AnyResult()
