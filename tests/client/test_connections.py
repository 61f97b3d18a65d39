"""Connections as people type them, and the credentials in them."""

import base64
import json
import logging
import ssl

import pytest
import trustme

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.client.connection import ConnectionFields, read_settings
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConfigError, MCPError
from tests.servers.scripted import ScriptedServer, text


@pytest.mark.parametrize(
    ("fields", "url"),
    [
        ({"host": " https://Example.com/mcp?v=1 "}, "https://example.com/mcp?v=1"),
        ({"host": "example.com/mcp"}, "https://example.com/mcp"),
        ({"host": "example.com/mcp", "schema": "HTTP", "port": 81}, "http://example.com:81/mcp"),
        ({"host": "localhost:8000/mcp"}, "http://localhost:8000/mcp"),
        ({"host": "http://[::1]/mcp", "port": 81}, "http://[::1]:81/mcp"),
    ],
)
def test_url_is_read_whole_or_in_parts(fields, url):
    assert read_settings(ConnectionFields(conn_id="c", **fields)).url == url


def test_numbers_reach_a_program_as_they_were_spelt():
    extra = '{"command": "x", "args": "[1e3]", "env": {"V": 1.10}, "secret_env": "{\\"W\\": 2.50}"}'
    settings = read_settings(ConnectionFields(conn_id="c", extra=extra))
    assert (settings.args, settings.env) == (("1e3",), {"V": "1.10", "W": "2.50"})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "needs the server's URL"),
        ({"host": "ftp://example.com"}, "must be an http"),
        ({"host": "http://example.com:0/mcp"}, "Check the port"),
        ({"host": "h", "extra": "{'a': 1}"}, "not valid JSON"),
        ({"host": "h", "extra": '{"secret_headers": {"X-New": "***"}}'}, "'X-New' .* type the value again"),
        ({"host": "h", "extra": '{"timeout": "soon"}'}, "'timeout' must be a number"),
        ({"host": "h", "extra": '{"transport": "stido"}'}, "Did you mean 'stdio'"),
        ({"host": "h", "extra": json.dumps({"headers": {"A": "1\r\nB: 2"}})}, "holds a line break"),
    ],
)
def test_wrong_connection_names_the_cause(fields, cause):
    with pytest.raises(MCPConfigError, match=cause):
        read_settings(ConnectionFields(conn_id="c", **fields))


@pytest.mark.parametrize("uri", ["mcp-server://http://:tok-12345@{}/mcp", "http://:tok-12345@{}/mcp"])
def test_uri_form(server, monkeypatch, uri):
    monkeypatch.setenv("AIRFLOW_CONN_AS_URI", uri.format(f"127.0.0.1:{server.server_port}"))
    MCPHook("as_uri").list_tools()
    assert {(seen.path, seen.headers["authorization"]) for seen in server.requests} == {
        ("/mcp", "Bearer tok-12345")
    }


@pytest.mark.parametrize(
    ("fields", "header", "value"),
    [
        ({"password": "Bearer tok-12345\n"}, "authorization", "Bearer tok-12345"),
        (
            {"login": "ada", "password": "pä:ss"},
            "authorization",
            f"Basic {base64.b64encode('ada:pä:ss'.encode()).decode()}",
        ),
        ({"headers": '{"X-Api-Key": "key-12345"}'}, "x-api-key", "key-12345"),
    ],
)
def test_credentials_go_with_every_request(connect, server, fields, header, value):
    MCPHook(connect(server.url, **fields)).call_tool("write")
    assert {request.headers[header] for request in server.requests} == {value}


def test_misspelt_extra_gets_a_warning(connect, server, caplog):
    MCPHook(connect(server.url, haeders={})).list_tools()
    assert "'haeders' is unknown and ignored. Did you mean 'headers'?" in caplog.text


def test_token_provider_is_asked_again_once_after_a_401(conn, server):
    tokens = iter(["token-old", "token-new", "token-bad", "token-worse"])
    server.gate = lambda request: (
        request.headers["authorization"] != "Bearer token-new" and not request.reply(401)
    )
    hook = MCPHook(conn, token_provider=lambda: next(tokens))
    hook.call_tool("write")
    with pytest.raises(MCPAuthError, match="token_provider"):
        hook.call_tool("write")
    assert server.executions["write"] == 1


def test_private_ca_and_client_certificate(connect, tmp_path, quick_retries):
    ca, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(tls)
    ca.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    ca.cert_pem.write_to_path(verify := str(tmp_path / "ca.pem"))
    ca.issue_cert("worker.example").private_key_and_cert_chain_pem.write_to_path(
        cert := str(tmp_path / "own.pem")
    )
    with ScriptedServer(tls=tls) as server:
        with pytest.raises(MCPConfigError, match="set the extra 'verify'"):
            MCPHook(connect(server.url)).list_tools()
        assert MCPHook(connect(server.url, verify=verify)).test_connection()[0] is False
        assert server.requests == []
        MCPHook(connect(server.url, verify=verify, cert=cert)).call_tool("write")
        assert server.executions["write"] == 1


def test_proxy_gets_the_requests_and_its_login(connect, server):
    proxy = f"http://ada:proxy-pass@127.0.0.1:{server.server_port}"
    MCPHook(connect("http://tools.invalid/mcp", proxy=proxy)).call_tool("write")
    login = f"Basic {base64.b64encode(b'ada:proxy-pass').decode()}"
    assert {(r.path, r.headers["proxy-authorization"]) for r in server.requests} == {
        ("http://tools.invalid/mcp", login)
    }


@pytest.mark.parametrize("echo", ["status", "retried", "rpc", "tool", "log", "result"])
def test_secrets_that_the_server_echoes_are_masked(connect, server, caplog, quick_retries, echo):
    secrets = ("tok-0f-the-bearer", "key-0f-the-header", "key-0f-the-query", "k3y0fthepath0123456789")
    said = " ".join(secrets)

    def log_line(request):
        request.start_stream()
        request.event({"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": said}})
        request.event(request.response(text("done")))

    steps = {
        "status": lambda request: request.reply(403, said),
        "retried": lambda request: request.reply(429, said),
        "rpc": lambda request: request.fail(-32603, said),
        "tool": lambda request: request.answer(text(said) | {"isError": True}),
        "log": log_line,
        "result": lambda request: request.answer(text(said)),
    }
    server.script("tools/call", steps[echo])
    url = f"{server.origin}/{secrets[3]}/mcp?api_key={secrets[2]}"
    caplog.set_level(logging.INFO)
    try:
        declared = {"mask": ["X-Key", "path"]} if echo == "result" else {}
        conn = connect(url, password=secrets[0], headers={"X-Key": secrets[1]}, **declared)
        shown = MCPHook(conn).call_tool("write").text
    except MCPError as error:
        shown = str(error)
    assert "*** *** *** ***" in shown + caplog.text
    assert not [secret for secret in secrets if secret in shown + caplog.text]
