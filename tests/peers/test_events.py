"""Watches of events on FastMCP's Events extension."""

import contextlib
import json
import sqlite3

import pytest

from airflow_provider_mcp import MCPWatch
from airflow_provider_mcp.watch import event_feed, watcher
from demo.processes import wait_for
from tests.dag_runs import new_dag
from tests.peers.shop import EVENT, Shop
from tests.watch.watching import Watching

# No test lasts until the second poll, so only the stream can make the watch look again.
NEVER = 3600


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Shop(tmp_path_factory.mktemp("shop"), pace=NEVER) as server:
        yield server


def numbers(events):
    return [event["data"]["number"] for event in events]


def changes(run_dag, watch):
    with new_dag(watch.name) as dag:
        watch.changes(retries=1, retry_delay=0)
    return run_dag(dag)


def test_command_lists_the_events(cli, connect, shop):
    conn = connect(shop.url)
    code, said, _ = cli("events", conn)
    assert (code, EVENT in said, "An order was placed." in said) == (0, True, True)
    (event,) = json.loads(cli("events", conn, "--json")[1])
    assert (event["name"], list(event["inputSchema"]["properties"])) == (EVENT, ["region"])


def test_argument_filters(run_dag, connect, shop):
    watch = MCPWatch(connect(shop.url), name="in_us", event=EVENT, arguments={"region": "us"})
    shop.emit([0], "us")
    with Watching(watch) as watching:
        for number, region in enumerate(["eu", "us", "eu", "us"], 1):
            shop.emit([number], region)
        watching.wait_for_events(1)
    assert numbers(changes(run_dag, watch).value("changes")) == [2, 4]


def test_restart_of_the_server_fails_one_run_and_the_watch_goes_on(run_dag, connect, shop, monkeypatch):
    monkeypatch.setattr(event_feed, "FIRST_REOPENING_SECONDS", 0.1)
    for name in ("DEFAULT_INTERVAL", "MAX_BACKOFF_SECONDS", "FIRST_REMINDER_SECONDS"):
        monkeypatch.setattr(watcher, name, 0.5)
    watch = MCPWatch(connect(shop.url), name="restarted", event=EVENT)
    with Watching(watch) as watching:
        shop.emit([1])
        watching.wait_for_events(1)
        assert numbers(changes(run_dag, watch).value("changes")) == [1]
        before = watching.state.status().wake_up
        shop.stop(grace=0)
        watching.wait_for_status(lambda status: status.error)
        shop.restart()
        told = watching.wait_for_status(lambda status: status.wake_up != before).wake_up
        shop.emit([2, 3])
        watching.wait_for_status(lambda status: status.wake_up != told)
        failed = changes(run_dag, watch)
        assert (failed.state, failed.tries("changes")) == ("failed", 1)
        assert "were lost" in failed.error("changes")
        # The events behind the loss do not wait for the next poll.
        assert watching.wait_for_events(len(watching.reasons) + 1)[-1] == "reminder"
        assert numbers(changes(run_dag, watch).value("changes")) == [2, 3]


@contextlib.contextmanager
def triggerer_killed(live):
    (triggerer := live.airflow.services["triggerer"]).stop(grace=0)
    try:
        yield
    finally:
        # Airflow would take half a minute to see that it is dead.
        database = sqlite3.connect(live.airflow.home / "airflow.db", timeout=60)
        with contextlib.closing(database), database:
            database.execute(
                "UPDATE job SET state = 'failed', end_date = latest_heartbeat WHERE job_type = 'TriggererJob'"
            )
        triggerer.start()


def test_thousand_events_come_once_and_in_order_though_the_triggerer_is_killed(live, shop, request):
    def delivered():
        return [number for _, events in live.deliveries("fulfil") for number in numbers(events)]

    def emit(start, end):
        for first in range(start, end, 50):
            shop.emit(range(first, first + 50))

    def wait_for_delivery(end):
        wait_for(lambda: end - 1 in delivered(), f"event {end - 1}", 240)

    def polls():
        return shop.traffic()["requests"].get("events/poll", 0)

    shop.emit([-1])
    live.add_connection("event_shop", shop.url)
    live.wait_for_dag("fulfil")
    live.pause("fulfil", False)
    request.addfinalizer(lambda: live.pause("fulfil", True))
    live.parse_again("fulfil")  # Airflow adds a watcher's trigger only when it parses the file.
    wait_for(lambda: live.watch("live_orders")["good_look_at"], "the first look", 240)
    assert live.runs_of("fulfil") == []

    for start in (0, 400):
        before = polls()
        emit(start, start + 200)
        wait_for(lambda before=before: polls() > before, "a look, so that the kill comes in the midst of it")
        with triggerer_killed(live):
            emit(start + 200, start + 400)
        wait_for_delivery(start + 400)
    wait_for(lambda: shop.traffic()["streams"], "the stream", 240)
    emit(800, 1000)
    wait_for_delivery(1000)

    wait_for(lambda: all(run["end_date"] for run in live.runs_of("fulfil")), "the runs to end")
    assert {run["state"] for run in live.runs_of("fulfil")} == {"success"}
    assert delivered() == list(range(1000))
