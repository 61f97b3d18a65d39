"""The official SDK's server: on stdio, or over HTTP when given a port."""

import asyncio
import contextlib
import os
import sys
from collections import Counter
from typing import Annotated, Any

import uvicorn
from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field
from starlette.applications import Starlette
from starlette.routing import Mount

READ_ONLY = ToolAnnotations(read_only_hint=True)
events = Counter()


class Weather(BaseModel):
    city: str
    temperature: int
    wind: str | None = None


class Approval(BaseModel):
    approver: str
    copies: int = 2


def ask_approval() -> Elicit[Approval]:
    return Elicit("Who approves this order?", Approval)


def build():
    server = MCPServer("sdk-peer", version="1.2", log_level="WARNING")

    @server.tool(annotations=READ_ONLY)
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool(annotations=READ_ONLY)
    def get_weather(city: str) -> Weather:
        return Weather(city=city, temperature=72)

    @server.tool(annotations=READ_ONLY, structured_output=False)
    def say(text: str) -> str:
        return text

    @server.tool()
    def refuse() -> str:
        raise ToolError("no such table: orders")

    @server.tool(annotations=READ_ONLY)
    async def count_to(limit: int, ctx: Context) -> int:
        await ctx.info("counting now")
        for step in range(1, limit + 1):
            await ctx.report_progress(step, limit, f"step {step}")
        return limit

    @server.tool()
    async def sleep(seconds: float, name: str) -> str:
        events[f"{name} started"] += 1
        try:
            await asyncio.sleep(seconds)
        except asyncio.CancelledError:
            events[f"{name} cancelled"] += 1
            raise
        return name

    @server.tool(annotations=READ_ONLY)
    def count_of(event: str) -> int:
        return events[event]

    @server.tool(annotations=READ_ONLY)
    def in_region(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return region

    @server.tool(annotations=READ_ONLY)
    def process() -> dict[str, Any]:
        print("a line on stderr", file=sys.stderr, flush=True)
        return {"pid": os.getpid(), "group": os.getpgrp(), "env": dict(os.environ), "cwd": os.getcwd()}

    @server.tool(annotations=READ_ONLY, structured_output=False)
    def picture() -> list:
        return ["a dot", Image(data=b"\x89PNG dot", format="png")]

    @server.tool()
    def order(item: str, approval: Annotated[Approval, Resolve(ask_approval)]) -> dict[str, Any]:
        events[f"{item} ordered"] += 1
        return {"item": item, **approval.model_dump()}

    @server.resource("data://people.csv", mime_type="text/csv")
    def people() -> str:
        return "name;age\r\nAda;36\r\n"

    @server.prompt()
    def greet(name: str) -> str:
        return f"Say hello to {name}."

    return server


def http_app():
    streaming, plain = build(), build()
    mounts = [
        Mount("/json", plain.streamable_http_app(json_response=True)),
        Mount("/old", build().sse_app()),
        Mount("/", streaming.streamable_http_app()),
    ]

    @contextlib.asynccontextmanager
    async def lifespan(app):
        async with streaming.session_manager.run(), plain.session_manager.run():
            yield

    return Starlette(routes=mounts, lifespan=lifespan)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        uvicorn.run(http_app(), host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
    else:
        build().run("stdio")
