"""An HTTP server behind a bad proxy, which fails as planned."""

import contextlib
import os
import signal
import socket
import struct
import weakref

from tests.faults.stdio_server import execute
from tests.servers.scripted import ScriptedServer

PAGE = "<html><title>Not Found</title></html>"


def _reset(request):
    request.close_connection = True
    request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    request.rfile.close()
    request.connection.close()


def _crash(request):
    request.server.sessions.clear()
    for connection in list(request.server.connections):
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def _cut_stream(request):
    request.start_stream()
    request.wfile.write(b'data: {"jsonrpc": "2.0", "res')


def _cut_body(request):
    request.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 99\r\n\r\n{")
    request.drop()


def _interrupt(request):
    os.kill(os.getpid(), signal.SIGUSR1)
    request.hang()


def _lose_session(request):
    request.server.sessions.discard(request.headers["mcp-session-id"])
    request.fail(-32600, "Session not found", status=404)


def _status(status, *body, **headers):
    return lambda request: request.reply(status, *body, **headers)


PROOFS = {
    "429": _status(429),
    "429 for an hour": _status(429, retry_after=3600),
    "503 with Retry-After": _status(503, retry_after=0),
    "401": _status(401),
    "307": _status(307, location="/mcp/"),
    "308": _status(308, location="/mcp/"),
    "lost session": _lose_session,
}
BEFORE_RUNNING = PROOFS | {"reset before": _reset, "crash before": _crash}
AFTER_RUNNING = {
    "reset": _reset,
    "crash": _crash,
    "cut stream": _cut_stream,
    "cut body": _cut_body,
    "interrupt": _interrupt,
    "404 page": _status(404, PAGE, "text/html"),
    "login page": _status(200, "<html><title>Sign in</title></html>", "text/html"),
    "302": _status(302, location="/login"),
    **{
        str(code): _status(code) for code in (400, 403, 404, 405, 407, 408, 409, 413, 425, 500, 502, 503, 504)
    },
}


class FaultyServer(ScriptedServer):
    """``plans[try][n]`` lists what happens to the requests for write ``n``. A header names the try."""

    def __init__(self, era, log):
        super().__init__()
        self.stateless, self.log, self.plans = era == "2026-07-28", log, {}
        self.connections = weakref.WeakSet()

    def take(self, request):
        self.connections.add(request.connection)
        if request.method != "tools/call":
            return self.serve(request)
        if not self.stateless and request.headers["mcp-session-id"] not in self.sessions:
            return _lose_session(request)
        try_id, n = int(request.headers["x-try"]), request.params["arguments"]["n"]
        fault = (self.plans[try_id].get(n) or [None]).pop(0)
        if fault in BEFORE_RUNNING:
            return BEFORE_RUNNING[fault](request)
        result = execute(self.log, try_id, n, fault)
        return AFTER_RUNNING[fault](request) if fault in AFTER_RUNNING else request.answer(result)
