import itertools
import logging
from dataclasses import replace

import pytest

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.exceptions import (
    MCPConfigError,
    MCPOutcomeUnknownError,
    MCPOutputError,
    MCPToolError,
)
from demo.processes import wait_for
from tests.conftest import ERAS
from tests.servers.jobs import FORMS, POLLING, QUESTION, Jobs
from tests.servers.scripted import structured

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture(params=FORMS)
def jobs(request, server):
    return Jobs(server, request.param)


def test_hook_waits_and_logs_each_status_once(conn, server, jobs, caplog):
    caplog.set_level(logging.INFO)
    assert MCPHook(conn).call_tool("long", {"a": 1}, **jobs.options).value == {"a": 1}
    assert server.executions["long"] == 1
    assert caplog.text.count("WORKING" if jobs.form == "vendor" else "working, step one") == 1


def test_failed_job_gives_its_cause(conn, jobs):
    jobs.end = "failed"
    with pytest.raises(MCPToolError, match="out of disk"):
        MCPHook(conn).call_tool("long", **jobs.options)


def test_passing_faults_while_polling_are_outlasted(conn, server, jobs):
    faults = itertools.chain([True] * 7, itertools.repeat(False))
    server.gate = lambda request: jobs.is_poll(request) and next(faults) and not request.reply(502)
    assert MCPHook(conn).call_tool("long", {"a": 1}, **jobs.options).value == {"a": 1}
    assert server.executions["long"] == 1


def test_lost_job_is_a_clear_error(conn, server, jobs):
    server.gate = lambda request: jobs.is_poll(request) and jobs.arguments.clear()
    with pytest.raises(MCPOutcomeUnknownError, match=r"no longer knows the .*job-1.*expired or was lost"):
        MCPHook(conn).call_tool("long", **jobs.options)
    assert server.executions["long"] == 1


def test_question_in_a_task_is_answered_once_though_it_stays_listed(conn, server):
    jobs = Jobs(server, "extension", polls=0)
    statuses = iter(["input_required"] * 3 + ["completed"])
    server.gate = lambda request: jobs.is_poll(request) and setattr(jobs, "end", next(statuses))
    MCPHook(conn).call_tool("long", answers={"n": "2"})
    assert jobs.updates == [{"count": {"action": "accept", "content": {"n": 2}}}]


def test_answer_inside_an_old_task_names_the_task(conn, server):
    jobs = Jobs(server, "session", polls=0)
    jobs.end, meta = "input_required", {"io.modelcontextprotocol/related-task": {"taskId": "job-1"}}

    def ask(request):
        request.start_stream()
        request.event(
            QUESTION | {"jsonrpc": "2.0", "id": "q", "params": QUESTION["params"] | {"_meta": meta}}
        )
        (answer,) = wait_for(lambda: server.seen("POST"), "the answer")
        request.event(request.response(structured(answer.message["result"])))

    server.script("tasks/result", ask)
    answer = MCPHook(conn).call_tool("long", answers={"n": 2}).value
    assert answer == {"action": "accept", "content": {"n": 2}, "_meta": meta}


def test_request_for_an_old_task_is_not_cancelled_by_notification(conn, server):
    Jobs(server, "session")
    server.script("tools/call", lambda request: request.hang())
    with pytest.raises(MCPOutcomeUnknownError):
        MCPHook(conn, call_timeout=1).call_tool("long")
    assert server.seen("notifications/cancelled") == []


def test_task_whose_question_has_no_answer_is_cancelled(conn, server):
    jobs = Jobs(server, "extension", polls=0)
    jobs.end = "input_required"
    with pytest.raises(MCPToolError, match=r"asks 'How many\?' \(fields: n\)"):
        MCPHook(conn).call_tool("long")
    assert jobs.cancelled == ["job-1"]


@pytest.mark.parametrize("era", ERAS)
def test_answers_are_validated_and_take_defaults(connect, sdk_url, era):
    hook = MCPHook(connect(f"{sdk_url}/mcp", protocol_version=era))
    assert hook.call_tool("order", {"item": "ink"}, answers={"approver": "Ada"}).value["copies"] == 2
    with pytest.raises(MCPToolError, match=r"Who approves.*'copies' must be an integer"):
        hook.call_tool("order", {"item": "ink"}, answers={"approver": "Ada", "copies": "many"})


def test_misspelt_status_tool_fails_before_the_job_starts(conn, server):
    Jobs(server, "vendor")
    with pytest.raises(MCPConfigError, match="Did you mean 'job_status'"):
        MCPHook(conn).call_tool("long", job=replace(POLLING, status_tool="job_stats"))
    assert server.executions["long"] == 0


@pytest.mark.parametrize("wrong", [{"status_arguments": "{id: job_id}"}, {"state": "status"}])
def test_expression_that_finds_nothing_shows_the_value(conn, server, wrong):
    Jobs(server, "vendor")
    with pytest.raises(MCPOutputError, match=rf"{next(iter(wrong))}=.* finds no.*(jobId|state)"):
        MCPHook(conn).call_tool("long", job=replace(POLLING, **wrong))


@pytest.mark.parametrize(
    "wrong", [{"state": "a["}, {"finished": []}, {"failed": "completed"}, {"poll_interval": 0}]
)
def test_polling_that_cannot_work_fails_when_it_is_written(wrong):
    with pytest.raises(MCPConfigError):
        replace(POLLING, **wrong)
