"""A server's entry in another client's config, pasted into a connection's extras."""

import sys

import pytest

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.hooks.mcp import connector_of
from tests.conftest import SERVERS


@pytest.mark.parametrize(
    ("key", "kind", "path", "transport"),
    [
        ("url", None, "/mcp", "http"),
        ("url", "http", "/mcp", "http"),
        ("serverUrl", "streamable-http", "/mcp", "http"),
        ("url", "sse", "/old/sse", "sse"),
    ],
)
def test_remote_entry(connect, sdk_url, caplog, key, kind, path, transport):
    hook = MCPHook(connect(**{key: sdk_url + path, "type": kind}))
    assert (hook.call_tool("add", {"a": 1, "b": 2}).value, connector_of(hook).settings.transport) == (
        3,
        transport,
    )
    assert "unknown" not in caplog.text


def test_local_entry(connect, tmp_path, caplog):
    args, env = [str(SERVERS / "odd_stdio.py")], {"NOTES": str(tmp_path / "notes")}
    hook = MCPHook(connect(type="stdio", command=sys.executable, args=args, env=env))
    assert (hook.call_tool("work").value, "unknown" in caplog.text) == ("done", False)


def test_password_and_headers_go_to_the_entrys_url(connect, server):
    MCPHook(connect(url=server.url, headers={"X-Team": "a"}, password="blue-sky")).call_tool("read")
    headers = server.seen("tools/call")[0].headers
    assert (headers["Authorization"], headers["X-Team"]) == ("Bearer blue-sky", "a")


def test_host_wins_over_url(connect, server, caplog):
    MCPHook(connect(server.url, url=f"{server.origin}/other")).call_tool("read")
    assert {request.path for request in server.requests} == {"/mcp"}
    assert "the extra 'url' is unknown and ignored" in caplog.text


def test_unknown_type_is_refused(connect, server):
    with pytest.raises(MCPConfigError, match="'type' must be http, sse or stdio, got 'ws'"):
        MCPHook(connect(url=server.url, type="ws")).list_tools()
