"""A stored log of events must open in every later release."""

import json
from pathlib import Path

from airflow_provider_mcp import MCPWatch
from tests.dag_runs import new_dag
from tests.servers.events import NAME, Orders
from tests.watch.watching import Watching

SAMPLE = Path(__file__).with_name("version_1") / "event_log.json"


def test_stored_events_come_and_the_watch_goes_on_from_the_stored_cursor(run_dag, connect, server):
    from airflow.models import Variable

    for name, value in json.loads(SAMPLE.read_text()).items():
        Variable.set(name, json.dumps(value))
    # The server has forgotten the two that are stored.
    Orders(server, kept=1).emit(*"abc")
    watch = MCPWatch(connect(server.url, conn_id="stored"), name="stored_events", event=NAME)
    with Watching(watch):
        assert server.seen("events/poll")[0].params["cursor"] == "2"
    with new_dag("stored_events") as dag:
        watch.changes()
    assert [event["eventId"] for event in run_dag(dag).value("changes")] == ["a", "b", "c"]
