"""An MCP server on a real socket that records what it gets and fails as it is told."""

import contextlib
import json
import socket
import threading
import uuid
from collections import Counter, defaultdict, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANY = {"type": "object", "additionalProperties": True}


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def structured(value):
    return {"content": [], "structuredContent": value}


class RpcFailure(Exception):
    pass


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        is_json = "json" in self.headers.get("content-type", "")
        self.message = json.loads(self.body) if self.body and is_json else {}
        self.params = self.message.get("params", {})
        self.method = self.message.get("method", self.command)
        with contextlib.suppress(ConnectionError):
            self.server.take(self)

    do_GET = do_DELETE = do_CONNECT = do_POST

    def log_message(self, *args):
        pass

    def reply(self, status, body=b"", content_type="application/json", **headers):
        body = (
            body
            if isinstance(body, bytes)
            else (body if isinstance(body, str) else json.dumps(body)).encode()
        )
        self.send_response(status)
        for name, value in {"content_type": content_type, "content_length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def response(self, result):
        return {"jsonrpc": "2.0", "id": self.message["id"], "result": result}

    def answer(self, result, **headers):
        self.reply(200, self.response(result), **headers)

    def fail(self, code, message, status=200, **error):
        error |= {"code": code, "message": message}
        self.reply(status, {"jsonrpc": "2.0", "id": self.message.get("id"), "error": error})

    def start_stream(self):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("connection", "close")
        self.end_headers()

    def event(self, message=None, **fields):
        lines = fields | {"data": "" if message is None else json.dumps(message, ensure_ascii=False)}
        self.wfile.write("".join(f"{name}: {value}\n" for name, value in lines.items()).encode() + b"\n")

    def drop(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def hang(self):
        """Say nothing until the client hangs up."""
        self.close_connection = True
        self.connection.recv(1)

    def execute(self):
        """Run the tool, as the server does before a fault loses its answer."""
        return self.server.execute(self)


class ScriptedServer(ThreadingHTTPServer):
    """Speaks the handshake era unless ``stateless`` is set. ``write`` has no hints; ``read`` is read-only."""

    request_queue_size = 256

    def __init__(self, port=0, tls=None):
        super().__init__(("127.0.0.1", port), Request)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.stateless = False
        self.capabilities = {"tools": {}}
        self.gate = lambda request: False
        self.tools, self.handlers, self.methods = {}, {}, {}
        self.requests, self.sessions = [], set()
        self.executions = Counter()
        self.calls = []
        self._scripts = defaultdict(deque)
        self._lock = threading.Lock()
        self.add_tool("write")
        self.add_tool("read", annotations={"readOnlyHint": True})

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()

    def add_tool(self, name, handler=structured, schema=ANY, **definition):
        """By default a tool returns its arguments."""
        self.tools[name] = {"name": name, "inputSchema": schema, **definition}
        self.handlers[name] = handler

    def script(self, method, *steps):
        """Let each step in turn handle one request for ``method``."""
        self._scripts[method].extend(steps)

    def seen(self, method):
        return [request for request in self.requests if request.method == method]

    def execute(self, request):
        name, arguments = request.params["name"], request.params.get("arguments")
        with self._lock:
            self.executions[name] += 1
            self.calls.append((name, arguments))
        return self.handlers[name](arguments)

    def take(self, request):
        # The handler serves a whole connection, so each request is copied.
        self.requests.append(type("Seen", (), dict(vars(request))))
        if self.gate(request):
            return
        with self._lock:
            step = self._scripts[request.method].popleft() if self._scripts[request.method] else self.serve
        step(request)

    def serve(self, request):
        method, session = request.method, request.headers.get("mcp-session-id")
        info = {"name": "scripted", "version": "1"}
        if method == "server/discover" and self.stateless:
            meta = {"io.modelcontextprotocol/serverInfo": info}
            request.answer(
                {"supportedVersions": ["2026-07-28"], "capabilities": self.capabilities, "_meta": meta}
            )
        elif method == "initialize" and not self.stateless:
            self.sessions.add(session := uuid.uuid4().hex)
            version = request.params["protocolVersion"]
            hello = {"protocolVersion": version, "capabilities": self.capabilities, "serverInfo": info}
            request.answer(hello, mcp_session_id=session)
        elif not self.stateless and session not in self.sessions:
            request.fail(-32000, "No session", status=404 if session else 400)
        elif method == "DELETE":
            self.sessions.discard(session)
            request.reply(200)
        elif method == "GET":
            request.reply(405)
        elif "id" not in request.message or "method" not in request.message:
            request.reply(202)
        else:
            self._dispatch(request)

    def _dispatch(self, request):
        known = {"tools/list": lambda _: {"tools": list(self.tools.values())}, "tools/call": self.execute}
        handler = (known | self.methods).get(request.method)
        try:
            if handler is None:
                raise RpcFailure(-32601, "Method not found")
            request.answer(handler(request))
        except RpcFailure as failure:
            request.fail(*failure.args)
