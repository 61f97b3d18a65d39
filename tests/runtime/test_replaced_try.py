"""Airflow replaces a try while its call is under way. tests/live does so with a real scheduler."""

import pytest
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time.comms import ErrorResponse

from airflow_provider_mcp import (
    MCPBatchOperator,
    MCPExtractOperator,
    MCPToolOperator,
    MCPToolSensor,
    MCPWatch,
)
from airflow_provider_mcp.runtime import journal, task_state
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
        if ti.id in replaced:
            error = ErrorResponse(error=ErrorType.API_SERVER_ERROR, detail={"status_code": 404})
            raise AirflowRuntimeError(error)

    monkeypatch.setattr(task_state, "check_try_exists", check)
    server.add_tool("look", lambda _: structured(ROWS), annotations={"readOnlyHint": True})
    server.add_tool("act", lambda _: structured(ROWS))
    return lambda: armed.append(server.executions.total())


@pytest.fixture
def in_variables(monkeypatch):
    monkeypatch.setattr(task_state, "AIRFLOW_V_3_3_PLUS", False)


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


def test_its_finished_write_is_kept_whole_over_many_pages(
    run_dag, conn, server, reset, in_variables, monkeypatch
):
    monkeypatch.setattr(journal, "PAGE_CHARACTERS", 200)
    with new_dag() as dag:
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="act")
    reset()
    assert published(run_dag(dag)) == []
    assert (clear_and_run(dag).value("call"), server.executions["act"]) == (ROWS, 1)


def test_it_leaves_the_saved_rows_of_a_watch_alone(run_dag, conn, reset, in_variables, monkeypatch, tmp_path):
    watch = MCPWatch(conn, name=tmp_path.name, tool="look", rows="rows", key="id")
    with new_dag(schedule=watch.asset) as dag:
        watch.changes(retries=0)
    run_dag(dag)
    monkeypatch.setitem(ROWS, "rows", [{"id": "new"}])
    stored, put = [], task_state.put_variable
    monkeypatch.setattr(task_state, "put_variable", lambda key, *rest: stored.append(key) or put(key, *rest))
    reset()
    run = run_dag(dag)
    assert (run.state, stored) == ("failed", [])
    assert clear_and_run(dag, run).value("changes") == [{"id": "new"}]
