"""Airflow replaces a try while its call is under way. tests/live does so with a real scheduler."""

import pytest

from airflow_provider_mcp import (
    MCPBatchOperator,
    MCPExtractOperator,
    MCPToolOperator,
    MCPToolSensor,
    MCPWatch,
)
from airflow_provider_mcp.state import journal, task
from tests.dag_runs import clear_and_run, new_dag
from tests.servers.scripted import structured

ROWS = {"rows": [{"id": n} for n in range(50)]}


@pytest.fixture
def reset(server, monkeypatch):
    """The tool ``look`` reads and ``act`` writes. After ``reset()``, the next call replaces its try."""
    armed, replaced = [], set()

    def check(ti):
        if armed and server.executions.total() > armed[0]:
            armed.clear()
            replaced.add(ti.id)
        return ti.id in replaced

    monkeypatch.setattr(task, "is_try_replaced", check)
    server.add_tool("look", lambda _: structured(ROWS), annotations={"readOnlyHint": True})
    server.add_tool("act", lambda _: structured(ROWS))
    return lambda: armed.append(server.executions.total())


def published(run):
    return [key for xcoms in run.xcoms.values() for key in xcoms if not key.startswith("_link")]


@pytest.mark.parametrize(
    ("operator", "options"),
    [
        (MCPToolOperator, {}),
        (MCPToolOperator, {"select": "rows", "output_path": "rows.jsonl"}),
        (MCPBatchOperator, {"arguments": [{}], "on_error": "collect"}),
        (MCPExtractOperator, {"rows": "rows", "paging": None}),
        (MCPExtractOperator, {"rows": "rows", "paging": None, "output_path": "rows.jsonl"}),
        (MCPToolSensor, {"until": "rows"}),
    ],
)
def test_it_publishes_no_xcom_and_no_file(run_dag, conn, server, reset, tmp_path, operator, options):
    folder = tmp_path / "out"
    if "output_path" in options:
        options = options | {"output_path": str(folder / options["output_path"])}
    with new_dag() as dag:
        operator(task_id="call", mcp_conn_id=conn, tool="look", **options)
    reset()
    run = run_dag(dag)
    assert (server.executions["look"], run.state) == (1, "failed")
    assert (published(run), list(folder.glob("*"))) == ([], [])
    assert "return_value" in published(clear_and_run(dag))


def test_its_finished_write_is_kept_whole_over_many_pages(run_dag, conn, server, reset, monkeypatch):
    monkeypatch.setattr(journal, "PAGE_CHARACTERS", 200)
    with new_dag() as dag:
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="act")
    reset()
    assert published(run_dag(dag)) == []
    assert (clear_and_run(dag).value("call"), server.executions["act"]) == (ROWS, 1)


def test_it_claims_no_rows_of_a_watch(run_dag, conn, reset, monkeypatch, tmp_path):
    watch = MCPWatch(conn, name=tmp_path.name, tool="look", rows="rows", key="id")
    with new_dag(schedule=watch.asset) as dag:
        watch.changes(retries=0)
    run_dag(dag)
    monkeypatch.setitem(ROWS, "rows", [{"id": "new"}])
    reset()
    run = run_dag(dag)
    assert run.state == "failed"
    assert clear_and_run(dag, run).value("changes") == [{"id": "new"}]
