import sys

import pytest
from airflow.sdk import task

from airflow_provider_mcp import MCPHook, MCPToolOperator, shared_session
from airflow_provider_mcp.exceptions import MCPConfigError
from tests.conftest import SERVERS
from tests.dag_runs import new_dag
from tests.servers.scripted import text


def sharing_dag(conn):
    with new_dag(default_args={"mcp_conn_id": conn}) as dag:
        with shared_session(conn):
            first = MCPToolOperator(task_id="first", tool="write", retries=1)
            mapped = MCPToolOperator.partial(task_id="mapped", tool="write", retries=1).expand(
                arguments=[{}, {}]
            )
            first >> mapped >> task(lambda: MCPHook(conn).call_tool("write").value, task_id="hook")()
        MCPToolOperator(task_id="outside", tool="read")
    return dag


def sessions_of(server, tool):
    return [
        call.headers["mcp-session-id"] for call in server.seen("tools/call") if call.params["name"] == tool
    ]


def test_tasks_inside_share_one_session_which_the_teardown_ends(run_dag, conn, server):
    dag = sharing_dag(conn)
    assert run_dag(dag).state == "success"
    shared = sessions_of(server, "write")
    assert shared == shared[:1] * 4 != sessions_of(server, "read") * 4
    assert len({call.message["id"] for call in server.seen("tools/call")}) == 5
    assert server.sessions == set()
    assert (dag.get_task("open_mcp_session").is_setup, dag.get_task("close_mcp_session").is_teardown) == (
        True,
        True,
    )


def test_lost_session_is_an_error_and_no_new_one(run_dag, conn, server):
    server.add_tool("write", lambda _: server.sessions.clear() or text("done"))
    run = run_dag(sharing_dag(conn))
    assert "no longer knows the shared session" in run.error("mapped", 0)
    assert (run.state, server.executions["write"], run.instances["mapped", 0].try_number) == ("failed", 1, 1)


def test_stateless_server_changes_nothing(run_dag, conn, server):
    server.stateless = True
    assert (run_dag(sharing_dag(conn)).state, sessions_of(server, "write")) == ("success", [None] * 4)


def test_stdio_is_refused_with_the_reason(connect):
    conn = connect(command=sys.executable, args=[str(SERVERS / "sdk_server.py")])
    with pytest.raises(MCPConfigError, match="a stdio session ends with the process that opened it"):
        sharing_dag(conn).get_task("open_mcp_session").execute({})
