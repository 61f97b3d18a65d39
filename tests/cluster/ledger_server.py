"""The official SDK's server, which notes each write in a file that outlives it: ``... PORT FILE``."""

import asyncio
import json
import sys
import time

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("ledger")
job_ends = {}


def note(**entry):
    with open(sys.argv[2], "a") as ledger:
        ledger.write(json.dumps(entry) + "\n")


@server.tool()
async def write(n: int) -> int:
    note(n=n, tool="write")
    await asyncio.sleep(1.5)
    return n


@server.tool()
def start_job(n: int) -> dict[str, int]:
    note(n=n, tool="start_job")
    job_ends[n] = time.time() + 8
    return {"job": n}


@server.tool()
def job_status(job: int) -> dict[str, int | str]:
    if job not in job_ends:
        raise ToolError("No such job.")
    return {"state": "done" if time.time() > job_ends[job] else "running", "n": job}


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
