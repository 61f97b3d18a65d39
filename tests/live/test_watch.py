"""A watch under a real triggerer and scheduler."""

from datetime import UTC, datetime

import pytest

from demo.processes import wait_for
from tests.servers.issues import Issues

DAGS = ("triage", "archive")


@pytest.fixture
def issues(live, server):
    live.add_connection("watched", server.url)
    yield Issues(server, 3, annotations={"readOnlyHint": True})
    for dag_id in DAGS:
        live.pause(dag_id, True)


def test_new_rows_reach_each_dag_once_and_a_cleared_run_gets_the_same(live, server, issues):
    def let_it_look():
        before = len(server.calls)
        wait_for(lambda: len(server.calls) >= before + 8, "further looks")

    def add(*ids):
        """Return the run of each DAG that these rows start."""
        issues.rows = issues.rows + (rows := [{"id": name, "at": 0} for name in ids])
        return [wait_for(lambda d=dag_id: run_with(d, rows), f"{ids} in {dag_id}") for dag_id in DAGS]

    def run_with(dag_id, rows):
        return next((run for run, got in live.deliveries(dag_id) if got == rows), None)

    def delivered(dag_id):
        return [[row["id"] for row in rows] for _, rows in live.deliveries(dag_id)]

    live.wait_for_dag("triage")
    assert live.watch("live_issues")["state"] == "paused"
    started = datetime.now(UTC)
    for dag_id in DAGS:
        live.pause(dag_id, False)
    live.parse_again("triage")  # Airflow adds a watcher's trigger only when it parses the file.
    watch = wait_for(lambda: (now := live.watch("live_issues"))["good_look_at"] and now, "the baseline")
    assert (watch["state"], watch["error"], watch["dag_ids"]) == ("watching", None, sorted(DAGS))
    assert datetime.fromisoformat(watch["good_look_at"]) > started
    live.parse_again("triage")
    let_it_look()
    assert [live.runs_of(dag_id) for dag_id in DAGS] == [[], []]

    first, _ = add("a", "{{ b }}")
    add("c")
    first.wait()
    first.clear()
    wait_for(lambda: first.instance("changes")["try_number"] == 2, "the second try")
    assert first.wait() == "success"
    assert first.value("changes", "mcp_call")["watch"]["kept_from_try"] == 1
    for dag_id in DAGS:
        assert delivered(dag_id) == [["a", "{{ b }}"], ["c"]]
        assert live.api.get(f"/dags/{dag_id}/dagVersions").json()["total_entries"] == 1


def test_example_is_set_off_by_report_reading(live):
    live.wait_for_dag("report_reading")
    wait_for(lambda: live.watch("new_reading")["good_look_at"], "the baseline")
    assert live.trigger("report_reading", city="Madrid", fahrenheit=95).wait() == "success"
    ((run, rows),) = wait_for(lambda: live.deliveries("dress_for_new_readings"), "the watch's run")
    assert ([row["city"] for row in rows], run.wait()) == (["Madrid"], "success")
    assert run.value("what_to_wear", map_index=0)["advice"] == "a T-shirt"
