"""A handshake-era stdio server with the quirks that its arguments name."""

import json
import os
import signal
import subprocess
import sys
import time

QUIRKS = set(sys.argv[1:])


def note(line):
    with open(os.environ["NOTES"], "a") as notes:
        print(line, file=notes)


def send(request, **body):
    request_id = str(request["id"]) if "string-ids" in QUIRKS else request["id"]
    line = json.dumps({"jsonrpc": "2.0", "id": request_id, **body})
    print(os.environ.get("LINE", "ANSWER").replace("ANSWER", line), flush=True)


def call(request):
    note("called")
    if "dies-in-call" in QUIRKS:
        sys.exit("out of memory")
    for _ in range(10_000 * ("chatty" in QUIRKS)):
        print("chatter", file=sys.stderr)
        print("chatter")
        print(
            json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": "chatter"}})
        )
    if "quotes" in QUIRKS:
        print("Received", json.dumps(request))
        print("Upstream said", json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {}}), flush=True)
    if "false-starts" in QUIRKS:
        print('{"jsonrpc" ' * 500_000)
        print('{"a": 1} ' * 200_000, end="")
    if "floods" in QUIRKS:
        sys.stdout.write("x" * 300_000)
        sys.stdout.flush()
    elif "hangs" not in QUIRKS:
        send(request, result={"content": [{"type": "text", "text": "done"}]})
    if "exits-after-call" in QUIRKS:
        sys.exit()


note(f"pid {os.getpid()}")
if "dies-at-start" in QUIRKS:
    print(f"Error: the key {os.environ.get('API_KEY')} is not valid", file=sys.stderr)
    sys.exit(3)
if "stubborn" in QUIRKS:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    note(f"pid {subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(120)']).pid}")

for line in sys.stdin:
    request = json.loads(line)
    method = request.get("method")
    note(method)
    if "noisy" in QUIRKS:
        print('Server ready!\n\n{"level": "info"}\n[1, 2]', flush=True)
    if method == "initialize":
        send(
            request,
            result={"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "odd"}},
        )
    elif method == "tools/list":
        send(request, result={"tools": [{"name": "work", "inputSchema": {"type": "object"}}]})
    elif method == "tools/call":
        call(request)
    elif method == "server/discover" and "exits-on-probe" in QUIRKS:
        sys.exit("expected initialize")
    elif "id" in request and "silent-on-probe" not in QUIRKS:
        send(request, error={"code": -32601, "message": "Method not found"})

if "stubborn" in QUIRKS:
    time.sleep(120)
