"""The Events extension on a scripted server."""

import queue
import time

from tests.servers.scripted import RpcFailure

NAME = "order.placed"
SCHEMA = {"type": "object", "properties": {"least": {"type": "integer"}}, "additionalProperties": False}


class Orders:
    """It keeps the last ``kept`` events, gives three to a poll, and with ``kept=0`` has no cursors."""

    def __init__(self, server, delivery=("poll",), kept=1000):
        self.emitted, self.kept, self.streams, self.refuses_cursor = [], kept, [], None
        server.stateless, server.gate = True, self._stream
        server.capabilities = {"tools": {}, "extensions": {"io.modelcontextprotocol/events": {}}}
        listed = {"name": NAME, "delivery": list(delivery), "inputSchema": SCHEMA}
        server.methods = {"events/list": lambda _: {"events": [listed]}, "events/poll": self._poll}

    def emit(self, *ids):
        for name in ids:
            self.emitted.append({"eventId": name, "name": NAME, "timestamp": str(time.time()), "data": {}})
            for stream in self.streams:
                stream.put(self.emitted[-1] | {"cursor": self._cursor(len(self.emitted))})

    def _cursor(self, position):
        return str(position) if self.kept else None

    def _poll(self, request):
        assert request.headers["mcp-name"] == NAME
        cursor, end = request.params["cursor"], len(self.emitted)
        if cursor is not None and cursor == self.refuses_cursor:
            raise RpcFailure(-32602, "The cursor has expired")
        asked = end if cursor is None else int(cursor)
        start = max(asked, end - self.kept)
        stop = min(start + 3, end)
        more = {"truncated": start > asked, "hasMore": stop < end, "nextPollMs": 3_600_000}
        return {"events": self.emitted[start:stop], "cursor": self._cursor(stop), **more}

    def _stream(self, request):
        if request.method != "events/stream":
            return False

        def tell(kind, params):
            meta = {"io.modelcontextprotocol/subscriptionId": request.message["id"]}
            request.event(
                {
                    "jsonrpc": "2.0",
                    "method": f"notifications/events/{kind}",
                    "params": params | {"_meta": meta},
                }
            )

        self.streams.append(waiting := queue.Queue())
        request.start_stream()
        cursor = request.params["cursor"] or self._cursor(len(self.emitted))
        tell("active", {"cursor": cursor})
        for position, event in list(enumerate(self.emitted, 1))[int(cursor) :] if cursor else ():
            tell("event", event | {"cursor": str(position)})
        try:
            while True:
                tell("event", waiting.get(timeout=60))
        except queue.Empty:
            return True
