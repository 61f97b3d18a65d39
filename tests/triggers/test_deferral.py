"""Deferral under "airflow dags test", which runs the trigger in line."""

import asyncio
import time
from datetime import timedelta

import pytest

from airflow_provider_mcp import MCPHook, MCPToolOperator
from airflow_provider_mcp.hooks.loop_thread import LoopThread
from airflow_provider_mcp.operators.writing import Resumption
from airflow_provider_mcp.triggers.job import MCPJobTrigger
from airflow_provider_mcp.writes.ledger import Ledger
from tests.dag_runs import new_dag
from tests.servers.jobs import FORMS, Jobs

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture(params=FORMS)
def jobs(request, server):
    return Jobs(server, request.param)


@pytest.fixture
def payloads(monkeypatch):
    seen, wait = [], MCPJobTrigger._wait
    monkeypatch.setattr(
        MCPJobTrigger, "_wait", lambda self, fields: seen.append(self.payload) or wait(self, fields)
    )
    return seen


def long_dag(conn, jobs, **options):
    with new_dag() as dag:
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="long", **jobs.options, **options)
    return dag


def test_trigger_polls_and_the_worker_fetches(run_dag, connect, server, jobs, payloads):
    conn = connect(server.url, password="token-of-the-server")
    run = run_dag(long_dag(conn, jobs, deferrable=True, arguments={"at": "{{ macros.uuid.uuid4().hex }}"}))
    sent = jobs.arguments["job-1"]
    assert run.value("call") == run.record("call")["arguments"] == sent
    assert (server.executions["long"], len(payloads), len(run.record("call")["attempts"])) == (1, 1, 1)
    assert "token-of" not in payloads[0]
    assert sent["at"] not in payloads[0]
    assert server.sessions == set()


def test_deferred_task_that_airflow_makes_anew_finds_its_job(run_dag, conn, server, jobs, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.writes.ledger.is_resumed", lambda _: False)
    monkeypatch.setattr("airflow_provider_mcp.state.task.created_at", lambda _: time.time() + 60)
    monkeypatch.setattr(
        MCPToolOperator, "execute_complete", lambda self, context, **_: self._run(context, Resumption(None))
    )
    run = run_dag(long_dag(conn, jobs, deferrable=True, arguments={"a": 1}))
    assert (run.value("call"), run.tries("call"), server.executions["long"]) == ({"a": 1}, 1, 1)


@pytest.mark.parametrize("deferrable", [False, True])
def test_timeout_cancels_the_job(run_dag, conn, server, jobs, deferrable):
    jobs.polls = 10**6
    run = run_dag(
        long_dag(conn, jobs, deferrable=deferrable, execution_timeout=timedelta(seconds=2), retries=3)
    )
    assert "ran past its execution_timeout" in run.error("call")
    assert run.error("call").count("The job was cancelled. The tool may have run") == 1
    # On a busy machine a try can time out before it sends, and is rightly retried. The one that sends is not.
    assert (jobs.cancelled, server.executions["long"], len(run.record("call")["attempts"])) == (
        ["job-1"],
        1,
        1,
    )
    assert run.tries("call") < 4


def test_stop_that_follows_the_deadline_does_not_spare_the_job(run_dag, conn, server, jobs, monkeypatch):
    async def stopped_meanwhile(ledger):
        LoopThread.stop_all()
        await asyncio.sleep(0.01)
        return False

    jobs.polls = 10**6
    monkeypatch.setattr(MCPToolOperator, "_deadline", lambda _: time.time())
    monkeypatch.setattr(Ledger, "was_reset", stopped_meanwhile)
    run = run_dag(long_dag(conn, jobs, retries=1))
    assert "The job was cancelled." in run.error("call")
    assert (jobs.cancelled, run.tries("call")) == (["job-1"], 1)


def test_retry_attaches_to_the_job_that_was_out_of_reach(run_dag, conn, server, jobs, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.client.jobs.job.PATIENCE_SECONDS", 0)
    faults = [True] * 5
    server.gate = lambda request: jobs.is_poll(request) and faults and faults.pop() and not request.reply(502)
    run = run_dag(long_dag(conn, jobs, retries=1, arguments={"a": 1}))
    assert (run.value("call"), run.tries("call"), server.executions["long"]) == ({"a": 1}, 2, 1)


def test_retry_of_an_idempotent_tool_starts_anew_after_its_job_failed(run_dag, conn, server):
    jobs = Jobs(server, "extension")
    jobs.end = "failed"
    run_dag(long_dag(conn, jobs, retries=1, idempotent=True))
    assert server.executions["long"] == 2


def test_plain_tool_runs_in_the_worker_and_says_so(run_dag, conn, payloads, caplog):
    with new_dag() as dag:
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="write", deferrable=True)
    assert (run_dag(dag).state, payloads) == ("success", [])
    assert "nothing to defer" in caplog.text


def provided_token():
    return "token-of-the-callback"


@pytest.mark.parametrize(
    ("provider", "is_installed", "said"),
    [
        (provided_token, True, None),
        (provided_token, False, "triggerer cannot import the token_provider"),
        (lambda: provided_token(), True, "cannot be deferred, so it waits in the worker"),
    ],
)
def test_token_provider_serves_every_poll(
    run_dag, conn, server, payloads, caplog, monkeypatch, provider, is_installed, said
):
    jobs, refused = Jobs(server, "vendor"), []
    server.gate = lambda request: (
        request.headers["authorization"] != f"Bearer {provided_token()}"
        and not refused.append(request.reply(401))
    )
    monkeypatch.setattr(MCPToolOperator, "hook", MCPHook(conn, token_provider=provider))
    if not is_installed:
        monkeypatch.setattr(
            "airflow_provider_mcp.operators.tool.token_provider_field", lambda _: {"token_provider": "gone:f"}
        )
    run = run_dag(long_dag(conn, jobs, deferrable=True, arguments={"a": 1}))
    assert (run.value("call"), refused, len(payloads)) == ({"a": 1}, [], int(provider is provided_token))
    assert said in caplog.text if said else "worker" not in caplog.text
    assert provided_token() not in str(payloads)
