"""A caller who closes the stream of a sync call."""

import asyncio
import threading

import pytest

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.exceptions import MCPOutcomeUnknownError
from airflow_provider_mcp.web.serving import jobs
from airflow_provider_mcp.web.serving.calls import Calls
from tests.live.signing_in import SignIn


@pytest.mark.parametrize("signed_in", [False, True])
def test_closed_stream_stops_the_run_with_either_kind_of_token(api_server, connect, monkeypatch, signed_in):
    stopped = threading.Event()

    async def definitions(self):
        return [{"name": "slow", "inputSchema": {"type": "object"}}]

    async def call(self, *_):
        self.starting = asyncio.create_task(asyncio.sleep(0))
        await asyncio.Event().wait()

    async def cancel(visitor, claim):
        stopped.set()

    monkeypatch.setattr(Calls, "definitions", definitions)
    monkeypatch.setattr(Calls, "call", call)
    monkeypatch.setattr(jobs, "cancel", cancel)
    token = SignIn(api_server).tokens()["access_token"] if signed_in else api_server.token("admin")
    conn = connect(f"{api_server.url}/mcp-provider/mcp", password=token, protocol_version="2026-07-28")
    with pytest.raises(MCPOutcomeUnknownError):
        MCPHook(conn, call_timeout=1).call_tool("slow")
    assert stopped.wait(5)
