"""Faults on real sockets, with the executions counted at the server."""

import asyncio
import gzip
import logging
import signal
import threading
import time
import tracemalloc
from email.utils import formatdate

import pytest

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.client.transports.streamable_http import StreamableHttpTransport
from airflow_provider_mcp.compat.version import AirflowFailException
from airflow_provider_mcp.exceptions import (
    MCPAuthError,
    MCPConfigError,
    MCPConnectionError,
    MCPOutcomeUnknownError,
    MCPProtocolError,
)
from demo.processes import free_port, wait_for
from tests.servers.faults import AFTER_RUNNING, BEFORE_RUNNING, drip
from tests.servers.scripted import ScriptedServer

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture(params=["handshake", "stateless"])
def either_era(request, server):
    server.stateless = request.param == "stateless"


@pytest.mark.parametrize("fault", BEFORE_RUNNING)
def test_write_that_was_turned_away_is_sent_again(conn, server, either_era, fault):
    server.script("tools/call", *[BEFORE_RUNNING[fault]] * 2)
    assert MCPHook(conn).call_tool("write", {"a": 1}).value == {"a": 1}
    assert (len(server.seen("tools/call")), server.executions["write"]) == (3, 1)


@pytest.mark.parametrize("fault", AFTER_RUNNING)
def test_write_that_may_have_run_is_not_sent_again(conn, server, either_era, fault):
    server.script("tools/call", AFTER_RUNNING[fault])
    with pytest.raises(MCPOutcomeUnknownError, match="set idempotent=True") as caught:
        MCPHook(conn).call_tool("write")
    assert isinstance(caught.value, AirflowFailException)
    assert server.executions["write"] == 1


@pytest.mark.parametrize(
    ("hints", "idempotent", "executions"),
    [
        ({"readOnlyHint": True}, None, 2),
        ({"idempotentHint": True}, None, 2),
        ({}, True, 2),
        ({"readOnlyHint": True}, False, 1),
        ({"readOnlyHint": "false"}, None, 1),
    ],
)
def test_hints_and_the_option_decide_on_a_repeat(conn, server, hints, idempotent, executions):
    server.add_tool("tool", annotations=hints)
    server.script("tools/call", AFTER_RUNNING["dropped socket"])
    try:
        MCPHook(conn).call_tool("tool", idempotent=idempotent)
    except MCPOutcomeUnknownError:
        assert executions == 1
    assert server.executions["tool"] == executions


@pytest.mark.parametrize("method", ["initialize", "tools/list"])
@pytest.mark.parametrize("fault", [lambda r: r.drop(), lambda r: r.reply(502)], ids=["dropped", "502"])
def test_fault_while_connecting_or_listing_is_retried(conn, server, method, fault):
    server.script(method, fault)
    MCPHook(conn).call_tool("write")
    assert (len(server.seen(method)), server.executions["write"]) == (2, 1)


def test_refused_connection_is_retried_until_the_server_is_up(connect, monkeypatch, request):
    port, started = free_port(), []

    def start_server(level, *_):
        if level == logging.WARNING:
            started.append(ScriptedServer(port).__enter__())
            request.addfinalizer(started[0].__exit__)

    monkeypatch.setattr("airflow_provider_mcp.client.session.log.log", start_server)
    MCPHook(connect(f"http://127.0.0.1:{port}/mcp")).call_tool("write")
    assert started[0].executions["write"] == 1


def test_server_that_stays_down_leaves_the_retry_to_airflow(connect):
    with pytest.raises(MCPConnectionError, match="connection refused") as caught:
        MCPHook(connect(f"http://127.0.0.1:{free_port()}/mcp")).call_tool("write")
    assert not isinstance(caught.value, AirflowFailException)


def test_expired_session_is_replaced(conn, server):
    with MCPHook(conn).session() as session:
        session.list_tools()
        server.sessions.clear()
        session.call_tool("write")
    assert (len(server.seen("initialize")), server.executions["write"]) == (2, 1)


def test_retry_after_is_honoured(conn, server, caplog):
    server.script("tools/call", lambda request: request.reply(429, retry_after=1))
    MCPHook(conn).call_tool("write")
    assert "next in 1.0 s" in caplog.text


@pytest.mark.parametrize(
    "wait", [3600, formatdate(time.time() + 86400, usegmt=True)], ids=["seconds", "date"]
)
def test_retry_after_past_the_deadline_fails_at_once(conn, server, wait):
    server.script("tools/call", lambda request: request.reply(503, retry_after=wait))
    with pytest.raises(MCPConnectionError, match="past call_timeout"):
        MCPHook(conn).call_tool("write")


def test_keep_alives_do_not_stretch_the_timeout_and_the_call_is_cancelled(conn, server, either_era):
    hung_up = threading.Event()
    server.script("tools/call", lambda request: drip(request, hung_up))
    with pytest.raises(MCPOutcomeUnknownError, match=r"within call_timeout \(1 s\)"):
        MCPHook(conn, call_timeout=1).call_tool("write")
    assert hung_up.wait(30)
    cancelled = [request.params["requestId"] for request in server.seen("notifications/cancelled")]
    assert cancelled == ([] if server.stateless else [server.seen("tools/call")[0].message["id"]])


@pytest.mark.parametrize(
    ("path", "era"), [("/mcp", "2026-07-28"), ("/mcp", "2025-11-25"), ("/old/sse", None)]
)
def test_sdk_server_stops_the_tool_after_a_timeout(connect, sdk_url, path, era):
    hook, name = MCPHook(connect(sdk_url + path, protocol_version=era), call_timeout=1.5), f"{path} {era}"
    with pytest.raises(MCPOutcomeUnknownError):
        hook.call_tool("sleep", {"seconds": 60, "name": name})
    wait_for(lambda: hook.call_tool("count_of", {"event": f"{name} cancelled"}).value == 1, "the cancel", 20)


def test_cut_stream_is_resumed_from_its_last_event(conn, server):
    answers = []

    def cut(request):
        answers.append(request.response(request.execute()))
        request.start_stream()
        request.event(id="7", retry=10)

    def resume(request):
        if request.headers["last-event-id"] == "7":
            request.start_stream()
            request.event(answers[0])
        return request.headers["last-event-id"] == "7"

    server.script("tools/call", cut)
    server.gate = resume
    assert MCPHook(conn).call_tool("write", {"a": 1}).value == {"a": 1}
    assert server.executions["write"] == 1


def endless(request):
    request.start_stream()
    request.wfile.write(b"data: ")
    for _ in range(2000):
        request.wfile.write(b"x" * 100_000)


BOMB = gzip.compress(b" " * 100_000_000, 1)


@pytest.mark.parametrize(
    "flood",
    [
        endless,
        lambda r: r.reply(200, b" " * 2_000_000),
        lambda r: r.reply(200, BOMB, content_encoding="gzip"),
    ],
    ids=["stream", "declared", "gzip"],
)
def test_oversized_answer_is_refused_in_bounded_memory(connect, server, flood):
    server.script("tools/call", flood)
    with MCPHook(connect(server.url, max_response_bytes=1_000_000)).session() as session:
        session.list_tools()
        tracemalloc.start()
        try:
            with pytest.raises(MCPProtocolError, match="larger than 1,000,000 bytes"):
                session.call_tool("read")
            assert tracemalloc.get_traced_memory()[1] < 15_000_000
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize("depth", [300, 100_000])
def test_deep_nesting_is_refused(conn, server, depth):
    server.script("tools/call", lambda request: request.reply(200, "[" * depth + "]" * depth))
    with pytest.raises(MCPProtocolError, match="nested more than 256 levels"):
        MCPHook(conn).call_tool("read")


@pytest.mark.parametrize("status", [307, 308])
def test_redirect_on_the_same_origin_is_followed(connect, server, status):
    server.gate = lambda request: request.path == "/old" and not request.reply(status, location="/mcp")
    MCPHook(connect(f"{server.origin}/old")).call_tool("write")
    assert server.executions["write"] == 1


def test_other_redirects_are_named_and_get_no_token(connect, server):
    with ScriptedServer() as other:
        for status, target in ((307, other.url), (302, f"{server.origin}/new")):
            server.gate = lambda r, status=status, target=target: (
                not r.reply(status, location=f"{target}?k=hidden")
            )
            with pytest.raises(MCPConfigError, match=target) as caught:
                MCPHook(connect(server.url, password="token-1234")).list_tools()
            assert "hidden" not in str(caught.value)
        assert other.requests == []


@pytest.mark.parametrize(
    ("status", "page", "kind", "cause"),
    [
        (200, "<title>Acme SSO</title><input type=password>", MCPAuthError, r"login page \('Acme SSO'\)"),
        (502, "<html><h1>Bad Gateway</h1>", MCPConnectionError, "HTTP 502.*from a proxy or gateway"),
        (404, "<html><h1>Not Found</h1>", MCPConfigError, "the server's MCP endpoint"),
    ],
)
def test_web_page_in_place_of_mcp_is_explained(conn, server, status, page, kind, cause):
    server.gate = lambda request: not request.reply(status, page, "text/html")
    with pytest.raises(kind, match=cause):
        MCPHook(conn).list_tools()


def test_403_of_a_stateless_server_is_not_hidden_by_the_handshake(conn, server):
    server.stateless = True
    server.script("server/discover", lambda request: request.reply(403))
    with pytest.raises(MCPAuthError, match="HTTP 403"):
        MCPHook(conn).list_tools()


def after_running(status, *body, **headers):
    return lambda request: (request.execute(), request.reply(status, *body, **headers))


NO_PROOF = {
    **{str(status): after_running(status) for status in (400, 403, 404, 407, 408, 410, 413, 425)},
    "proxy's 404": after_running(404, "<html><h1>Session not found</h1>", "text/html"),
    "302": after_running(302, location="/login"),
    "307 elsewhere": after_running(307, location="http://127.0.0.1:1/mcp"),
    "login page": after_running(200, "<title>SSO</title><input type=password>", "text/html"),
    "invalid params": lambda request: (request.execute(), request.fail(-32602, "Invalid structured content")),
}


@pytest.mark.parametrize("answer", NO_PROOF)
def test_answer_that_proves_nothing_leaves_a_write_unknown(conn, server, either_era, answer):
    server.script("tools/call", NO_PROOF[answer])
    with pytest.raises((MCPOutcomeUnknownError, MCPProtocolError), match="may have run") as caught:
        MCPHook(conn).call_tool("write")
    assert (isinstance(caught.value, AirflowFailException), server.executions["write"]) == (True, 1)


@pytest.mark.parametrize("answer", ["404", "408", "proxy's 404"])
def test_read_is_sent_again_without_proof(conn, server, answer):
    server.script("tools/call", NO_PROOF[answer])
    assert MCPHook(conn).call_tool("read", {"a": 1}).value == {"a": 1}


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (404, {"jsonrpc": "2.0", "id": None, "error": {"code": -32001, "message": "Session not found"}}),
        (404, "Not Found: Session has been terminated"),
        (400, "Bad Request: No valid session ID provided"),
    ],
)
def test_servers_own_word_on_a_lost_session_is_proof(conn, server, status, body):
    server.script("tools/call", lambda request: request.reply(status, body))
    MCPHook(conn).call_tool("write")
    assert (len(server.seen("tools/call")), server.executions["write"]) == (2, 1)


def test_cancellation_is_not_lost_when_it_comes_as_the_stream_opens(conn, server, monkeypatch):
    """A trigger that missed it would poll for ever, and a stopped task would send its write."""
    read_on = StreamableHttpTransport._read_on

    async def stop_at_that_moment():
        async def cancelling(transport, *arguments):
            transport._listening.set()
            await asyncio.sleep(0)
            call.cancel()
            return await read_on(transport, *arguments)

        monkeypatch.setattr(StreamableHttpTransport, "_read_on", cancelling)
        async with MCPHook(conn).async_session() as session:
            await asyncio.wait([call := asyncio.create_task(session.call_tool("write", {}))])
        return call.cancelled()

    assert (asyncio.run(stop_at_that_moment()), server.executions["write"]) == (True, 0)


def test_request_cancelled_while_it_connects_does_not_block_the_next(conn, server):
    server.stateless = True

    def close_afterwards(request):
        request.answer({"resources": []}, connection="close")

    server.gate = lambda request: request.method == "resources/list" and not close_afterwards(request)

    async def cancel_at_each_step():
        async with MCPHook(conn, call_timeout=5).async_session() as session:
            for steps in range(40):
                assert await session.list_resources() == []
                request = asyncio.create_task(session.list_resources())
                for _ in range(steps):
                    await asyncio.sleep(0)
                request.cancel()
                await asyncio.wait([request])

    asyncio.run(cancel_at_each_step())


def test_signal_that_lands_on_another_thread_stops_the_call(conn, server):
    def signal_this_thread(request):
        time.sleep(0.1)
        signal.raise_signal(signal.SIGUSR1)
        request.hang()

    server.script("tools/call", signal_this_thread)
    started, before = time.monotonic(), signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        MCPHook(conn, call_timeout=10).call_tool("write")
    signal.signal(signal.SIGUSR1, before)
    assert time.monotonic() - started < 8
