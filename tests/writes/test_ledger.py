"""What a retry does with a kept result, a job and the ledger's own faults. Clears are in tests/live."""

import itertools
import json
from dataclasses import replace

import pytest
from airflow.sdk import task
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

from airflow_provider_mcp import MCPBatchOperator, MCPHook, MCPToolOperator
from airflow_provider_mcp.compat import storage
from airflow_provider_mcp.writes import entries
from tests.dag_runs import new_dag
from tests.servers.jobs import POLLING, Jobs
from tests.servers.scripted import structured, text

pytestmark = pytest.mark.usefixtures("quick_retries")

ITEMS = [{"n": n} for n in range(10)]


def writes(finished=0, failed=0, unknown=0, not_run=0):
    return {"finished": finished, "failed": failed, "unknown": unknown, "not_run": not_run}


@pytest.fixture
def call(run_dag, conn):
    def run(operator=MCPToolOperator, **options):
        with new_dag() as dag:
            operator(task_id="call", **{"mcp_conn_id": conn, "tool": "write", "retries": 1} | options)
        return run_dag(dag)

    return run


@pytest.fixture
def push_fails_once(monkeypatch):
    faults, push = [ConnectionError("The API server restarts.")], RuntimeTaskInstance.xcom_push

    def flaky(self, key, value):
        if key == "n" and faults:
            raise faults.pop()
        push(self, key, value)

    monkeypatch.setattr(RuntimeTaskInstance, "xcom_push", flaky)


@pytest.fixture
def store(monkeypatch):
    """Show each request to the ledger's store to a function, which may raise."""

    def watch(method, observe):
        original = getattr(storage, f"{method}_variable")
        monkeypatch.setattr(storage, f"{method}_variable", lambda *a: (observe(*a[:2]), original(*a))[1])

    return watch


def fail(*_):
    raise ConnectionError("database is locked")


def go_away_after(server, executions):
    server.gate = lambda request: (
        server.executions.total() >= executions and not request.reply(429, retry_after=999)
    )


def test_retry_gets_past_a_fault_of_xcom_without_the_server(call, server, push_fails_once):
    go_away_after(server, 1)
    run = call(arguments={"n": 1})
    assert (run.value("call"), run.tries("call"), server.executions["write"]) == ({"n": 1}, 2, 1)
    assert (run.record("call")["kept_from_try"], run.record("call")["writes"]) == (1, writes(finished=1))


def test_kept_result_is_read_by_the_tools_own_output_schema(call, server, push_fails_once):
    schema = {"type": "object", "properties": {"result": {"type": "object"}}}
    server.add_tool("write", lambda _: structured({"result": {"n": 2**53 + 1}}), outputSchema=schema)
    assert (call().value("call"), server.executions["write"]) == ({"n": 2**53 + 1}, 1)


def test_result_too_large_to_keep_is_an_error_and_no_repeat(call, server, push_fails_once, monkeypatch):
    monkeypatch.setattr(entries, "MAX_KEPT_CHARACTERS", 500)
    run = call(arguments={"n": "x" * 1000}, retries=3)
    assert run.error("call").startswith("MCPOutputError")
    assert "too large to keep" in run.error("call")
    assert (run.tries("call"), server.executions["write"]) == (2, 1)


def test_retry_with_changed_arguments_says_so(call, server, push_fails_once):
    run = call(arguments={"n": "{{ ti.try_number }}"})
    assert "the arguments have changed since try 1" in run.error("call")
    assert server.executions["write"] == 1


def test_fault_before_the_call_does_not_hide_an_earlier_write(call, server, conn, push_fails_once):
    run = call(arguments={"n": 1}, mcp_conn_id=f"{{{{ '{conn}' if ti.try_number == 1 else 'gone' }}}}")
    assert run.error("call").startswith("MCPError: Connection 'gone' is not defined")
    assert (run.record("call")["may_have_run"], run.record("call")["writes"]) == (True, writes(finished=1))


def test_batch_whose_server_stays_away_reports_its_finished_writes(call, server):
    go_away_after(server, 6)
    run = call(MCPBatchOperator, arguments=ITEMS, concurrency=1)
    record = run.record("call")
    assert (record["error"]["type"], record["try_number"], record["may_have_run"]) == ("MCPError", 2, True)
    assert (record["batch"]["succeeded"], record["writes"]) == (6, writes(finished=6, not_run=4))
    assert run.value("call", "mcp_partial") == ITEMS[:6] + [None] * 4


def test_equal_items_are_each_sent_once(call, server):
    server.script("tools/call", server.serve, lambda request: request.reply(429, retry_after=999))
    run = call(MCPBatchOperator, arguments=[{"n": 1}] * 3, concurrency=1)
    assert (run.value("call"), run.tries("call"), server.executions["write"]) == ([{"n": 1}] * 3, 2, 3)


def test_operators_run_inside_one_task_each_send_their_write(run_dag, conn, server):
    with new_dag() as dag:

        @task
        def twice(**context):
            operators = [
                MCPToolOperator(task_id=name, mcp_conn_id=conn, tool="write", do_xcom_push=False)
                for name in "ab"
            ]
            return [operator.execute(context) for operator in operators]

        twice()
    assert (run_dag(dag).value("twice"), server.executions["write"]) == ([{}, {}], 2)


def test_write_whose_note_cannot_be_stored_is_not_sent(call, server, store):
    store("put", fail)
    run = call(retries=0)
    assert run.error("call").startswith("MCPConnectionError")
    assert (server.calls, run.record("call")["writes"]) == ([], writes(not_run=1))


def test_write_is_held_back_while_earlier_tries_cannot_be_read(call, server, store, push_fails_once):
    faults = [fail]
    store("get", lambda key: server.calls and faults and faults.pop()())
    run = call(arguments={"n": 1}, retries=2)
    assert (run.value("call"), run.tries("call"), server.executions["write"]) == ({"n": 1}, 3, 1)


def test_read_needs_no_ledger(call, server, store):
    store("get", fail), store("put", fail)
    server.script("tools/call", lambda request: request.answer(text("busy") | {"isError": True}))
    assert call(tool="read", arguments={"n": 1}).value("call") == {"n": 1}


def test_reads_that_cannot_be_retried_store_nothing(call, store):
    stored = []
    store("put", lambda key, value: stored.append(key))
    assert (call(MCPBatchOperator, tool="read", arguments=ITEMS, retries=0).value("call"), stored) == (
        ITEMS,
        [],
    )


@pytest.mark.parametrize("concurrency", [1, 8])
def test_ledger_writes_little_more_than_it_keeps_and_goes_with_the_success(call, store, concurrency):
    sizes, pages = [], {}
    store(
        "put",
        lambda key, page: (
            sizes.append(len(json.loads(page)["secret"])),
            pages.update({key: len(json.loads(page)["secret"])}),
        ),
    )
    store("delete", pages.pop)
    kept = []
    run = call(
        MCPBatchOperator,
        arguments=[{"n": n, "text": "x" * 400} for n in range(60)],
        concurrency=concurrency,
        post_execute=lambda *_: kept.append(sum(pages.values())),
    )
    assert (run.state, pages) == ("success", {})
    assert 60 * 400 < kept[0] < sum(sizes) < 4 * kept[0]


def test_retry_attaches_after_a_401_for_the_jobs_result(call, server):
    jobs, refusals = Jobs(server, "vendor"), itertools.count()
    server.gate = lambda r: r.params.get("name") == "job_result" and not next(refusals) and not r.reply(401)
    run = call(tool="long", arguments={"a": 1}, **jobs.options)
    assert (run.value("call"), run.tries("call"), server.executions["long"]) == ({"a": 1}, 2, 1)


def test_wrong_status_arguments_leave_the_job_to_be_attached(call, server):
    jobs = Jobs(server, "vendor")
    server.tools["job_status"]["inputSchema"] = {"type": "object", "required": ["id"]}
    run = call(tool="long", job=replace(POLLING, status_arguments="{job: jobId}"))
    assert run.error("call").startswith("MCPOutcomeUnknownError")
    assert run.error("call").endswith("clearing the task attaches to it.")
    assert (
        "its status_tool 'job_status'" in run.error("call"),
        jobs.cancelled,
        server.executions["long"],
    ) == (True, [], 1)


def test_hook_calls_in_a_task_have_a_record(run_dag, conn, server, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.records.record.MAX_HOOK_STEPS", 2)
    with new_dag() as dag:

        @task
        def own():
            for tool in ("read", "write", "write"):
                MCPHook(conn).call_tool(tool, {"password": "hunter2-hunter2", "n": 1})
            raise ValueError("My own mistake.")

        own()
    record = run_dag(dag).record("own")
    assert (record["kind"], record["status"], record["writes"]) == ("hook", "failed", writes(finished=2))
    assert [(step["tool"], step["status"]) for step in record["steps"]] == [
        ("read", "success"),
        ("write", "success"),
    ]
    assert record["more_steps"] == [{"conn_id": conn, "tool": "write", "calls": 1, "failures": 0}]
    assert "hunter2" not in str(record)


def test_hook_refuses_its_earlier_write_even_while_the_server_is_away(run_dag, conn, server):
    go_away_after(server, 1)
    with new_dag() as dag:
        task(lambda: MCPHook(conn).call_tool("write") and 1 / 0, task_id="own", retries=1)()
    run = run_dag(dag)
    assert run.error("own").startswith("MCPOutcomeUnknownError")
    assert (run.record("own")["try_number"], run.record("own")["writes"]) == (2, writes(finished=1))
