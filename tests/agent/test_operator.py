import re

import pytest
from airflow.providers.common.ai.operators.agent import AgentOperator

from airflow_provider_mcp import MCPAgentOperator, MCPAgentToolset
from tests.dag_runs import new_dag
from tests.servers.faults import AFTER_RUNNING
from tests.servers.model import Model, Next, in_turn
from tests.servers.scripted import ScriptedServer, text


@pytest.fixture
def model(connect):
    with Model() as running:
        connect(conn_id="llm", **running.connection, **running.extra)
        yield running


@pytest.fixture
def ask(run_dag, conn, model):
    def run(plan, **options):
        model.plan = plan
        with new_dag() as dag:
            MCPAgentOperator(
                task_id="agent", llm_conn_id="llm", prompt="Go.", **{"mcp_conn_ids": conn} | options
            )
        return run_dag(dag)

    return run


def steps_of(run):
    return [(step["tool"], step["status"]) for step in run.record("agent")["steps"]]


def test_only_read_only_tools_are_offered_or_run_on_one_session(ask, model, server):
    run = ask(in_turn(("write", {}), ("read", {"password": "hunter2-hunter2"}), ("read", {"a": 1})))
    assert (run.value("agent"), model.offered()) == ('{"a":1}', ["read"])
    assert (server.executions, len(server.seen("initialize")), server.sessions) == ({"read": 2}, 1, set())
    assert steps_of(run) == [("write", "failed"), ("read", "success"), ("read", "success")]
    assert "hunter2" not in str(run.record("agent"))


def test_answer_that_xcom_would_take_for_a_stored_value_is_refused(ask, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.operators.output.is_xcom_reference", '{"a":1}'.__eq__)
    assert "xcom_objectstorage_path" in ask(in_turn(("read", {"a": 1}))).error("agent")


def test_no_tool_to_offer_is_a_clear_error(ask, server):
    del server.tools["read"]
    run = ask(in_turn(), retries=1)
    assert ("none is marked read-only" in run.error("agent"), run.tries("agent")) == (True, 1)


def test_names_that_collide_or_that_apis_refuse_are_mapped(ask, conn, connect, model, server):
    server.add_tool("files/get it", lambda _: text("got it"))

    def plan(prompt, replies):
        if len(replies) < len(model.offered()):
            raise Next(model.offered()[len(replies)], {})
        return "done"

    with ScriptedServer() as other:
        ask(
            plan,
            mcp_conn_ids=[conn, connect(other.url, conn_id="other")],
            allowed_tools=["read", f"{conn}/files*"],
        )
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in model.offered())
    assert (server.executions, other.executions) == ({"read": 1, "files/get it": 1}, {"read": 1})


def test_tool_error_and_a_cut_result_reach_the_model(ask, server):
    server.add_tool("refuse", lambda _: text("no such table") | {"isError": True})
    server.add_tool("flood", lambda _: text("x" * 1000))
    assert "no such table" in ask(in_turn(("refuse", {})), allowed_tools="*").value("agent")
    cut = ask(in_turn(("flood", {})), allowed_tools="*", max_result_chars=10).value("agent")
    assert cut == "xxxxxxxxxx\n[Cut: this is the first 10 of 1000 characters.]"


def test_endless_loop_fails_at_the_default_limit_and_keeps_its_trace(ask):
    run = ask(in_turn(*[("read", {})] * 99))
    assert ("request_limit of 25" in run.error("agent"), len(steps_of(run))) == (True, 25)


def test_unknown_outcome_of_a_write_ends_the_loop(ask, server):
    server.script("tools/call", AFTER_RUNNING["dropped socket"])
    run = ask(in_turn(("write", {}), ("write", {})), allowed_tools="write", retries=1)
    assert (run.state, run.tries("agent"), server.executions["write"]) == ("failed", 1, 1)


@pytest.mark.parametrize(("durable", "state"), [(False, "failed"), (True, "success")])
def test_retry_does_not_repeat_a_write(ask, server, durable, state, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__COMMON_AI__DURABLE_CACHE_PATH", f"file://{tmp_path}")
    outages = [ConnectionRefusedError()]

    def plan(prompt, replies):
        if replies and outages:
            raise outages.pop()
        return in_turn(("write", {"a": 1}))(prompt, replies)

    run = ask(plan, allowed_tools="write", retries=1, durable=durable)
    assert (run.state, run.tries("agent"), server.executions["write"]) == (state, 2, 1)
    assert steps_of(run) == [("write", state)]


def test_toolset_works_in_the_plain_operator(run_dag, conn, model):
    model.plan = in_turn(("read", {"a": 1}))
    with new_dag(params={"conn": conn}) as dag:
        AgentOperator(
            task_id="agent", llm_conn_id="llm", prompt="Go.", toolsets=[MCPAgentToolset("{{ params.conn }}")]
        )
    assert steps_of(run_dag(dag)) == [("read", "success")]
