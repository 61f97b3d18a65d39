"""32 calls at once on one session."""

from __future__ import annotations

import asyncio
from functools import partial

from airflow_provider_mcp import MCPBatchOperator
from benchmarks.clients import CLIENTS, connect
from benchmarks.measuring import cheap_server, interleaved, judge, seconds, show

CALLS, AT_ONCE = 3000, 32
# An output schema slows the SDK, and most real tools have none.
TOOLS = {"plain_echo": "without an output schema", "echo": "with one"}


async def many_calls(client: str, url: str, tool: str) -> None:
    numbers = iter(range(CALLS))

    async def work() -> None:
        for n in numbers:
            await call(tool, n)

    async with CLIENTS[client](url) as call:
        await asyncio.gather(*(work() for _ in range(AT_ONCE)))


def batch(url: str, calls: int = CALLS, tool: str = "echo") -> None:
    """The operator's own work, with nothing stored."""
    items = [{"n": n} for n in range(calls)]
    task = MCPBatchOperator(
        task_id="batch", mcp_conn_id=connect(url), tool=tool, arguments=items, concurrency=AT_ONCE
    )
    assert MCPBatchOperator.execute.__wrapped__(task, {}) == items


def measure(url: str, tool: str) -> None:
    work = {name: lambda name=name: asyncio.run(many_calls(name, url, tool)) for name in CLIENTS}
    work["batch operator"] = partial(batch, url, tool=tool)
    rates = interleaved({name: lambda run=run: CALLS / seconds(run) for name, run in work.items()}, 5)
    show(f"calls of a tool {TOOLS[tool]}", rates, "/s")
    judge("async_session / SDK", rates["ours"] / rates["SDK"], at_least=2.2)
    judge("batch operator / SDK", rates["batch operator"] / rates["SDK"], at_least=2)


if __name__ == "__main__":
    with cheap_server() as url:
        for tool in TOOLS:
            measure(url, tool)
