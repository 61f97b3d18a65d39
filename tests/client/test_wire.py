"""What goes over the wire in each era, and the harmless deviations that are put up with."""

import base64
import json
import logging

import pytest

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError, MCPProtocolError
from demo.processes import wait_for
from tests.servers.scripted import text

META = "io.modelcontextprotocol/"


def test_handshake_era_sends_session_and_version_and_ends_with_delete(server, connect):
    MCPHook(connect(server.url, password="token-1", headers={"X-Team": "geo"})).call_tool("write", {"a": 1})
    methods = [request.method for request in server.requests if request.method != "GET"]
    assert methods == [
        *("server/discover", "initialize", "notifications/initialized", "tools/list", "tools/call", "DELETE")
    ]
    for request in server.requests:
        assert (request.headers["authorization"], request.headers["x-team"]) == ("Bearer token-1", "geo")
    for request in server.requests[2:]:
        assert request.headers["mcp-protocol-version"] == "2025-11-25"
        assert request.headers["mcp-session-id"]
    assert server.sessions == set()
    assert server.seen("initialize")[0].params["capabilities"] == {"elicitation": {"form": {}}}


def test_stateless_era_sends_meta_and_mirrored_headers(server, conn):
    server.stateless = True
    place = {"type": "object", "properties": {"city": {"type": "string", "x-mcp-header": "City"}}}
    dry_run = {"type": "boolean", "x-mcp-header": "Dry-Run"}
    server.add_tool("größe", schema={"type": "object", "properties": {"place": place, "dry": dry_run}})
    MCPHook(conn).call_tool("größe", {"place": {"city": "a\r\nX-Evil: 1"}, "dry": "false"})
    assert [request.method for request in server.requests] == ["server/discover", "tools/list", "tools/call"]
    call = server.requests[-1]
    assert (
        call.params["_meta"][META + "protocolVersion"] == call.headers["mcp-protocol-version"] == "2026-07-28"
    )
    assert not {"sampling", "roots"} & call.params["_meta"][META + "clientCapabilities"].keys()
    assert call.headers["mcp-method"] == "tools/call"
    assert call.headers["mcp-name"] == f"=?base64?{base64.b64encode('größe'.encode()).decode()}?="
    assert call.headers["mcp-param-city"] == "=?base64?YQ0KWC1FdmlsOiAx?="
    assert call.headers["mcp-param-dry-run"] == "false"
    assert "x-evil" not in call.headers


def test_tool_with_an_invalid_header_rule_is_left_out_and_says_why(server, conn):
    server.stateless = True
    server.add_tool("odd", schema={"properties": {"n": {"type": "number", "x-mcp-header": "N"}}})
    assert [tool.name for tool in MCPHook(conn).list_tools()] == ["write", "read"]
    with pytest.raises(MCPConfigError, match="'N' is not on a string, integer or boolean"):
        MCPHook(conn).call_tool("odd")


def test_integer_that_a_header_cannot_hold_is_not_sent(server, conn):
    server.stateless = True
    server.add_tool("write", schema={"properties": {"n": {"type": "integer", "x-mcp-header": "N"}}})
    MCPHook(conn).call_tool("write", {"n": 2**53 - 1})
    with pytest.raises(MCPArgumentError, match="argument 'n' also goes into a header"):
        MCPHook(conn).call_tool("write", {"n": -(2**53)})
    assert server.executions["write"] == 1


def test_request_of_a_stateless_server_gets_no_response(server, conn, caplog):
    def ping_then_answer(request):
        request.start_stream()
        request.event({"jsonrpc": "2.0", "id": "p", "method": "ping"})
        request.event(request.response(request.execute()))

    server.stateless = True
    server.script("tools/call", ping_then_answer)
    with MCPHook(conn).session() as session:
        session.call_tool("write")
        session.call_tool("write")
    assert all("method" in request.message for request in server.requests)
    assert "does not allow" in caplog.text


def test_header_mismatch_lists_again_and_calls_once(server, conn):
    server.stateless = True

    def change_the_tool(request):
        server.add_tool("write", schema={"properties": {"a": {"type": "integer", "x-mcp-header": "A"}}})
        request.fail(-32020, "Header mismatch", status=400)

    server.script("tools/call", change_the_tool)
    MCPHook(conn).call_tool("write", {"a": 5})
    assert (server.requests[-1].headers["mcp-param-a"], server.executions["write"]) == ("5", 1)


def test_pinned_version_is_not_probed_for(server, connect):
    MCPHook(connect(server.url, protocol_version="2025-03-26")).list_tools()
    assert server.requests[0].params["protocolVersion"] == "2025-03-26"


def test_pin_that_the_server_does_not_speak_is_named(server, connect):
    with pytest.raises(MCPConfigError, match="'protocol_version' asks for 2026-07-28"):
        MCPHook(connect(server.url, protocol_version="2026-07-28")).list_tools()


def test_server_with_no_version_in_common_is_named(server, conn):
    server.script(
        "server/discover", lambda r: r.fail(-32022, "No", status=400, data={"supported": ["2031-01-01"]})
    )
    with pytest.raises(MCPConfigError, match="2031-01-01"):
        MCPHook(conn).list_tools()
    assert not server.seen("initialize")


@pytest.mark.parametrize(
    "probe",
    [
        lambda request: request.fail(-32601, "Method not found"),
        lambda request: request.reply(500, "boom"),
        lambda request: request.reply(403, "unknown method"),
        lambda request: request.reply(202),
        lambda request: request.answer({}),
        lambda request: request.drop(),
        lambda request: request.hang(),
    ],
    ids=["error", "500", "403", "202", "empty", "dropped", "silent"],
)
def test_probe_that_fails_leads_to_the_handshake(server, connect, probe, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.client.negotiation._PROBE_SECONDS", 0.3)
    server.script("server/discover", probe)
    assert MCPHook(connect(server.url)).test_connection() == (
        True,
        "Connected to scripted 1 (MCP 2025-11-25): 2 tools.",
    )


@pytest.mark.parametrize("status", [200, 204])
def test_notification_may_get_any_success(server, conn, status):
    server.script("notifications/initialized", lambda request: request.reply(status))
    assert MCPHook(conn).call_tool("write", {"a": 1}).value == {"a": 1}


def test_id_echoed_as_a_string_and_unknown_blocks_are_accepted(server, conn):
    result = {"content": [{"type": "hologram"}, {"type": "text", "text": "hi"}]}
    server.script("tools/call", lambda r: r.reply(200, r.response(result) | {"id": str(r.message["id"])}))
    assert MCPHook(conn).call_tool("write").value == "hi"


def test_bom_before_an_event_stream_is_ignored(server, conn):
    def with_bom(request):
        request.reply(
            200, f"\ufeffdata: {json.dumps(request.response(text('é')))}\r\n\r\n", "text/event-stream"
        )

    server.script("tools/call", with_bom)
    assert MCPHook(conn).call_tool("write").value == "é"


def test_server_requests_are_answered_during_a_call(server, conn):
    def ask_first(request):
        request.start_stream()
        request.event({"jsonrpc": "2.0", "id": "a", "method": "ping"})
        request.event({"jsonrpc": "2.0", "id": "b", "method": "roots/list"})
        wait_for(lambda: len(server.seen("POST")) == 2, "both answers", 10)
        request.event(request.response(text("done")))

    server.script("tools/call", ask_first)
    assert MCPHook(conn).call_tool("write").value == "done"
    answers = {request.message["id"]: request.message for request in server.seen("POST")}
    assert answers["a"]["result"] == {}
    assert answers["b"]["error"]["code"] == -32601


@pytest.mark.parametrize("cookie", ["replica=b", "replica=Zürich".encode().decode("latin-1")])
def test_cookie_of_a_load_balancer_is_sent_back(server, conn, cookie):
    server.script("notifications/initialized", lambda request: request.reply(202, set_cookie=cookie))
    MCPHook(conn).call_tool("write")
    assert server.seen("tools/call")[0].headers["cookie"] == cookie


def test_session_lists_once_and_keeps_its_connection(server, conn):
    with MCPHook(conn).session() as session:
        for _ in range(5):
            session.call_tool("write")
    assert len(server.seen("tools/list")) == 1
    assert len({request.client_address for request in server.seen("tools/call")}) == 1


def test_write_is_not_sent_on_a_connection_that_the_server_has_closed(server, conn):
    taken = []
    server.gate = taken.append
    with MCPHook(conn).session() as session:
        for _ in range(3):
            session.call_tool("write")
            taken[-1].drop()
    assert len({request.client_address for request in server.seen("tools/call")}) == 3


def pages(server, by_cursor):
    def page(request):
        name, following = by_cursor[request.params.get("cursor")]
        return {"tools": [{"name": name, "inputSchema": {}}], "nextCursor": following}

    server.methods["tools/list"] = page


def test_pages_are_followed_and_an_empty_cursor_is_a_real_one(server, conn):
    pages(server, {None: ("one", ""), "": ("two", "c"), "c": ("three", None)})
    assert [tool.name for tool in MCPHook(conn).list_tools()] == ["one", "two", "three"]


def test_cursor_that_repeats_ends_the_list(server, conn, caplog):
    pages(server, {None: ("one", "c"), "c": ("two", "c")})
    with caplog.at_level(logging.WARNING):
        assert [tool.name for tool in MCPHook(conn).list_tools()] == ["one", "two"]
    assert "repeats a cursor" in caplog.text


def test_endless_pages_are_refused(server, conn, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.client.client.MAX_PAGES", 20)
    server.methods["tools/list"] = lambda request: {"tools": [], "nextCursor": str(request.message["id"])}
    with pytest.raises(MCPProtocolError, match="over 20 pages"):
        MCPHook(conn).list_tools()


def test_endless_input_rounds_are_refused(server, conn, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.client.rounds._BUSY_SECONDS", 0)
    server.stateless = True
    server.add_tool("again", lambda _: {"resultType": "input_required", "requestState": "s"})
    with pytest.raises(MCPProtocolError, match="after 25 rounds"):
        MCPHook(conn).call_tool("again")
    assert server.requests[-1].params["requestState"] == "s"
