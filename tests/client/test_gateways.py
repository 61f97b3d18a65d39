"""Servers behind gateways, firewalls and proxies."""

import re
import select
import socket
import ssl
import sys
import threading
import time

import pytest
import trustme

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.exceptions import (
    MCPAuthError,
    MCPConfigError,
    MCPConnectionError,
    MCPError,
    MCPOutcomeUnknownError,
)
from tests.servers.authority import CLIENT, SECRET, Authority
from tests.servers.scripted import ScriptedServer

# After a 401 the database is asked for a stored sign-in.
pytestmark = pytest.mark.usefixtures("quick_retries", "run_dag")


@pytest.fixture
def secure(connect, tmp_path):
    """A server with TLS, whose ``conn(path)`` trusts it."""
    ca, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(tls)
    ca.cert_pem.write_to_path(verify := str(tmp_path / "ca.pem"))
    with ScriptedServer(tls=tls) as server:
        server.conn = lambda path, **extra: connect(server.origin + path, verify=verify, **extra)
        yield server


@pytest.fixture
def authority(server):
    with Authority(server) as running:
        yield running


def refuse(server, status, when=lambda request: True, **headers):
    behind = server.gate
    server.gate = lambda r: not r.reply(status, **headers) if when(r) else behind(r)


def is_probe(request):
    return request.method == "server/discover"


def speak_old_sse(server, stream, endpoint, messages):
    """Serve the stream at ``stream``, name ``endpoint`` in it, and take messages at ``messages``."""
    streams = []

    def route(request):
        if (request.command, request.path) == ("GET", stream):
            streams.append(request)
            request.start_stream()
            request.wfile.write(f"event: endpoint\ndata: {endpoint}\n\n".encode())
            request.hang()
        elif request.path != messages:
            request.reply(404)
        elif request.method == "tools/call" and request.params["arguments"].get("lose"):
            request.execute()
            request.reply(404)
        else:
            results = {
                "initialize": lambda: {"protocolVersion": "2024-11-05"},
                "tools/list": lambda: {"tools": list(server.tools.values())},
                "tools/call": request.execute,
            }
            request.reply(202)
            if request.method in results:
                streams[-1].event(request.response(results[request.method]()))
        return True

    server.gate = route


def error_of(conn, kind=MCPError):
    with pytest.raises(kind) as caught:
        MCPHook(conn).list_tools()
    return str(caught.value)


def test_401_for_the_probe_alone_leads_to_the_handshake(connect, server):
    refuse(server, 401, is_probe)
    assert MCPHook(connect(server.url, password="token-good")).call_tool("write", {"a": 1}).value == {"a": 1}


def test_401_for_the_probe_alone_leads_to_old_sse_too(conn, server):
    speak_old_sse(server, "/mcp", "/messages", "/messages")
    refuse(server, 401, is_probe)
    assert MCPHook(conn).call_tool("write", {"a": 1}).value == {"a": 1}


def test_401_for_the_probe_alone_does_not_stop_oauth(connect, server, authority):
    refuse(server, 401, is_probe)
    conn = connect(server.url, login=CLIENT, password=SECRET, oauth=True)
    assert MCPHook(conn).call_tool("write", {"a": 1}).value == {"a": 1}


@pytest.mark.parametrize("when", [lambda request: True, is_probe], ids=["always", "before other checks"])
def test_bad_token_is_still_named(connect, server, when):
    server.stateless = True
    refuse(server, 401, when)
    said = error_of(connect(server.url, password="token-bad"), MCPAuthError)
    assert f"{server.url} answered HTTP 401 Unauthorized. Check the connection's password" in said


def test_refused_oauth_token_is_renewed_only_once(connect, server, authority):
    refuse(server, 401, lambda request: "authorization" in request.headers)
    error_of(connect(server.url, login=CLIENT, password=SECRET, oauth=True), MCPAuthError)
    assert len(authority.forms) == 2


def test_oauth_passes_a_firewall_that_wants_a_user_agent(connect, server, authority):
    for guarded in (server, authority):
        refuse(guarded, 403, lambda request: "user-agent" not in request.headers)
    MCPHook(connect(server.url, login=CLIENT, password=SECRET, oauth=True)).call_tool("write")
    agents = {request.headers["user-agent"] for request in server.requests + authority.requests}
    assert [agent.partition("/")[0] for agent in agents] == ["airflow-provider-mcp"]


def test_oauth_server_that_refuses_is_named(connect, server, authority):
    refuse(authority, 403)
    said = error_of(connect(server.url, login=CLIENT, password=SECRET, oauth=True), MCPAuthError)
    assert f"{authority.origin}/.well-known/oauth-authorization-server answered HTTP 403" in said


@pytest.mark.parametrize("transport", ["http", "sse"])
@pytest.mark.parametrize("endpoint", ["/messages/?s=1", "/v1/messages/?s=1", "messages/?s=1"])
def test_old_sse_works_behind_a_path_prefix(connect, server, transport, endpoint):
    speak_old_sse(server, "/team/v1/sse", endpoint, "/team/v1/messages/?s=1")
    hook = MCPHook(connect(f"{server.origin}/team/v1/sse", transport=transport))
    assert hook.call_tool("write", {"a": 1}).value == {"a": 1}
    assert len(server.seen("tools/call")) == 1


def test_write_that_gets_a_404_is_not_tried_under_a_prefix(connect, server):
    speak_old_sse(server, "/team/sse", "/messages", "/messages")
    with pytest.raises(MCPOutcomeUnknownError, match=f"{server.origin}/messages answered HTTP 404"):
        MCPHook(connect(f"{server.origin}/team/sse")).call_tool("write", {"lose": True})
    assert len(server.seen("tools/call")) == 1


@pytest.mark.parametrize("status", [404, 405])
def test_message_address_that_refuses_is_named(connect, server, status):
    speak_old_sse(server, "/team/sse", "/messages?s=hidden", None)
    refuse(server, status, lambda request: "messages" in request.path)
    said = error_of(connect(f"{server.origin}/team/sse"))
    assert f"{server.origin}/messages answered HTTP {status}" in said
    assert "route that path" in said
    assert "hidden" not in said


@pytest.mark.parametrize("status", [200, 401, 404, 500])
def test_refusal_after_a_redirect_names_its_target(conn, server, status):
    refuse(server, status)
    refuse(server, 307, lambda request: request.path == "/mcp", location="/moved")
    assert f"{server.origin}/moved answered HTTP {status}" in error_of(conn)


def test_http_addresses_of_the_same_host_are_reached_over_tls(secure):
    plain = secure.origin.replace("https", "http")
    refuse(secure, 307, lambda request: request.path == "/mcp", location=f"{plain}/mcp/")
    MCPHook(secure.conn("/mcp")).call_tool("write")
    speak_old_sse(secure, "/sse", f"{plain}/messages", "/messages")
    MCPHook(secure.conn("/sse")).call_tool("write")
    assert secure.executions["write"] == 2


def test_http_is_never_advised_for_an_https_connection(secure, server, connect):
    refuse(secure, 301, location=secure.url.replace("https", "http") + "/")
    assert "http://" not in error_of(secure.conn("/mcp"), MCPConfigError)
    refuse(secure, 307, location=server.url)
    redirected = error_of(secure.conn("/mcp"), MCPConfigError)
    speak_old_sse(secure, "/sse", server.url, None)
    for said in (redirected, error_of(secure.conn("/sse"), MCPConfigError)):
        assert f"{server.url}, which has no TLS" in said
        assert "put its URL" not in said
    assert server.requests == []


def test_port_without_tls_is_named(connect):
    def answer_in_plain(listener):
        with listener.accept()[0] as client:
            client.recv(65536)
            client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer_in_plain, args=(listener,), daemon=True).start()
        _, said = MCPHook(connect(f"https://127.0.0.1:{listener.getsockname()[1]}/mcp")).test_connection()
    assert "does not speak TLS" in said
    assert "http://" not in said


@pytest.mark.parametrize("oauth", [{}, {"oauth": True, "login": CLIENT, "password": SECRET}])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_proxy_that_refuses_is_named(connect, server, secure, scheme, oauth):
    url = secure.url.replace("https", scheme)
    refuse(server, 407)
    said = error_of(connect(url, proxy=server.origin.replace("//", "//ada:proxy-pass@"), **oauth))
    assert re.search(f"the proxy 127.0.0.1:{server.server_port} (answered|refused).* 407", said)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot connect to the proxy {proxy}" in error_of(
            connect(url, proxy=f"http://{proxy}", **oauth)
        )


def tunnel(request, address):
    request.close_connection = True
    with socket.create_connection(address) as behind:
        request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        other = {behind: request.connection, request.connection: behind}
        while data := (source := select.select(other, [], [])[0][0]).recv(65536):
            other[source].sendall(data)
    return True


def test_tls_goes_through_one_tunnel_of_the_proxy(server, secure):
    server.gate = lambda request: tunnel(request, secure.server_address)
    with MCPHook(secure.conn("/mcp", proxy=server.origin.replace("//", "//ada:pass@"))).session() as session:
        for _ in range(3):
            session.call_tool("write")
    assert secure.executions["write"] == 3
    assert len({request.client_address for request in secure.seen("tools/call")}) == 1
    assert {request.headers["proxy-authorization"] for request in server.requests} == {"Basic YWRhOnBhc3M="}
    assert not any("proxy-authorization" in request.headers for request in secure.requests)


def test_socks_proxy_names_the_package_that_it_needs(connect, server, monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.delitem(sys.modules, "httpcore._async.socks_proxy", raising=False)
    with pytest.raises(MCPConfigError, match=re.escape("httpx[socks]")):
        MCPHook(connect(server.url, proxy=server.origin.replace("http", "socks5"))).call_tool("write")


@pytest.mark.parametrize("fault", ["drop", "hang"])
def test_write_whose_tunnel_never_opens_has_not_run(server, secure, quick_retries, fault):
    def proxy(request):
        if secure.seen("tools/list"):
            return getattr(request, fault)() or True
        return tunnel(request, secure.server_address)

    server.gate = proxy
    secure.script(
        "tools/list", lambda request: request.answer({"tools": [secure.tools["write"]]}, connection="close")
    )
    hook = MCPHook(secure.conn("/mcp", proxy=server.origin), call_timeout=5)
    with pytest.raises(MCPConnectionError, match=r"cannot connect|could not be sent"):
        hook.call_tool("write")
    assert secure.seen("tools/list")
    assert not secure.calls


@pytest.mark.parametrize(
    ("no_proxy", "is_direct"), [("example.com, 127.0.0.0/8", True), ("10.0.0.0/8", False)]
)
def test_no_proxy_takes_ranges(conn, server, monkeypatch, no_proxy, is_direct):
    monkeypatch.setenv("HTTP_PROXY", server.origin)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    MCPHook(conn).call_tool("write")
    assert server.seen("tools/call")[0].path == ("/mcp" if is_direct else server.url)


def test_connection_is_not_used_as_gunicorn_closes_it(conn, server):
    with MCPHook(conn).session() as session:
        session.call_tool("write")
        time.sleep(1.5)
        session.call_tool("write")
    assert len({request.client_address for request in server.seen("tools/call")}) == 2


def test_ca_in_the_systems_store_is_trusted(connect, monkeypatch):
    ca, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(tls)
    monkeypatch.setattr(
        ssl.SSLContext, "set_default_verify_paths", lambda context: ca.configure_trust(context)
    )
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    with ScriptedServer(tls=tls) as server:
        assert MCPHook(connect(server.url)).call_tool("write", {"a": 1}).value == {"a": 1}
