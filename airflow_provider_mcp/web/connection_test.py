"""
Lets the Test button reach a connection of ours that has no port, before Airflow 3.4.

Airflow's UI sends a missing port as 0, and its API then refuses to test a port that differs from the stored
one. Without the field, the API uses the stored port, as it does for any client that leaves it out.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from airflow_provider_mcp.provider_info import CONN_TYPE

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

_MAX_BYTES = 1 << 20


class MissingPortMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not scope["path"].endswith("/api/v2/connections/test"):
            await self._app(scope, receive, send)
            return
        message: Message = {"more_body": True}
        body = b""
        while message.get("more_body") and len(body) < _MAX_BYTES:
            message = await receive()
            body += message.get("body", b"")
        unread: list[Message] = [
            {**message, "body": body if message.get("more_body") else _without_port(body)}
        ]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, receive_again, send)


def _without_port(body: bytes) -> bytes:
    try:
        fields = json.loads(body)
        if fields["conn_type"] == CONN_TYPE and fields.pop("port") == 0:
            return json.dumps(fields).encode()
    except (ValueError, LookupError, TypeError, RecursionError):
        pass  # Airflow says what is wrong with it.
    return body
