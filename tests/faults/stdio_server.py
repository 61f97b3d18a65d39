"""A stdio server that fails as planned: ``... ERA LOG TRY PLAN``. It imports little, to start quickly."""

import json
import os
import signal
import sys

TOOL = {"name": "write", "inputSchema": {"type": "object"}}


def execute(log, try_id, n, fault):
    """Run the tool, which leaves a line in the log, and return its result."""
    receipt = f"receipt {os.urandom(6).hex()}"
    with open(log, "a") as lines:
        lines.write(json.dumps([try_id, n, fault, receipt]) + "\n")
    return {"content": [{"type": "text", "text": receipt}], "isError": fault == "tool error"}


def serve(era, log, try_id, plan):
    parent = os.getppid()
    greetings = {
        "2026-07-28": {"server/discover": {"supportedVersions": [era], "capabilities": {"tools": {}}}},
        "2025-11-25": {"initialize": {"protocolVersion": era, "capabilities": {"tools": {}}}},
    }
    results = greetings[era] | {"tools/list": {"tools": [TOOL]}}
    for request in map(json.loads, sys.stdin):
        fault, result = None, results.get(request["method"])
        if request["method"] == "tools/call":
            n = request["params"]["arguments"]["n"]
            fault = next(iter(plan.get(str(n), ())), None)
            result = fault != "crash before" and execute(log, int(try_id), n, fault)
        body = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        line = json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **body}) + "\n"
        if fault == "cut line":
            os.write(1, line[:-20].encode())
        if fault in ("crash before", "crash", "cut line"):
            os.kill(os.getpid(), signal.SIGKILL)
        elif fault == "interrupt":
            os.kill(parent, signal.SIGUSR1)
        elif "id" in request:
            os.write(1, line.encode())


if __name__ == "__main__":
    serve(*sys.argv[1:4], json.loads(sys.argv[4]))
