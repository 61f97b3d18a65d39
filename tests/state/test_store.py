"""The API server says "not found" when its database fails. Nothing may be sent or started afresh on that."""

import json

import pytest
from airflow.secrets.metastore import MetastoreBackend

from airflow_provider_mcp import Incremental, MCPBatchOperator, MCPExtractOperator, MCPToolOperator, MCPWatch
from airflow_provider_mcp.compat import storage
from tests.dag_runs import clear_and_run, new_dag
from tests.servers.issues import BY_CURSOR, Issues
from tests.servers.scripted import text

LISTING = {"tool": "list_issues", "rows": "issues", "paging": BY_CURSOR}


def broken(text):
    raise ValueError


def stored_for(name):
    """The Variables whose descriptions have the name of a DAG or a watch."""
    from airflow.models import Variable
    from airflow.utils.session import create_session

    with create_session() as session:
        rows = session.query(Variable).filter(Variable.description.contains(f'"{name}"'))
        return {row.key: row.val for row in rows}


@pytest.fixture
def fail_reads(monkeypatch):
    """Make the database fail some reads of the Variables that have a prefix, inside the API server."""

    def fail(prefix, times):
        left, get = [times], MetastoreBackend.get_variable

        def flaky(self, key, *more, **options):
            if key.startswith(prefix) and left[0]:
                left[0] -= 1
                raise ConnectionError("The database has gone away.")
            return get(self, key, *more, **options)

        monkeypatch.setattr(MetastoreBackend, "get_variable", flaky)
        return left

    return fail


# One read, two in a row, and all of them.
faults = pytest.mark.parametrize(("is_lasting", "times"), [(False, 1), (False, 2), (True, 10**6)])


@faults
def test_write_is_not_sent_again(run_dag, conn, server, fail_reads, is_lasting, times):
    with new_dag() as dag:
        call = MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="write", parser=broken)
    run_dag(dag)
    call.parser, left = None, fail_reads("mcp_" if is_lasting else "mcp_ledger.", times)
    assert clear_and_run(dag).state == ("failed" if is_lasting else "success")
    left[0] = 0
    assert server.executions["write"] == 1


@faults
def test_extract_does_not_start_again(run_dag, conn, server, fail_reads, is_lasting, times):
    issues = Issues(server, 3)
    with new_dag() as dag:
        since = Incremental("since", field="at", key="id")
        MCPExtractOperator(task_id="t", mcp_conn_id=conn, incremental=since, **LISTING)
    run_dag(dag)
    issues.rows.append({"id": 3, "at": 3})
    fail_reads("mcp_" if is_lasting else "mcp_watermark.", times)
    assert run_dag(dag).value("t") == (None if is_lasting else issues.rows[3:])


@faults
def test_watch_keeps_its_baseline(run_dag, conn, server, fail_reads, is_lasting, times, tmp_path):
    issues = Issues(server, 3, annotations={"readOnlyHint": True})
    with new_dag() as dag:
        MCPWatch(conn, name=tmp_path.name, key="id", **LISTING).changes(retries=0)
    run_dag(dag)
    issues.rows.append({"id": 3, "at": 3})
    left = fail_reads("mcp_" if is_lasting else "mcp_watch_baseline.", times)
    run = run_dag(dag)
    left[0] = 0
    assert (run_dag(dag) if is_lasting else run).value("changes") == issues.rows[3:]


def test_airflows_api_hides_a_kept_result(run_dag, conn, server):
    from airflow.api_fastapi.core_api.datamodels.variables import VariableResponse

    server.add_tool("write", lambda _: text("salary: 123456"))
    with new_dag() as dag:
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="write", parser=broken)
    run_dag(dag)
    stored = stored_for(dag.dag_id)
    assert "123456" in str(stored)
    more = {"description": "", "is_encrypted": True, "team_name": None}
    assert "123456" not in str(
        [VariableResponse(key=key, val=value, **more).val for key, value in stored.items()]
    )


@pytest.mark.parametrize(("operator", "arguments"), [(MCPToolOperator, {}), (MCPBatchOperator, [{}])])
def test_result_that_xcom_does_not_get_is_not_kept(run_dag, conn, server, operator, arguments):
    server.add_tool("write", lambda _: text("salary: 123456"))
    with new_dag() as dag:
        options = {"arguments": arguments, "once": True, "do_xcom_push": False}
        call = operator(task_id="call", mcp_conn_id=conn, tool="write", **options)
    assert (run_dag(dag).state, clear_and_run(dag).state) == ("success", "success")
    assert "finished" in str(stored_for(dag.dag_id))
    assert "123456" not in str(stored_for(dag.dag_id))
    call.do_xcom_push = True
    assert "not kept, since do_xcom_push was off" in clear_and_run(dag).error("call")
    assert server.executions["write"] == 1


def test_success_leaves_nothing_but_an_unknown_write(run_dag, conn, server):
    with new_dag() as dag:
        MCPBatchOperator(task_id="call", mcp_conn_id=conn, tool="write", arguments=[{"n": 1}, {"n": 2}])
    assert (run_dag(dag).state, stored_for(dag.dag_id)) == ("success", {})


def test_clear_that_meets_a_ledger_left_behind_says_what_it_skips(run_dag, conn, server):
    with new_dag() as dag:
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="write")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(storage, "delete_variable", broken)
        assert run_dag(dag).state == "success"
    (warning,) = clear_and_run(dag).record("call")["warnings"]
    assert warning.startswith("The write was not sent again, having finished in try 1.")
    assert f"airflow-mcp state forget --dag {dag.dag_id} --task call --run " in warning
    assert (clear_and_run(dag).record("call")["warnings"], server.executions["write"]) == ([], 2)


def test_window_is_small_and_a_quiet_run_has_none(run_dag, conn, server):
    issues = Issues(server, 300)
    with new_dag() as dag:
        since = Incremental("since", field="at", key="id", lag=1000)
        MCPExtractOperator(task_id="t", mcp_conn_id=conn, incremental=since, **LISTING)
    run_dag(dag)
    issues.rows += [{"id": "late", "at": 5}, {"id": "new", "at": 400}]
    second, quiet = run_dag(dag), run_dag(dag)
    before = stored_for(dag.dag_id)
    run_dag(dag)
    after = stored_for(dag.dag_id)
    assert (after.keys(), len(json.dumps(after)) - len(json.dumps(before))) == (before.keys(), 14)
    assert max(len(value) for key, value in after.items() if key.startswith("mcp_window")) < 200
    issues.rows.append({"id": "later", "at": 6})
    assert clear_and_run(dag, quiet).value("t") == []
    assert clear_and_run(dag, second).value("t") == issues.rows[300:302]
    assert run_dag(dag).value("t") == issues.rows[302:]
