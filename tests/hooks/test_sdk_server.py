"""One suite of behaviour, over every transport and era of the official SDK's server."""

import asyncio
import json
import logging
import sys

import pytest

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.exceptions import (
    MCPArgumentError,
    MCPConfigError,
    MCPOutcomeUnknownError,
    MCPToolError,
)
from demo.processes import wait_for
from tests.conftest import ERAS, SERVERS

WAYS = [(way, era) for way in ("/mcp", "/json/mcp", "stdio") for era in ERAS] + [("/old/sse", None)]


@pytest.fixture(scope="module", params=WAYS, ids=lambda way: f"{way[0]}-{way[1]}")
def way(request):
    return request.param


@pytest.fixture(scope="module")
def session(way, sdk_url):
    path, era = way
    stdio = {"command": sys.executable, "args": [str(SERVERS / "sdk_server.py")]} if path == "stdio" else {}
    fields = {"conn_type": "mcp_server", "host": None if stdio else sdk_url + path}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_CONN_PEER", json.dumps(fields | {"extra": stdio | {"protocol_version": era}}))
        with MCPHook("peer").session() as opened:
            yield opened


def test_tools_come_with_their_schemas_and_hints(session):
    tool = next(tool for tool in session.list_tools() if tool.name == "get_weather")
    assert tool.input_schema["required"] == ["city"]
    assert tool.output_schema["properties"]["temperature"]["type"] == "integer"
    assert tool.annotations["readOnlyHint"] is True


def test_arguments_are_coerced_and_a_wrapped_result_is_unwrapped(session):
    result = session.call_tool("add", {"a": "2", "b": 40})
    assert (result.value, result.text, result.structured) == (42, "42", {"result": 42})


def test_two_megabytes_with_unicode_line_breaks_arrive_whole(session):
    text = "päge\u2028\x85 🙂\r\n" * 150_000
    assert session.call_tool("say", {"text": text}).value == text


def test_tool_error_shows_the_tools_text(session):
    with pytest.raises(MCPToolError, match=r"Tool 'refuse' on connection 'peer': .*no such table: orders"):
        session.call_tool("refuse")


def test_unknown_tool_gets_a_suggestion(session):
    with pytest.raises(MCPConfigError) as caught:
        session.call_tool("get_wether")
    assert str(caught.value) == "Connection 'peer' has no tool 'get_wether'. Did you mean 'get_weather'?"


def test_unknown_argument_gets_a_suggestion(session):
    with pytest.raises(MCPArgumentError, match="Did you mean 'city'"):
        session.call_tool("get_weather", {"cty": "Oslo"})


@pytest.mark.parametrize("region", ["eu-west", " 東京\n", "=?base64?eA==?=", ""])
def test_mirrored_argument_passes_the_servers_check(session, region):
    assert session.call_tool("in_region", {"region": region}).value == region


def test_progress_and_log_lines_reach_the_log(session, way, caplog):
    if way[0] == "/json/mcp":
        pytest.skip("a JSON reply carries no notifications")
    with caplog.at_level(logging.INFO, "airflow_provider_mcp"):
        session.call_tool("count_to", {"limit": 3})
    assert "Server log: counting now" in caplog.text
    assert "Progress: 3/3 step 3" in caplog.text


def test_resources_and_prompts(session):
    assert [resource["uri"] for resource in session.list_resources()] == ["data://people.csv"]
    assert session.read_resource("data://people.csv").text == "name;age\r\nAda;36\r\n"
    assert [prompt["name"] for prompt in session.list_prompts()] == ["greet"]
    assert session.get_prompt("greet", {"name": 7})["messages"][0]["content"]["text"] == "Say hello to 7."


def test_timeout_cancels_the_call_at_the_server(session, way, monkeypatch):
    if way == ("/json/mcp", "2026-07-28"):
        pytest.skip("the SDK notices a closed connection only when it streams")
    name = str(way)
    session.list_tools()
    with monkeypatch.context() as patch:
        patch.setattr(session._opened.caller.client.session, "call_timeout", 0.5)
        with pytest.raises(MCPOutcomeUnknownError, match=r"call_timeout \(0.5 s\)"):
            session.call_tool("sleep", {"seconds": 60, "name": name})
    wait_for(
        lambda: session.call_tool("count_of", {"event": f"{name} cancelled"}).value, "the cancellation", 10
    )
    assert session.call_tool("count_of", {"event": f"{name} started"}).value == 1


def test_question_is_answered_with_defaults_filled_in(session, way):
    if way == ("/json/mcp", "2025-11-25"):
        pytest.skip("a JSON reply cannot carry the server's request")
    result = session.call_tool("order", {"item": "tea"}, answers={"approver": "Ada", "unasked": 1})
    assert result.value == {"item": "tea", "approver": "Ada", "copies": 2}
    with pytest.raises(MCPToolError, match=r"asks 'Who approves this order\?' \(fields: approver, copies\)"):
        session.call_tool("order", {"item": "jam"})
    with pytest.raises(MCPToolError, match="'copies' must be an integer"):
        session.call_tool("order", {"item": "jam"}, answers={"approver": "Ada", "copies": "many"})
    assert session.call_tool("count_of", {"event": "jam ordered"}).value == 0


@pytest.mark.parametrize(("pin", "era"), [(None, "2026-07-28"), ("2025-06-18", "2025-06-18")])
def test_connection_test_names_server_protocol_and_tools(connect, sdk_url, pin, era):
    hook = MCPHook(connect(f"{sdk_url}/mcp", protocol_version=pin))
    assert hook.test_connection() == (
        True,
        f"Connected to sdk-peer 1.2 (MCP {era}): {len(hook.list_tools())} tools.",
    )


def test_async_session_runs_calls_at_once(sdk):
    async def sums():
        async with MCPHook(sdk).async_session() as session:
            return await asyncio.gather(*(session.call_tool("add", {"a": n, "b": n}) for n in range(20)))

    assert [result.value for result in asyncio.run(sums())] == list(range(0, 40, 2))


def test_blocking_hook_works_under_a_running_loop(sdk):
    async def call():
        return MCPHook(sdk).call_tool("add", {"a": 1, "b": 2}).value

    assert asyncio.run(call()) == 3
