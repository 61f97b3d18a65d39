"""Airflow's routes are called on the server's loop wherever they use its async connections."""

import asyncio
import inspect
from types import SimpleNamespace

from airflow.api_fastapi.logging.decorators import action_logging
from fastapi import FastAPI, Request

from airflow_provider_mcp.web import ROOT_APP
from airflow_provider_mcp.web.access import Visitor


def test_call_stays_on_the_servers_loop_if_the_audit_log_is_async():
    root, loops = FastAPI(), []

    @root.post("/api/v2/probe")
    async def probe():
        loops.append(asyncio.get_running_loop())

    async def call():
        scope = {"type": "http", "headers": [], "server": ("127.0.0.1", 80), "path": "/", ROOT_APP: root}
        visitor = Visitor(Request(scope), SimpleNamespace(get_id=lambda: 1, get_name=lambda: "ada"))
        await visitor.call_api("POST", "/probe", {})
        return asyncio.get_running_loop()

    own = asyncio.run(call())
    session = inspect.signature(action_logging()).parameters["session"]
    assert [loop is own for loop in loops] == ["Async" in str(session.annotation)]
