"""What the task's tab is told, against what a clear then does at the server."""

import json
import os
import signal
from datetime import timedelta

import httpx
import pytest
from airflow.models import Log
from airflow.utils.session import create_session

from airflow_provider_mcp import MCPBatchOperator, MCPExtractOperator, MCPToolOperator, paging
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_4_PLUS
from tests.dag_runs import clear_and_run, new_dag
from tests.servers.faults import AFTER_RUNNING
from tests.servers.scripted import structured, text
from tests.state.test_upkeep import run_id_of
from tests.stored_rows import change_instances

pytestmark = pytest.mark.usefixtures("quick_retries")

LOST = AFTER_RUNNING["dropped socket"]
ITEMS = [{"n": n} for n in range(10)]
OWN_PAGE = {"x-mcp-page": "1"}


def turn_away(request):
    request.reply(429, retry_after=999)


def broken(text):
    raise ValueError


class Tab:
    def __init__(self, api_server, dag, run):
        self._server, self.dag, self.run = api_server, dag, run
        self._names = {"dag_id": dag.dag_id, "run_id": run_id_of(run), "task_id": "call"}

    def ask(self, method="GET", tail="", role="admin", headers=None, **more):
        headers = {"authorization": f"Bearer {self._server.token(f'an {role}', role)}"} | (headers or {})
        url = f"{self._server.url}/mcp-provider/ui/api/task{tail}"
        return httpx.request(method, url, params=self._names, headers=headers, timeout=60, **more)

    def __getitem__(self, name):
        return self.ask().raise_for_status().json()[name]

    def settle(self, write, has_run, headers=OWN_PAGE, role="admin"):
        said = {"key": write["key"], "stamp": write["stamp"], "has_run": has_run}
        return self.ask("POST", "/settle", role, headers, json=said)

    @property
    def sent(self):
        return [[(to["calls"], to["times"]) for to in one["sent"]] for one in self["tries"]]


@pytest.fixture
def tab_of(api_server, run_dag, conn):
    def run(operator=MCPToolOperator, **options):
        with new_dag() as dag:
            operator(task_id="call", **{"mcp_conn_id": conn, "tool": "write"} | options)
        return Tab(api_server, dag, run_dag(dag))

    return run


def test_task_is_not_taken_for_a_sync_by_its_name(tab_of, server):
    class SyncContactsOperator(MCPToolOperator):
        pass

    server.script("tools/call", LOST)
    assert "sends the unknown write again" in tab_of(SyncContactsOperator)["outlook"]


def test_success_before_a_clear_is_listed_and_not_denied(tab_of, server):
    tab = tab_of()
    server.gate = lambda request: not turn_away(request)
    assert clear_and_run(tab.dag).state == "failed"
    assert [(one["try_number"], one["state"]) for one in tab["tries"]] == [(1, "success"), (2, "failed")]
    assert ("what try 1 has written" if AIRFLOW_V_3_4_PLUS else "what has run in try 1") in tab["outlook"]


def test_task_that_never_reached_its_tool_is_safe_to_clear(tab_of, server):
    server.gate = lambda request: not turn_away(request)
    tab = tab_of(retries=1)
    assert (tab.sent, tab["outlook"]) == ([[], []], "No write has run, so it is safe to clear the task.")


def test_each_time_that_an_idempotent_tool_was_sent_is_counted(tab_of, server):
    server.add_tool("write", annotations={"idempotentHint": True})
    server.script("tools/call", lambda request: request.reply(429), *[LOST] * 20)
    tab = tab_of(retries=1)
    assert (tab.sent, server.executions["write"]) == ([[(1, 4)], [(1, 5)]], 9)
    assert "calls of tries 1, 2, which are marked as safe to repeat" in tab["outlook"]


def test_batch_that_is_safe_to_repeat_tells_how_far_it_came(tab_of, server):
    server.script("tools/call", *[server.serve] * 3, turn_away)
    tab = tab_of(MCPBatchOperator, arguments=ITEMS, idempotent=True, concurrency=1)
    assert (tab.sent, server.executions["write"]) == ([[(3, 3)]], 3)
    assert "sends again the calls of try 1" in tab["outlook"]


@pytest.mark.parametrize(
    ("options", "mark", "said", "executions"),
    [
        ({}, "failed", "Clearing the task sends the finished write again.", 2),
        ({"once": True}, "failed", "Clearing the task keeps the finished write", 1),
        (
            {"parser": broken},
            "success",
            "keeps the finished write whose arguments are the same. That ends",
            1,
        ),
        ({"parser": broken, "do_xcom_push": False}, "failed", "does not send the finished write", 1),
        ({"fail_if": "`true`"}, "success", "sends the failed write again", 2),
    ],
)
def test_clear_after_a_mark_does_what_the_tab_has_said(tab_of, server, options, mark, said, executions):
    tab = tab_of(**options)
    change_instances(tab.dag, state=mark)
    assert said in tab["outlook"]
    clear_and_run(tab.dag)
    assert server.executions["write"] == executions


def test_tab_follows_a_ledger_that_is_forgotten(tab_of, cli):
    tab = tab_of(parser=broken)
    assert ("keeps the finished write" in tab["outlook"], "kept result" in tab["cause"]) == (True, False)
    cli("state", "forget", "--dag", tab.dag.dag_id)
    assert tab["outlook"] == "Clearing the task sends the finished write again."


def test_retry_that_is_due_is_told_apart_from_a_failure_and_from_a_clear(tab_of, server):
    server.script("tools/call", LOST)
    tab = tab_of()
    change_instances(tab.dag, state="up_for_retry")
    assert tab["status"] == "up for retry"
    assert tab["outlook"] == "The next try does not send the unknown write until settled."
    tab.settle(tab["ledger"]["unknown"][0], has_run=False).raise_for_status()
    assert tab["outlook"] == "The next try sends the unknown write again."


def test_only_who_may_clear_settles_and_only_from_our_page(tab_of, server):
    server.script("tools/call", LOST)
    tab = tab_of(arguments={"name": "ann", "password": "hunter2-hunter2"})
    (write,) = tab["ledger"]["unknown"]
    assert write["arguments"] == {"name": "ann", "password": "***"}
    assert "clear tasks" in tab.ask(role="viewer").json()["obstacle"]
    for asker in (
        {"role": "viewer"},
        {"headers": {}},
        {"headers": OWN_PAGE | {"sec-fetch-site": "same-site"}},
    ):
        assert tab.settle(write, True, **asker).status_code == 403
    assert tab["ledger"]["settled"] == []
    assert tab.settle(write, True, role="user").status_code == 200
    with create_session() as session:
        (event,) = session.query(Log).filter_by(event="mcp_write_settled", dag_id=tab.dag.dag_id)
        assert (event.owner, event.task_id, json.loads(event.extra)["has_run"]) == ("an user", "call", True)


def test_second_click_and_stale_page_change_nothing(tab_of, server):
    server.script("tools/call", LOST, LOST)
    tab = tab_of()
    (write,) = tab["ledger"]["unknown"]
    assert [tab.settle(write, False).status_code for _ in range(2)] == [200, 200]
    assert "an admin has settled it meanwhile" in tab.settle(write, True).json()["detail"]
    clear_and_run(tab.dag)
    assert "Try 2 has sent it meanwhile" in tab.settle(write, False).json()["detail"]
    assert [(word["try"], word["has_run"]) for word in tab["ledger"]["settled"]] == [(1, False)]


def test_earlier_error_keeps_its_cause(tab_of, server):
    server.add_tool(
        "read",
        lambda _: text("Traceback. " * 100 + "no such table") | {"isError": True},
        annotations={"readOnlyHint": True},
    )
    tab = tab_of(tool="read", retries=1)
    assert tab.run.record("call")["earlier_tries"][0]["error"]["message"].endswith("no such table")


def test_every_failed_item_is_listed_with_its_short_arguments(tab_of):
    items = [{"body": "long " * 500, "n": n} for n in range(60)]
    options = {"fail_if": "`true`", "max_failures": 60}
    tab = tab_of(MCPBatchOperator, tool="read", arguments=items, **options)
    assert [one["arguments"]["n"] for one in tab.ask(tail="/failures").json()] == list(range(60))


def test_timeout_names_the_tool_and_no_process(tab_of, server):
    # The signal is Airflow's own for a time that is up.
    server.script("tools/call", lambda request: (os.kill(os.getpid(), signal.SIGALRM), request.hang()))
    tab = tab_of(tool="read", execution_timeout=timedelta(hours=1))
    assert (tab["record"]["ended_by"], "PID" in tab["cause"]) == ("timeout", False)
    assert "ran past its execution_timeout" in tab["cause"]


def test_failed_extract_has_the_request_that_failed(tab_of, server):
    pages = {1: structured({"rows": [{"id": 1}]}), 2: text("no such page") | {"isError": True}}
    server.add_tool("read", lambda asked: pages[asked["page"]], annotations={"readOnlyHint": True})
    server.script("tools/call", server.serve, lambda request: request.reply(429))
    record = tab_of(MCPExtractOperator, tool="read", paging=paging.PageNumber("page"), rows="rows")["record"]
    assert (record["extract"]["failed_page"], "uri" in record["extract"]) == (2, False)
    assert [bool(attempt["error"]) for attempt in record["attempts"]] == [True, False]
