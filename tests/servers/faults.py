"""Steps for ``ScriptedServer.script``."""

import time


def _after_running(fault):
    def step(request):
        request.execute()
        fault(request)

    return step


def _cut_stream(request):
    request.start_stream()
    request.wfile.write(b'data: {"jsonrpc": "2.0", "res')


def _cut_body(request):
    request.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 99\r\n\r\n{")
    request.drop()


def drip(request, hung_up):
    request.execute()
    request.start_stream()
    try:
        for _ in range(600):
            request.wfile.write(b": keep-alive\n\n")
            time.sleep(0.05)
    except ConnectionError:
        hung_up.set()


BEFORE_RUNNING = {
    "429": lambda request: request.reply(429),
    "503 with Retry-After": lambda request: request.reply(503, retry_after=0),
}
AFTER_RUNNING = {
    "dropped socket": _after_running(lambda request: request.drop()),
    "cut stream": _after_running(_cut_stream),
    "cut body": _after_running(_cut_body),
    **{
        str(status): _after_running(lambda request, status=status: request.reply(status))
        for status in (500, 503, 504)
    },
}
