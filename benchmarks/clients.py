"""
The three contestants behind one interface. Each imports its library only when it is opened.

``python -m benchmarks.clients CLIENT URL TOOL N`` makes one call in a new process, and prints its costs.
"""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

Call = Callable[[str, int], Awaitable[Any]]


def connect(url: str) -> str:
    os.environ["AIRFLOW_CONN_BENCH"] = json.dumps({"conn_type": "mcp_server", "host": url})
    return "bench"


@asynccontextmanager
async def ours(url: str) -> AsyncIterator[Call]:
    from airflow_provider_mcp import MCPHook

    async with MCPHook(connect(url)).async_session() as session:
        yield lambda tool, n: session.call_tool(tool, {"n": n})


@asynccontextmanager
async def sdk(url: str) -> AsyncIterator[Call]:
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with Client(streamable_http_client(url, max_sse_event_size=None)) as client:
        await client.list_tools()
        yield lambda tool, n: client.call_tool(tool, {"n": n})


@asynccontextmanager
async def bare(url: str) -> AsyncIterator[Call]:
    """No negotiation, no listing and no check, with a connection of its own for each call in flight."""
    import ssl

    import httpx

    idle: list[httpx.AsyncHTTPTransport] = []
    unused = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    async def call(tool: str, n: int) -> Any:
        lane = idle.pop() if idle else httpx.AsyncHTTPTransport(verify=unused)
        message = {"id": 1, "method": "tools/call", "params": {"name": tool, "arguments": {"n": n}}}
        body = await (await lane.handle_async_request(httpx.Request("POST", url, json=message))).aread()
        idle.append(lane)
        return json.loads(body.removeprefix(b"data: "))

    yield call
    for lane in idle:
        await lane.aclose()


CLIENTS = {"ours": ours, "SDK": sdk, "bare httpx": bare}


def in_new_process(client: str, url: str, tool: str, n: int) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.clients", client, url, tool, str(n)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def megabytes(field: str) -> float:
    status = dict(
        line.split(":")
        for line in Path("/proc/self/status").read_text().splitlines()
        if line.startswith("Vm")
    )
    return int(status[field].split()[0]) * 1024 / 1e6


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


async def one_call(client: str, url: str, tool: str, n: int) -> dict[str, float]:
    started = time.process_time()
    async with CLIENTS[client](url) as call:
        if tool != "echo":
            await call("echo", 0)
        reset_peak()
        before, called = megabytes("VmRSS"), time.perf_counter()
        await call(tool, n)
        costs = {"seconds": time.perf_counter() - called, "megabytes": megabytes("VmHWM") - before}
    return costs | {"cpu": time.process_time() - started}


def load_what_a_worker_has() -> None:
    """A task's process has come this far, a DAG with a Param included, before any MCP code runs."""
    import airflow.sdk.execution_time.supervisor
    import airflow.sdk.execution_time.task_runner  # noqa: F401
    from airflow.sdk import DAG, BaseHook, Param

    DAG("dag", params={"n": Param(1, type="integer")}).params.validate()
    BaseHook.get_connection(connect("http://127.0.0.1"))


if __name__ == "__main__":
    load_what_a_worker_has()
    print(json.dumps(asyncio.run(one_call(*sys.argv[1:4], int(sys.argv[4])))))
