"""Health, for cases that are worked out beforehand. The cluster repeats them on other databases."""

import json
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from airflow.models import TaskInstance
from airflow.sdk import task
from airflow.utils.session import create_session

from airflow_provider_mcp import (
    MCPBatchOperator,
    MCPExtractOperator,
    MCPHook,
    MCPToolOperator,
    MCPToolSensor,
    paging,
)
from airflow_provider_mcp.compat import database
from airflow_provider_mcp.records.summary import Summary, figures
from airflow_provider_mcp.web.pages import routes
from airflow_provider_mcp.web.pages.health import Health
from airflow_provider_mcp.web.pages.recent import Filters
from airflow_provider_mcp.web.pages.records import shown_status
from tests.dag_runs import clear, clear_and_run, new_dag
from tests.servers.faults import AFTER_RUNNING
from tests.servers.scripted import structured, text
from tests.stored_rows import change_instances, change_records


@pytest.fixture
def dag(run_dag, conn, server):
    def look_up(arguments):
        time.sleep(arguments.get("seconds", 0))
        return text("no such row") | {"isError": True} if arguments.get("fail") else structured(arguments)

    server.add_tool("look_up", look_up, annotations={"readOnlyHint": True})
    with new_dag(default_args={"mcp_conn_id": conn}) as dag:
        yield dag


def reader_of(dag):
    return SimpleNamespace(readable_dag_ids=lambda: {dag.dag_id}, may_see_results=lambda _: True)


def tools(dag, **query):
    return {tool["tool"]: tool for tool in routes.health(reader_of(dag), **query)["tools"]}


def counts(dag, **query):
    return {name: (tool["calls"], tool["failures"]) for name, tool in tools(dag, **query).items()}


def listed(dag, **filters):
    calls = routes.calls(reader_of(dag), Filters(**filters))["calls"]
    return {call["task_id"]: call["status"] for call in calls}


def test_percentiles_weigh_each_call_alike():
    now = datetime.now(UTC)
    health, at = Health(now - timedelta(hours=1), timedelta(hours=1)), now.isoformat()
    tasks = [[0.2] * 16 + [4.0] * 4, [0.1] * 1000, *[[9.0]] * 51]
    health.count(
        (None, Summary("batch", "success", at, 1, None, [figures("c", name, at, durations, [])]))
        for durations in tasks
        for name in ("all", *["twenty"] * (len(durations) == 20))
    )
    # Of 1,071 calls, the 1,018th is the second of those that took 4 s.
    assert [(t["calls"], t["p50"], t["p95"]) for t in health.tools()] == [(1071, 0.1, 4.0), (20, 0.2, 4.0)]


def test_batch_counts_each_item_and_its_time(dag, run_dag):
    items = [{"n": n, "seconds": 0.5 * (n < 4), "fail": n >= 17} for n in range(20)]
    MCPBatchOperator(task_id="batch", tool="look_up", arguments=items, on_error="collect")
    assert run_dag(dag).state == "success"
    assert counts(dag) == {"look_up": (20, 3)}
    assert tools(dag)["look_up"]["p95"] >= 0.5
    assert listed(dag, status="failed", tool="look_up") == {"batch": "partly failed"}
    assert listed(dag, status="success") == {}


def test_earlier_try_of_a_batch_counts_its_items(dag, run_dag, server):
    def fail_once(arguments):
        is_first = server.calls.count(("flaky", arguments)) == 1 and arguments["n"] == 9
        return text("busy") | {"isError": True} if is_first else structured(arguments)

    server.add_tool("flaky", fail_once, annotations={"readOnlyHint": True})
    items = [{"n": n} for n in range(10)]
    MCPBatchOperator(task_id="batch", tool="flaky", arguments=items, concurrency=1, retries=1)
    assert run_dag(dag).state == "success"
    assert counts(dag) == {"flaky": (server.executions["flaky"], 1)}
    assert listed(dag, status="failed") == {"batch": "success"}


def test_clear_keeps_the_failure(dag, run_dag, server):
    MCPToolOperator(task_id="call", tool="look_up", arguments={"fail": True})
    assert run_dag(dag).state == "failed"
    with create_session() as session:
        clear(session.query(TaskInstance).filter_by(dag_id=dag.dag_id).all(), session)
    assert (counts(dag), listed(dag)) == ({"look_up": (1, 1)}, {"call": "cleared"})
    change_records(dag, key="gone")  # As when the next try starts.
    assert counts(dag) == {"look_up": (1, 1)}
    server.handlers["look_up"] = structured
    assert clear_and_run(dag).state == "success"
    assert (counts(dag), listed(dag, status="failed")) == ({"look_up": (2, 1)}, {"call": "success"})


def test_pages_and_hook_calls_count_one_by_one(dag, run_dag, conn, server):
    server.add_tool(
        "pages",
        lambda given: structured({"rows": [{"id": n} for n in range(5)][given["at"] :][:2]}),
        annotations={"readOnlyHint": True},
    )
    MCPExtractOperator(task_id="rows", tool="pages", rows="rows", paging=paging.Offset("at"))

    @task
    def own():
        with MCPHook(conn).session() as session:
            for _ in range(60):
                session.call_tool("read")

    own()
    assert run_dag(dag).state == "success"
    assert counts(dag) == {"pages": (server.executions["pages"], 0), "read": (60, 0)}
    assert listed(dag, search="PAG") == {"rows": "success"}
    assert listed(dag, search="ow").keys() == {"rows", "own"}


def test_sensor_counts_its_last_poke_and_its_timeout_is_listed(dag, run_dag):
    MCPToolSensor(task_id="wait", tool="look_up", until="ready", poke_interval=0.05, timeout=0.1)
    assert run_dag(dag).state == "failed"
    assert (counts(dag), listed(dag, status="failed")) == ({"look_up": (1, 0)}, {"wait": "failed"})


def test_task_without_a_record_is_listed(dag, run_dag):
    MCPToolOperator(task_id="call", tool="look_up")
    MCPToolOperator(task_id="failed_before", tool="look_up", arguments={"fail": True})
    task(lambda: None, task_id="not_ours")()
    run_dag(dag)
    change_instances(dag, state="failed")
    change_records(dag, key="gone")
    calls = routes.calls(reader_of(dag), Filters())["calls"]
    assert sorted(call["task_id"] for call in calls) == ["call", "failed_before"]
    assert routes.health(reader_of(dag))["unrecorded"] == 2


def test_period_and_rights_bound_what_is_counted(dag, run_dag):
    for name in ("old", "new"):
        MCPToolOperator(task_id=name, tool="look_up")
    run_dag(dag)
    before = datetime.now(UTC) - timedelta(hours=30)
    change_instances(dag, "old", last_heartbeat_at=before)
    change_records(dag, "old", timestamp=before)
    assert (counts(dag), counts(dag, hours=48)) == ({"look_up": (1, 0)}, {"look_up": (2, 0)})
    stranger = SimpleNamespace(readable_dag_ids=lambda: {dag.dag_id}, may_see_results=lambda _: False)
    assert routes.health(stranger)["tools"] == []


def test_recent_calls_are_in_order_of_their_start_across_pages(dag, run_dag, monkeypatch):
    monkeypatch.setattr(routes, "PAGE_SIZE", 1)
    for name in "abcde":
        MCPToolOperator(task_id=name, tool="look_up")
    run, now = run_dag(dag), datetime.now(UTC)
    # Minutes ago. The task that ended last has started first, and one has lost its record.
    for name, started, ended in (("a", 300, 1), ("b", 5, 4), ("c", 60, 2), ("d", 90, 80), ("e", 70, 65)):
        start, record = now - timedelta(minutes=started), run.record(name)
        record["summary"]["started_at"] = start.isoformat(timespec="milliseconds")
        change_records(dag, name, value=record)
        change_instances(dag, name, start_date=start, last_heartbeat_at=now - timedelta(minutes=ended))
    change_instances(dag, "e", state="failed")
    change_records(dag, "e", key="gone")
    pages = [routes.calls(reader_of(dag), Filters(), page=page) for page in range(5)]
    assert [call["task_id"] for page in pages for call in page["calls"]] == list("bceda")
    assert [page["has_more"] for page in pages] == [True] * 4 + [False]


def test_recent_calls_give_no_advice_on_a_clear_which_may_be_outdated(dag, run_dag, server):
    server.script("tools/call", AFTER_RUNNING["dropped socket"])
    MCPToolOperator(task_id="lost", tool="write")
    assert "clear the task" in run_dag(dag).error("lost")
    (call,) = routes.calls(reader_of(dag), Filters())["calls"]
    assert call["error"]["message"].startswith("Tool 'write'")
    assert "The tool may have run" not in call["error"]["message"]


def test_no_record_is_dropped_silently(dag, run_dag, monkeypatch):
    for name in ("plain", "elsewhere", "released", "foreign"):
        MCPToolOperator(task_id=name, tool="look_up", arguments={"fail": name != "plain"})
    run = run_dag(dag)
    stored = {
        "elsewhere": "file:///store/1",
        "released": {name: value for name, value in run.record("released").items() if name != "summary"},
        "foreign": [1],
    }
    for name, value in stored.items():
        change_records(dag, name, value=value)
    store = {"file:///store/1": run.record("elsewhere")}
    monkeypatch.setattr(database, "xcom_value", lambda row: json.loads(json.dumps(store[row.value])))
    assert (counts(dag), routes.health(reader_of(dag))["unreadable"]) == ({"look_up": (3, 2)}, 1)
    assert listed(dag)["foreign"] == "unreadable"


@pytest.mark.parametrize(
    ("status", "state", "shown"),
    [
        ("waiting", "failed", "failed"),
        ("waiting", "deferred", "waiting"),
        ("waiting", "skipped", "skipped"),
        ("waiting", "success", "marked success"),
        ("success", "failed", "failed"),
        ("failed", None, "cleared"),
        ("failed", "up_for_retry", "up for retry"),
        ("declined", "success", "declined"),
    ],
)
def test_airflows_state_wins_over_an_old_record(status, state, shown):
    assert shown_status(status, state) == shown
