"""Starting a run while Airflow's API fails."""

import asyncio
from types import SimpleNamespace

import httpx
import pytest

from airflow_provider_mcp.exceptions import MCPToolError
from airflow_provider_mcp.web.serving import jobs


@pytest.fixture(autouse=True)
def database_and_settings(run_dag, monkeypatch):
    monkeypatch.setenv("AIRFLOW__MCP_PROVIDER__MAX_QUEUED_RUNS", "1")


def start(*statuses):
    """Return the claim, and the run ids that Airflow was asked for."""
    asked = []

    async def call_api(method, path, body):
        asked.append(body["dag_run_id"])
        return httpx.Response(statuses[len(asked) - 1])

    dag = SimpleNamespace(dag_id="published", settings=SimpleNamespace(reuse_seconds=None))
    return asyncio.run(jobs.start(SimpleNamespace(name="ada", call_api=call_api), dag, {}, "ticket")), asked


@pytest.mark.parametrize("second", [200, 409], ids=["not started", "started after all"])
def test_passing_fault_starts_one_run(second):
    claim, asked = start(500, second)
    assert asked == [claim.run_id] * 2


def test_lasting_fault_is_reported():
    with pytest.raises(MCPToolError, match=r"did not start the run \(HTTP 500\)"):
        start(500, 500, 500)
