"""What a person's clear does, and whether the task said so beforehand."""

from dataclasses import replace
from datetime import timedelta

import pytest
from airflow.sdk import task

from airflow_provider_mcp import MCPBatchOperator, MCPHook, MCPToolOperator, shared_session
from airflow_provider_mcp.writes import entries
from tests.dag_runs import clear_and_run, new_dag
from tests.servers.faults import AFTER_RUNNING
from tests.servers.jobs import POLLING, Jobs

pytestmark = pytest.mark.usefixtures("quick_retries")

ITEMS = [{"n": n} for n in range(3)]


def broken(text):
    raise ValueError


def dag_with(conn, operator=MCPToolOperator, **options):
    with new_dag() as dag:
        return dag, operator(task_id="call", **{"mcp_conn_id": conn, "tool": "write"} | options)


def test_mended_fail_if_takes_the_kept_result_and_an_unmended_one_sends_again(run_dag, conn, server):
    dag, call = dag_with(conn, arguments={"n": 1}, fail_if="n")
    assert "sends the write again, unless fail_if no longer holds" in run_dag(dag).error("call")
    assert (clear_and_run(dag).state, server.executions["write"]) == ("failed", 2)
    call.fail_if = "error"
    assert (clear_and_run(dag).value("call"), server.executions["write"]) == ({"n": 1}, 2)


def test_green_batch_keeps_the_results_that_it_could_not_read(run_dag, conn, server):
    def parser(text):
        return broken(text) if "1" in text else text

    dag, call = dag_with(conn, MCPBatchOperator, arguments=ITEMS, parser=parser, on_error="collect")
    assert "keeps the finished writes" in run_dag(dag).record("call")["on_clear"]
    call.parser = None
    assert clear_and_run(dag).value("call") == ITEMS
    assert sorted(arguments["n"] for _, arguments in server.calls) == [0, 1, 2]


def test_clear_in_a_shared_session_sends_no_finished_write(run_dag, conn, server):
    with new_dag() as dag, shared_session(conn):
        call = MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="write", parser=broken)
    assert "kept" in run_dag(dag).error("call")
    call.parser = None
    assert (clear_and_run(dag).value("call"), server.executions["write"]) == ({}, 1)


@pytest.mark.parametrize("wrong", ["{job: jobId}", "{id: to_string(nothing)}"])
def test_mended_status_arguments_attach_to_the_job(run_dag, conn, server, wrong):
    Jobs(server, "vendor")
    server.tools["job_status"]["inputSchema"] = {"type": "object", "required": ["id"]}
    dag, call = dag_with(conn, tool="long", arguments={"a": 1}, job=replace(POLLING, status_arguments=wrong))
    assert "attaches to" in run_dag(dag).error("call")
    call.job = POLLING
    assert (clear_and_run(dag).value("call"), server.executions["long"]) == ({"a": 1}, 1)


def test_job_that_is_really_lost_starts_anew(run_dag, conn, server):
    jobs = Jobs(server, "vendor")
    server.gate = lambda request: jobs.is_poll(request) and jobs.arguments.pop("job-1", None) and False
    dag, _ = dag_with(conn, tool="long", arguments={"a": 1}, job=POLLING)
    assert "no longer knows" in run_dag(dag).error("call")
    assert (clear_and_run(dag).value("call"), server.executions["long"]) == ({"a": 1}, 2)


def test_job_that_cannot_be_cancelled_is_attached_to(run_dag, conn, server):
    jobs = Jobs(server, "vendor", polls=10**6)
    options = {"job": replace(POLLING, cancel_tool=None), "execution_timeout": timedelta(seconds=3)}
    dag, _ = dag_with(conn, tool="long", arguments={"a": 1}, **options)
    error = run_dag(dag).error("call")
    assert "The job was not cancelled" in error
    assert "The job was cancelled" not in error
    jobs.polls = 0
    assert (clear_and_run(dag).value("call"), server.executions["long"]) == ({"a": 1}, 1)


def test_write_before_a_clear_is_not_reported_as_not_run(run_dag, conn, server):
    server.script("tools/call", AFTER_RUNNING["500"], *[lambda r: r.reply(429, retry_after=999)] * 2)
    dag, _ = dag_with(conn, retries=1)
    run_dag(dag)
    record = clear_and_run(dag).record("call")
    assert (record["try_number"], record["error"]["type"]) == (3, "MCPOutcomeUnknownError")
    assert (record["may_have_run"], record["writes"]["unknown"]) == (True, 1)


def test_hook_write_before_a_clear_is_not_reported_as_not_run(run_dag, conn, server):
    server.script("tools/call", server.serve, lambda request: request.reply(429, retry_after=999))
    with new_dag() as dag:
        task(lambda: MCPHook(conn).call_tool("write") and 1 / 0, task_id="own")()
    run_dag(dag)
    assert clear_and_run(dag).record("own")["on_clear"].startswith("Writes: 1 finished")


def test_result_that_is_too_large_is_not_promised(run_dag, conn, monkeypatch):
    monkeypatch.setattr(entries, "MAX_KEPT_CHARACTERS", 50)
    assert "too large to keep" in run_dag(dag_with(conn, parser=broken)[0]).error("call")
