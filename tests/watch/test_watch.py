import json
import logging
import sys
import threading

import psutil
import pytest

from airflow_provider_mcp import MCPWatch, parsers
from airflow_provider_mcp.watch import watcher as watch_module
from airflow_provider_mcp.watch.state import WatchState
from airflow_provider_mcp.web.pages import watches
from demo.processes import wait_for
from tests.conftest import SERVERS
from tests.dag_runs import new_dag
from tests.servers.issues import BY_CURSOR, Issues
from tests.servers.scripted import text
from tests.watch.watching import Watching

pytestmark = pytest.mark.usefixtures("run_dag", "quick_retries")


@pytest.fixture
def issues(server):
    return Issues(server, 60, annotations={"readOnlyHint": True})


@pytest.fixture
def watch(conn, tmp_path):
    def build(conn_id=conn, **options):
        listing = {"tool": "list_issues", "rows": "issues", "paging": BY_CURSOR, "key": "id"}
        defaults = {} if {"tool", "uri"} & options.keys() else listing
        return MCPWatch(conn_id, name=tmp_path.name, **defaults | {"poll_interval": 0.02} | options)

    return build


def let_it_look(server, method="tools/call"):
    """Wait until a whole look has begun and ended."""
    before = len(server.seen(method))
    wait_for(lambda: len(server.seen(method)) >= before + 6, "further looks")


def changes(run_dag, watch, reader="a"):
    with new_dag(f"{watch.name}_{reader}") as dag:
        watch.changes()
    return [row["id"] for row in run_dag(dag).value("changes") or ()]


def test_only_a_new_row_wakes_and_a_quiet_watch_writes_nothing(watch, issues, server, caplog):
    caplog.set_level(logging.INFO)
    with Watching(watch()) as watching:
        status = watching.state.status()
        caplog.clear()
        let_it_look(server)
        assert (watching.state.status(), caplog.text) == (status, "")
        issues.rows[0]["at"] = 7
        gone = issues.rows.pop()
        let_it_look(server)
        issues.rows.append(gone)
        let_it_look(server)
        assert watching.reasons == []
        issues.rows.append({"id": "new", "at": 0})
        watching.wait_for_events(1)
        let_it_look(server)
        assert watching.reasons == ["change"]
    assert (len(server.seen("initialize")), server.sessions) == (1, set())


def test_running_watch_that_is_told_to_forget_starts_afresh(watch, issues, server, monkeypatch):
    monkeypatch.setattr(watch_module, "HEARTBEAT_SECONDS", 3)
    with Watching(watch()) as watching:
        state, before = watching.state, watching.state.baseline().id
        for kind in ("watch_baseline", "watch_receipts", "watch"):
            state._stored(kind).delete()
        status = watching.wait_for_status(lambda status: status and status.baseline != before)
        assert (status.baseline, state.receipts(), watching.reasons) == (state.baseline().id, {}, [])


def test_many_watches_share_the_heartbeats_of_a_minute(watch, issues, monkeypatch):
    monkeypatch.setattr(watch_module.Watcher, "_running", set(range(599)))
    with Watching(watch()) as watching:
        status = watching.state.status()
    assert status.due_at - status.good_look_at == pytest.approx(180, abs=20)


def test_fault_shows_and_neither_wakes_nor_ends_the_watch(watch, issues, server):
    with Watching(watch()) as watching:
        good = server.handlers["list_issues"]
        server.handlers["list_issues"] = lambda _: text("Error: no such table")
        status = watching.wait_for_status(lambda status: status.error)
        assert "Error: no such table" in status.error
        assert status.good_look_at
        server.gate = lambda request: request.reply(401) or True
        watching.wait_for_status(lambda status: "401" in status.error)
        assert watching.reasons == []
        issues.rows.append({"id": "new", "at": 0})
        server.handlers["list_issues"], server.gate = good, lambda _: False
        assert watching.wait_for_events(1) == ["change"]
        assert watching.state.status().error is None


def test_server_that_hangs_is_not_taken_for_a_dead_triggerer(watch, server, monkeypatch):
    monkeypatch.setattr(watch_module, "SLOW_LOOK_SECONDS", 0.05)
    answers, shown, store = threading.Semaphore(0), [], WatchState.set_status

    def note(state, status):
        store(state, status)
        shown.append(watches._state(status, is_paused=False))

    monkeypatch.setattr(WatchState, "set_status", note)
    server.add_tool("hangs", lambda _: answers.acquire(timeout=120) and text("same"))
    with Watching(watch(tool="hangs", idempotent=True)) as watching:
        for looks in range(3):
            wait_for(lambda n=looks: (shown.count("watching"), shown[-2:]) == (n, ["slow"] * 2), "reports")
            answers.release()
        answers.release(1000)
    assert (set(shown), watching.reasons) == ({"slow", "watching"}, [])


def test_tool_that_may_write_is_never_called(watch, server):
    with Watching(watch(tool="write")) as watching:
        assert "set idempotent=True" in watching.state.status().error
    assert not server.calls


def test_restart_wakes_for_what_was_missed_and_for_nothing_else(watch, issues, server, run_dag):
    with Watching(watch()):
        pass
    issues.rows.append({"id": "while down", "at": 0})
    with Watching(watch()) as watching:
        assert watching.wait_for_events(1) == ["change"]
    # That event is lost.
    with Watching(watch(poll_interval=0.03)) as watching:
        assert watching.wait_for_events(1) == ["reminder"]
    assert changes(run_dag, watch()) == ["while down"]
    with Watching(watch()) as watching:
        let_it_look(server)
        assert watching.reasons == []


def test_dag_that_is_behind_is_reminded_until_it_is_given_up(watch, issues, server, run_dag, monkeypatch):
    monkeypatch.setattr(watch_module, "FIRST_REMINDER_SECONDS", 0.05)
    with Watching(watch()):
        pass
    assert changes(run_dag, watch(), "a") == changes(run_dag, watch(), "paused") == []
    issues.rows.append({"id": "new", "at": 0})
    with Watching(watch()) as watching:
        assert watching.wait_for_events(2)[:2] == ["change", "reminder"]
    assert changes(run_dag, watch(), "a") == ["new"]
    monkeypatch.setattr(watch_module, "GIVE_UP_SECONDS", 0)
    with Watching(watch()) as watching:
        wait_for(lambda: len(watching.state.receipts()) == 1, "the paused DAG to be given up")
        count = len(watching.wait_for_events(3))
        let_it_look(server)
        assert watching.reasons == ["reminder"] * count
    assert changes(run_dag, watch(), "paused") == ["new"]


def test_edit_passes_over_no_row(watch, issues, server, run_dag):
    with Watching(watch(arguments={"since": 3})):
        issues.rows.append({"id": "delivered", "at": 70})
    assert changes(run_dag, watch(arguments={"since": 3})) == ["delivered"]
    issues.rows.append({"id": "waiting", "at": 71})
    with Watching(watch(arguments={"since": 2})) as watching:
        assert watching.wait_for_events(1)[0] == "change"
    assert changes(run_dag, watch(arguments={"since": 2})) == [2, "waiting"]
    with Watching(watch(key="at")) as watching:
        assert "state forget --watch" in watching.wait_for_status(lambda status: status.error).error


def test_parser_runs_in_the_trigger(watch, server):
    table = ["id,seen_at", "1,08:00"]
    server.add_tool("read", lambda _: text("\n".join(table)), annotations={"readOnlyHint": True})
    with Watching(watch(tool="read", parser=parsers.Table(types={"id": int}), key="id")) as watching:
        table[1] = "1,09:00"
        let_it_look(server)
        assert watching.reasons == []
        table.append("2,09:00")
        assert watching.wait_for_events(1) == ["change"]


@pytest.mark.parametrize("is_stateless", [False, True])
def test_subscription_makes_it_look_sooner(watch, server, is_stateless, monkeypatch):
    monkeypatch.setattr(watch_module, "MIN_PAUSE_SECONDS", 0)
    state, streams = {"text": "one"}, []

    def stream(request):
        request.start_stream()
        streams.append(request)
        request.hang()

    server.stateless, server.capabilities = is_stateless, {"resources": {"subscribe": True}}
    server.methods["resources/read"] = lambda _: {"contents": [{"uri": "note://a", **state}]}
    server.methods["resources/subscribe"] = lambda _: {}
    server.script("subscriptions/listen" if is_stateless else "GET", stream)
    with Watching(watch(uri="note://a", poll_interval=3600)) as watching:
        method = "subscriptions/listen" if is_stateless else "resources/subscribe"
        wait_for(lambda: streams and server.seen(method), "the subscription")
        assert "note://a" in json.dumps(server.seen(method)[0].params)
        state["text"] = "two"
        update = {"method": "notifications/resources/updated", "params": {"uri": "note://a"}}
        streams[0].event({"jsonrpc": "2.0", **update})
        assert watching.wait_for_events(1) == ["change"]


def test_stdio_server_is_watched_and_ends_with_the_watch(watch, connect):
    conn_id = connect(transport="stdio", command=sys.executable, args=[str(SERVERS / "sdk_server.py")])
    before = set(psutil.Process().children())
    with Watching(watch(conn_id, tool="say", arguments={"text": "hi"}, idempotent=True)) as watching:
        assert watching.state.status().error is None
        children = set(psutil.Process().children()) - before
        assert children
    wait_for(lambda: not any(child.is_running() for child in children), "the server to end")
