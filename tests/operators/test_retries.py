"""Which failures Airflow retries, counted at the server."""

from datetime import timedelta

import pytest
from airflow.sdk import task

from airflow_provider_mcp import MCPHook, MCPToolOperator
from tests.dag_runs import new_dag
from tests.servers.faults import AFTER_RUNNING
from tests.servers.scripted import text

pytestmark = pytest.mark.usefixtures("quick_retries")


def retrying_dag(conn, **defaults):
    return new_dag(default_args={"mcp_conn_id": conn, "retries": 1, **defaults})


def test_failed_write_and_wrong_input_are_not_retried(run_dag, conn, server):
    server.add_tool("refused", lambda _: text("no") | {"isError": True})
    server.add_tool("strict", schema={"type": "object", "required": ["a"]})
    server.add_tool("failing_if", lambda _: text('{"bad": true}'))
    with retrying_dag(conn) as dag:
        MCPToolOperator(task_id="refused", tool="refused")
        MCPToolOperator(task_id="failing_if", tool="failing_if", fail_if="bad")
        MCPToolOperator(task_id="arguments", tool="strict")
        MCPToolOperator(task_id="configuration", tool="read", mcp_conn_id="undefined")
    run = run_dag(dag)
    assert {(ti.state, ti.try_number) for ti in run.instances.values()} == {("failed", 1)}
    assert server.executions == {"refused": 1, "failing_if": 1}


@pytest.mark.parametrize(
    ("defaults", "state", "tries"), [({}, "failed", 1), ({"idempotent": True}, "success", 2)]
)
def test_unknown_outcome_is_retried_only_by_opting_in(run_dag, conn, server, defaults, state, tries):
    server.script("tools/call", *[AFTER_RUNNING["dropped socket"]] * 5)
    with retrying_dag(conn, **defaults) as dag:
        MCPToolOperator(task_id="call", tool="write")
    run = run_dag(dag)
    assert (run.state, run.tries("call"), server.executions["write"]) == (state, tries, 6 if defaults else 1)


def test_write_that_never_ran_is_retried_by_airflow(run_dag, conn, server):
    server.script("tools/call", lambda request: request.reply(429, retry_after=3600))
    with retrying_dag(conn) as dag:
        MCPToolOperator(task_id="call", tool="write")
    run = run_dag(dag)
    assert (run.state, run.tries("call"), server.executions["write"]) == ("success", 2, 1)


def test_execution_timeout_does_not_repeat_a_write(run_dag, conn, server):
    server.script("tools/call", lambda request: request.execute() and request.hang())
    with retrying_dag(conn) as dag:
        MCPToolOperator(task_id="call", tool="write", execution_timeout=timedelta(seconds=2))
    run = run_dag(dag)
    assert "ran past its execution_timeout" in run.error("call")
    assert (run.tries("call"), server.executions["write"], len(server.seen("notifications/cancelled"))) == (
        1,
        1,
        1,
    )


def test_hook_in_a_task_does_not_repeat_a_write_whatever_fails(run_dag, conn, server):
    server.add_tool("lost")
    server.gate = lambda r: r.params.get("name") == "lost" and not AFTER_RUNNING["dropped socket"](r)
    with retrying_dag(conn) as dag:

        @task
        def loses_the_answer():
            MCPHook(conn).call_tool("lost")

        @task
        def fails_afterwards():
            MCPHook(conn).call_tool("read")
            MCPHook(conn).call_tool("write")
            raise ValueError

        loses_the_answer(), fails_afterwards()
    run = run_dag(dag)
    assert (run.tries("loses_the_answer"), run.tries("fails_afterwards")) == (1, 2)
    assert server.executions == {"lost": 1, "write": 1, "read": 2}
