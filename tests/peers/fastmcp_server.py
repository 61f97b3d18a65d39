"""FastMCP's Tasks extension. It runs in an environment of its own."""

import asyncio
import sys
from collections import Counter
from datetime import timedelta

import mcp_types as types
from fastmcp import Context, FastMCP
from fastmcp.utilities.tasks import TaskConfig
from fastmcp_tasks import TasksExtension

server = FastMCP("tasks-peer")
server.add_extension(TasksExtension())
AS_TASK = TaskConfig(mode="required", poll_interval=timedelta(seconds=0.3))
events = Counter()


@server.tool(task=AS_TASK)
async def work(name: str, extra: dict | None = None) -> str:
    """Runs until it is released."""
    events[f"{name} started"] += 1
    try:
        while not events[f"{name} released"]:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    except asyncio.CancelledError:
        events[f"{name} cancelled"] += 1
        raise
    return f"{name} {sorted(extra or ())}"


@server.tool(task=AS_TASK)
async def approve(ctx: Context) -> str | types.InputRequiredResult:
    if ctx.input_responses:
        return f"approved by {ctx.input_responses['who'].content['name']}"
    schema = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    question = types.ElicitRequestFormParams(message="Who approves?", requested_schema=schema)
    return types.InputRequiredResult(input_requests={"who": types.ElicitRequest(params=question)})


@server.tool
def count(event: str, add: int = 0) -> int:
    events[event] += add
    return events[event]


server.run("http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False)
