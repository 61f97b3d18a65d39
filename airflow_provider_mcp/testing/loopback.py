"""The least MCP server that the client takes, on the standard library, so that tests need no extra."""

from __future__ import annotations

import json
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal

from airflow_provider_mcp.client.wire import EVENTS_EXTENSION, HANDSHAKE_VERSIONS, Message
from airflow_provider_mcp.hooks.stand_ins import NO_ANSWER, StandIn

# From a request's method and params to the "result" or the "error" of its response.
Answerer = Callable[[str, Message], Message]


class NoAnswer(Exception):
    """The test has given the stand-in no fit answer to a request."""


@contextmanager
def serving(
    conn_id: str,
    name: str,
    answer: Answerer,
    kind: Literal["server", "server_without_schemas"] = "server",
    *,
    has_events: bool = False,
) -> Iterator[None]:
    # Other users of the machine reach the port too.
    path = f"/{secrets.token_hex(16)}"

    def respond(method: str, params: Message) -> Message:
        if method == "initialize":
            about = {
                "capabilities": {"tools": {}, "extensions": {EVENTS_EXTENSION: {}} if has_events else {}},
                "serverInfo": {"name": name},
            }
            return {"result": {"protocolVersion": HANDSHAKE_VERSIONS[0], **about}}
        try:
            return answer(method, params)
        except NoAnswer as gap:
            return {"error": {"code": NO_ANSWER, "message": "No answer", "data": str(gap)}}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            if self.path != path:
                self.send_error(404)
                return
            request, body = json.loads(self.rfile.read(int(self.headers["content-length"]))), b""
            if "id" in request:
                response = respond(request["method"], request.get("params", {}))
                body = json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}).encode()
            self.send_response(200 if body else 202)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            """The task's own log has each call."""

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with StandIn(kind, f"http://127.0.0.1:{server.server_port}{path}").in_place_of(conn_id):
                yield
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    # A batch opens its connections all at once.
    request_queue_size = 1024
