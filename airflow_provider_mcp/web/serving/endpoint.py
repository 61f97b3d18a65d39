"""The HTTP side of ``/mcp-provider/mcp``: who may reach the SDK's server, and with how much."""

import asyncio
import json
import uuid
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any
from urllib.parse import urlsplit

from airflow.configuration import conf
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.routing import APIRoute
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message, Receive, Scope, Send

from airflow_provider_mcp.client.wire import HANDSHAKE_VERSIONS
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.provider_info import CONFIG_SECTION
from airflow_provider_mcp.web.access import CONSOLE_HEADER, CurrentVisitor, Visitor
from airflow_provider_mcp.web.serving import jobs
from airflow_provider_mcp.web.serving.server import VISIT, Visit, create_server, ticket_of
from airflow_provider_mcp.web.sign_in.addresses import is_on, public_url
from airflow_provider_mcp.web.sign_in.discovery import RESOURCE_METADATA
from airflow_provider_mcp.web.sign_in.provider import airflow_token_for
from airflow_provider_mcp.web.sign_in.seals import prefix_of

_SMALL_MESSAGE = 4096


class PublishedDagsEndpoint:
    def __init__(self) -> None:
        limit = conf.getint(CONFIG_SECTION, "max_request_bytes")
        self._manager = StreamableHTTPSessionManager(
            create_server(), stateless=True, max_request_body_size=limit
        )
        self.router = APIRouter(route_class=_GuardedRoute)
        self.router.add_api_route("/mcp", self._serve, methods=["GET", "POST", "DELETE"])

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._manager.run()

    async def _serve(self, visitor: CurrentVisitor) -> Response:
        return _Exchange(self._manager, visitor)


class _GuardedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        authenticate = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            if not _is_own_origin(request):
                raise HTTPException(403, f"The origin is not in [{CONFIG_SECTION}] allowed_origins.")
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" and CONSOLE_HEADER not in request.headers:
                raise _unauthorized("Send an Airflow token as 'Authorization: Bearer ...'.")
            if is_on() and token.startswith(prefix_of("access")):
                request = await _as_its_user(request, token)
            try:
                return await authenticate(request)
            except HTTPException as refusal:  # Airflow answers a bad token with 403, and MCP wants 401.
                raise _unauthorized(refusal.detail, "invalid_token") from None

        return guarded


async def _as_its_user(request: Request, access_token: str) -> Request:
    """Return the request as the user who signed in would send it, so that Airflow checks it as any other."""
    if (token := await airflow_token_for(access_token)) is None:
        raise _unauthorized("The token has expired, or its sign-in has ended.", "invalid_token")
    dropped = (b"authorization", b"cookie", CONSOLE_HEADER.encode())
    headers = [header for header in request.scope["headers"] if header[0] not in dropped]
    headers.append((b"authorization", f"Bearer {token}".encode()))
    return Request({**request.scope, "headers": headers, "state": {}}, request.receive)


def _unauthorized(detail: str, error: str | None = None) -> HTTPException:
    fields = {
        "realm": "Airflow",
        "error": error,
        "resource_metadata": is_on() and public_url(RESOURCE_METADATA),
    }
    challenge = ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)
    return HTTPException(401, detail, {"WWW-Authenticate": f"Bearer {challenge}"})


def _is_own_origin(request: Request) -> bool:
    if (origin := request.headers.get("origin")) is None:
        return True
    base = urlsplit(public_url())
    allowed = [
        f"{base.scheme}://{base.netloc}",
        *conf.get(CONFIG_SECTION, "allowed_origins").replace(",", " ").split(),
    ]
    if origin.lower() in (entry.lower().rstrip("/") for entry in allowed):
        return True
    # Host alone would let a rebound DNS name pass, so it counts only where nothing better is known.
    is_host = origin.partition("://")[2] == request.headers.get("host")
    return is_host and (not base.netloc or CONSOLE_HEADER in request.headers)


class _Exchange(Response):
    """
    Hands one request to the SDK.

    Clients of the handshake era get a session id that stands for no state. It only tells apart their
    request ids, which is all that a cancellation names.
    """

    def __init__(self, manager: StreamableHTTPSessionManager, visitor: Visitor) -> None:
        super().__init__()
        self._manager = manager
        self._visitor = visitor
        self._start = b""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit = scope[VISIT] = Visit(self._visitor)

        async def watched_receive() -> Message:
            message = await receive()
            if message["type"] == "http.disconnect":
                visit.has_left = True
            elif len(self._start) < _SMALL_MESSAGE:
                self._start += message.get("body", b"")[:_SMALL_MESSAGE]
            return message

        async def marked_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *await self._act_for_session()]
            await send(message)

        await self._manager.handle_request(scope, watched_receive, marked_send)

    async def _act_for_session(self) -> list[tuple[bytes, bytes]]:
        if self._visitor.request.headers.get("mcp-protocol-version") not in (None, *HANDSHAKE_VERSIONS):
            return []
        with suppress(ValueError, LookupError, TypeError, RecursionError, MCPError):
            message = json.loads(self._start)
            if message["method"] == "initialize":
                return [(b"mcp-session-id", uuid.uuid4().hex.encode())]
            if message["method"] == "notifications/cancelled":
                ticket = ticket_of(self._visitor, message["params"]["requestId"])
                if claim := await asyncio.to_thread(jobs.recent_claim, ticket):
                    await jobs.cancel(self._visitor, claim)
        return []
