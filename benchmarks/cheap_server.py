"""An MCP server that costs next to nothing, so that the client is what is measured: ``... PORT``."""

from __future__ import annotations

import asyncio
import json
import re
import sys
import time
import uuid
from functools import cache
from typing import Any

NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
READ_ONLY = {"readOnlyHint": True}
COMPLETE = {"resultType": "complete"}
CACHING = {"ttlMs": 0, "cacheScope": "private"}
TASK_SECONDS = 8

connections = 0
task_ends: dict[str, float] = {}
grown: set[int] = set()


@cache
def tools(extra: int) -> bytes:
    named = [
        {"name": "echo", "inputSchema": NUMBER, "outputSchema": NUMBER, "annotations": READ_ONLY},
        {"name": "plain_echo", "inputSchema": NUMBER, "annotations": READ_ONLY},
        {"name": "write", "inputSchema": NUMBER, "outputSchema": NUMBER},
        {"name": "page", "inputSchema": {"type": "object"}, "annotations": READ_ONLY},
        {"name": "listing", "inputSchema": NUMBER, "annotations": READ_ONLY},
        *({"name": name, "inputSchema": NUMBER} for name in ("text", "rows", "task", "connections", "grow")),
        *({"name": f"tool_{number}", "inputSchema": NUMBER} for number in range(extra)),
    ]
    return json.dumps({"tools": named} | COMPLETE | CACHING).encode()


@cache
def large(kind: str, size: int) -> bytes:
    if kind == "text":
        return json.dumps(
            {"content": [{"type": "text", "text": "A line of text.\n" * (size // 17)}]} | COMPLETE
        ).encode()
    rows = [{"id": number, "note": "x" * 470} for number in range(size // 500)]
    return json.dumps({"content": [], "structuredContent": {"rows": rows}} | COMPLETE).encode()


@cache
def rows_of_a_page() -> bytes:
    common = {"state": "open", "updated_at": "2026-01-31T08:00:00Z", "is_draft": False, "closed_at": None}
    rows = [
        {"id": f"PAGE-{n}", "number": n, "title": f"The title of row {n}", "score": n / 8} | common
        for n in range(1000)
    ]
    return json.dumps(rows).encode()


def page(n: int, cursor: int = 0) -> bytes:
    value = {"rows": "ROWS", "next": cursor + 1 if cursor + 1 < n else None}
    rows = rows_of_a_page().replace(b"PAGE", b"%d" % cursor)
    return (
        json.dumps({"content": [], "structuredContent": value} | COMPLETE).encode().replace(b'"ROWS"', rows)
    )


def result_of(method: str, params: dict[str, Any], path: str) -> bytes:
    result: dict[str, Any] = {}
    if method == "server/discover":
        result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}} | CACHING
    elif method == "tools/list":
        return tools(int(path.partition("tools=")[2] or 0))
    elif method == "tasks/get":
        status = "completed" if time.time() > task_ends[params["taskId"]] else "working"
        result = {
            "taskId": params["taskId"],
            "status": status,
            "pollIntervalMs": 1000,
            "result": {"content": []},
        }
    elif params["name"] in ("text", "rows"):
        return large(params["name"], params["arguments"]["n"])
    elif params["name"] == "plain_echo":
        result = {"content": [{"type": "text", "text": json.dumps(params["arguments"])}]}
    elif params["name"] == "page":
        return page(**params["arguments"])
    elif params["name"] == "listing":
        rows = [{"id": n, "title": f"Row {n}"} for n in range(50 + (params["arguments"]["n"] in grown))]
        result = {"content": [], "structuredContent": {"rows": rows}}
    elif params["name"] == "grow":
        grown.add(params["arguments"]["n"])
        result = {"content": []}
    elif params["name"] == "task":
        task_ends[task_id := uuid.uuid4().hex] = time.time() + TASK_SECONDS
        result = {"resultType": "task", "taskId": task_id, "status": "working"}
    else:
        value = {"n": connections} if params["name"] == "connections" else params["arguments"]
        result = {"content": [], "structuredContent": value}
    return json.dumps(COMPLETE | result).encode()


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    global connections
    connections += 1
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            message = json.loads(
                await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
            )
            path = head.split()[1].decode()
            result = result_of(message["method"], message.get("params", {}), path)
            parts = [b'{"jsonrpc":"2.0","id":%b,"result":' % json.dumps(message["id"]).encode(), result, b"}"]
            kind = b"application/json"
            if "sse" in path:
                kind, parts = b"text/event-stream", [b"data: ", *parts, b"\n\n"]
            start = b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\ncontent-length: %d\r\n\r\n" % (
                kind,
                sum(map(len, parts)),
            )
            whole = memoryview(b"".join([start, *parts]))
            for offset in range(0, len(whole), 2**20):
                writer.write(whole[offset : offset + 2**20])
                await writer.drain()
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main(port: int) -> None:
    await (await asyncio.start_server(serve, "127.0.0.1", port, backlog=1024)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
