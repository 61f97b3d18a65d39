"""Tasks of real servers, under a real scheduler and triggerer."""

import itertools
import re

import pytest
from playwright.sync_api import expect

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_3_PLUS
from demo.processes import wait_for
from tests.peers.programs import NODE_ENV, node_program
from tests.peers.screens import task_tab
from tests.servers.jobs import QUESTION, Jobs
from tests.servers.scripted import ScriptedServer, structured

READ_ONLY = {"readOnlyHint": True}


@pytest.fixture(scope="module")
def airflow(live, fastmcp_url, everything_url):
    live.add_connection("fastmcp", fastmcp_url)
    live.add_connection("everything", everything_url)
    return live


@pytest.fixture
def count(connect, fastmcp_url):
    hook = MCPHook(connect(fastmcp_url))
    return lambda event, add=0: hook.call_tool("count", {"event": event, "add": add}).value


def work(airflow, dag_id, name):
    return airflow.trigger(dag_id, conn="fastmcp", tool="work", arguments={"name": name})


def research(airflow, dag_id, **arguments):
    return airflow.trigger(dag_id, conn="everything", tool="simulate-research-query", arguments=arguments)


def test_hook_waits_for_a_task_on_stdio_and_answers_its_question(connect):
    hook = MCPHook(connect(command=node_program("mcp-server-everything"), args="stdio", env=NODE_ENV))
    arguments = {"topic": "python", "ambiguous": True}
    assert (
        "python (snake)"
        in hook.call_tool("simulate-research-query", arguments, answers={"interpretation": "snake"}).text
    )


def test_calls_outlive_the_triggerer_and_are_started_once(airflow, count):
    runs = [work(airflow, "deferred", "restart"), research(airflow, "deferred", topic="tides")]
    for run in reversed(runs):
        run.wait_for_task("call", "deferred")
    triggerer = airflow.airflow.services["triggerer"]
    triggerer.stop(grace=0)
    triggerer.start()
    count("restart released", 1)
    assert [run.wait() for run in runs] == ["success"] * 2
    assert (runs[0].value("call"), count("restart started")) == ("restart []", 1)
    assert "Research Report: tides" in runs[1].value("call")
    assert runs[1].log("call").count("The server started the task") == 1


def test_retry_after_a_kill_attaches_and_a_clear_starts_anew(airflow, count):
    run = work(airflow, "in_worker", "kill")
    run.wait_for_task("call", "running")
    wait_for(lambda: ": working" in run.log("call"), "the first poll")
    run.kill("call")
    count("kill released", 1)
    assert (run.wait(), run.instance("call")["try_number"], count("kill started")) == ("success", 2, 1)
    run.clear()
    assert (run.wait(), count("kill started")) == ("success", 2)


def test_timeout_of_a_deferred_task_cancels_at_the_server(airflow, count):
    run = work(airflow, "impatient", "timeout")
    assert run.wait() == "failed"
    assert "ran past its execution_timeout" in run.error("call")
    wait_for(lambda: count("timeout cancelled"), "the cancellation", 30)


@pytest.mark.parametrize(("dag_id", "state"), [("in_worker", "running"), ("deferred", "deferred")])
def test_marking_a_task_as_failed_cancels_at_the_server(airflow, count, dag_id, state):
    if state == "deferred" and not AIRFLOW_V_3_3_PLUS:
        pytest.skip("Triggers learn of a kill since Airflow 3.3.")
    run = work(airflow, dag_id, state)
    run.wait_for_task("call", state)
    wait_for(lambda: run.log("call").count(": working") > (state == "deferred"), "the polling", 60)
    run.set_state("call", "failed")
    wait_for(lambda: count(f"{state} cancelled"), "the cancellation", 60)


def test_keys_of_airflows_own_encoding_do_not_harm_the_triggerer(airflow, count):
    server = airflow.server
    server.add_tool(
        "is_ready", lambda _: structured({"ready": server.executions["is_ready"] > 2}), annotations=READ_ONLY
    )
    run = airflow.trigger("awkward_keys")
    run.wait_for_task("call", "deferred")
    count("awkward released", 1)
    assert (run.wait(), run.value("call")) == ("success", "awkward ['__type', '__var']")
    sent = [arguments for name, arguments in server.calls if name == "is_ready"]
    assert sent == [{"__type": "datetime", "__var": "no date"}] * 4


def test_sensor_reschedules(airflow):
    polls = itertools.count(1)
    airflow.server.add_tool("polls", lambda _: structured({"n": next(polls)}), annotations=READ_ONLY)
    run = airflow.trigger("rescheduled")
    assert (run.wait(), run.value("wait")) == ("success", {"n": 2})
    assert "Rescheduling task" in run.log("wait")


def test_person_answers_a_plain_call(airflow):
    run = airflow.trigger("asking", conn="sdk", tool="order", arguments={"item": "paper"})
    form = run.answer("call", "Accept", approver="Ada", copies=3)
    question, _, _ = form["body"].partition("\n\n")
    assert (question, form["params"]["copies"]["value"]) == ("Who approves this order?", 2)
    assert (run.wait(), run.value("call")) == ("success", {"item": "paper", "approver": "Ada", "copies": 3})


@pytest.mark.parametrize("option", ["Decline", "Cancel"])
def test_person_refuses(airflow, option):
    def ask_once(request):
        question = {"resultType": "input_required", "inputRequests": {"count": QUESTION}}
        replies = request.params.get("inputResponses")
        return structured(replies) if replies else question

    with ScriptedServer() as server:
        server.stateless, server.methods = True, {"tools/call": ask_once}
        run = airflow.trigger(
            "asking", conn=airflow.add_connection(option, server.url), tool="write", arguments={}
        )
        assert run.answer("call", option, n=1)["subject"] == f"Tool write on connection {option} asks"
        assert (run.wait(), run.value("call")) == ("success", {"count": {"action": option.lower()}})


def test_person_answers_two_questions_of_one_task(airflow):
    def ask_twice(request):
        replies = request.params.get("inputResponses") or {}
        if "second" in replies:
            return structured(replies)
        key = "second" if replies else "first"
        question = QUESTION | {"params": QUESTION["params"] | {"message": f"The {key} count?"}}
        return {"resultType": "input_required", "inputRequests": {key: question}}

    with ScriptedServer() as server:
        server.stateless, server.methods = True, {"tools/call": ask_twice}
        conn = airflow.add_connection("twice", server.url)
        run = airflow.trigger("asking", conn=conn, tool="write", arguments={})
        assert run.answer("call", "Accept", n=1)["body"].startswith("The first count")
        wait_for(lambda: "second" in run.get("/taskInstances/call/-1/hitlDetails")["body"], "the next form")
        run.answer("call", "Accept", n=2)
        assert (run.wait(), run.value("call")["second"]["content"]) == ("success", {"n": 2})
        assert [asked["answer"] for asked in run.value("call", "mcp_call")["questions"]] == [
            {"n": 1},
            {"n": 2},
        ]


def test_person_answers_inside_a_task_of_the_extension(airflow):
    run = airflow.trigger("asking", conn="fastmcp", tool="approve", arguments={})
    run.answer("call", "Accept", name="Ada")
    assert (run.wait(), run.value("call")) == ("success", "approved by Ada")


def test_person_answers_inside_a_task_of_a_session(airflow):
    run = research(airflow, "asking", topic="python", ambiguous=True)
    run.answer("call", "Accept", interpretation="snake")
    assert run.wait() == "success"
    assert "python (snake)" in run.value("call")


@pytest.mark.parametrize(("option", "state"), [("Accept", "completed"), ("Decline", "working")])
def test_reply_that_comes_after_the_task_has_stopped_asking_fails(airflow, option, state):
    with ScriptedServer() as server:
        jobs = Jobs(server, "extension", polls=0)
        jobs.end = "input_required"
        conn = airflow.add_connection(f"late_{state}", server.url)
        run = airflow.trigger("asking", conn=conn, tool="long", arguments={"a": 1})
        run.wait_for_task("call", "awaiting_input", "deferred")
        jobs.end = state
        run.answer("call", option, n=1)
        assert run.wait() == "failed"
        assert "the person's reply came too late" in run.error("call")
        (question,) = run.value("call", "mcp_call")["questions"]
        assert question["problem"] == "The reply did not reach the tool."
        assert (jobs.updates, jobs.cancelled) == ([], ["job-1"] * (state == "working"))
        if state == "completed":
            run.clear()
            assert (run.wait(), run.value("call"), server.executions["long"]) == ("success", {"a": 1}, 1)


def test_question_that_nobody_answers_fails_in_time_and_stays_on_the_tab(airflow, sign_in):
    run = airflow.trigger("asking_briefly", conn="fastmcp", tool="approve", arguments={})
    assert run.wait() == "failed"
    assert "nobody answered" in run.error("call")
    cells = task_tab(sign_in(), airflow, run, "call").get_by_role("cell")
    expect(cells.filter(has_text=re.compile("^Nobody answered$"))).to_be_visible()


def test_question_in_an_open_request_cannot_wait_and_is_shown(airflow):
    run = airflow.trigger("asking", conn="everything", tool="trigger-elicitation-request", arguments={})
    assert run.wait() == "failed"
    assert "cannot wait for a person in an open request" in run.error("call")
