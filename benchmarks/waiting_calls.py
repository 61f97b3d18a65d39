"""1,000 deferred Tasks in one event loop, as a triggerer runs them."""

from __future__ import annotations

import asyncio
import time

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.client.session import Request
from airflow_provider_mcp.triggers.base import write_payload
from airflow_provider_mcp.triggers.job import MCPJobTrigger
from benchmarks.cheap_server import TASK_SECONDS
from benchmarks.clients import connect
from benchmarks.measuring import cheap_server, judge


async def wait(conn_id: str, task_id: str) -> None:
    handle = Handle(kind="task", id=task_id).to_json()
    payload = write_payload(
        conn_id=conn_id, call_timeout=300, validate_output=True, deadline=None, handle=handle
    )
    async for _ in MCPJobTrigger(payload).run():
        pass


async def wait_for_all(conn_id: str, task_ids: list[str]) -> None:
    async with asyncio.TaskGroup() as triggers:
        for task_id in task_ids:
            triggers.create_task(wait(conn_id, task_id))
            await asyncio.sleep(0)  # As the triggerer does between two new triggers.


async def main(conn_id: str) -> None:
    async with MCPHook(conn_id).async_session() as session:
        start = Request("tools/call", {"name": "task", "arguments": {"n": 1}})
        task_ids = [(await session._caller.client.session.request(start))["taskId"] for _ in range(1000)]
        before = (await session.call_tool("connections", {"n": 0})).value["n"]
    started, longest = time.perf_counter(), 0.0
    waiting = asyncio.create_task(wait_for_all(conn_id, task_ids))
    while not waiting.done():
        tick = time.perf_counter()
        await asyncio.sleep(0.005)
        longest = max(longest, time.perf_counter() - tick - 0.005)
    await waiting
    assert time.perf_counter() - started > TASK_SECONDS - 1, "The triggers did not wait for their Tasks."
    async with MCPHook(conn_id).async_session() as session:
        opened = (await session.call_tool("connections", {"n": 0})).value["n"] - before - 1
    judge("longest block of the loop, ms", longest * 1000, at_most=200)
    judge("connections opened", opened, at_most=16)


with cheap_server() as url:
    asyncio.run(main(connect(url)))
