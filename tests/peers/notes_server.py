"""The official SDK's server, with a resource that tells its subscribers of a change: ``... PORT``."""

import sys

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("notes", log_level="WARNING")
notes = ["first"]


@server.resource("note://latest")
def latest() -> str:
    return notes[-1]


@server.tool()
async def write(text: str, ctx: Context) -> None:
    notes.append(text)
    await ctx.notify_resource_updated("note://latest")


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
