"""FastMCP's Events extension. Takes a port, and the pace to ask for in seconds."""

import sys
from collections import Counter

import uvicorn
from fastmcp import FastMCP
from fastmcp_events import EventsExtension
from pydantic import BaseModel
from starlette.responses import JSONResponse

mcp = FastMCP("shop")
events = EventsExtension(poll_interval_ms=1000 * int(sys.argv[2]))
mcp.add_extension(events)
requests, open_streams = Counter(), set()


@events.event("order.placed")
class OrderPlaced(BaseModel):
    """An order was placed."""

    number: int
    region: str

    def for_subscription(self, region: str | None = None):
        return self if region in (None, self.region) else None


@mcp.tool(annotations={"readOnlyHint": True})
def list_orders() -> dict:
    return {"orders": [{"number": 0}]}


@mcp.custom_route("/emit", methods=["POST"])
async def emit(request):
    for order in await request.json():
        await events.emit(OrderPlaced(**order))
    return JSONResponse({})


@mcp.custom_route("/traffic", methods=["GET"])
async def traffic(request):
    return JSONResponse({"requests": requests, "streams": len(open_streams)})


app = mcp.http_app()


async def counting(scope, receive, send):
    if method := dict(scope.get("headers", ())).get(b"mcp-method", b"").decode():
        requests[method] += 1
    if method == "events/stream":
        open_streams.add(id(scope))
    try:
        await app(scope, receive, send)
    finally:
        open_streams.discard(id(scope))


uvicorn.run(counting, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
