"""A watch while its triggerers and its server die."""

import sys
from pathlib import Path

import pytest
import sqlalchemy

from demo.processes import Service, free_port, wait_for
from tests.cluster.celery_airflow import DATABASE

DAG_ID = "watched_rows"
ROWS = 1000
# The triggerers share a machine, and so a host name. The one that began last has the higher id.
OWNER_AND_NEWEST = sqlalchemy.text("""
    SELECT triggerer_id, (SELECT max(id) FROM job WHERE job_type = 'TriggererJob') FROM trigger
    JOIN asset_watcher ON trigger_id = trigger.id WHERE asset_watcher.name = 'cluster_rows'
""")


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "rows").write_text("-2\n-1\n")
    return tmp_path / "rows"


@pytest.fixture
def rows_server(cluster, listed, tmp_path):
    port = free_port()
    command = [sys.executable, Path(__file__).with_name("rows_server.py"), str(port), listed]
    with Service(command, tmp_path / "server.log") as server:
        cluster.add_connection("rows", f"http://127.0.0.1:{port}/mcp")
        yield server.wait_for_port(port)
        cluster.pause(DAG_ID, True)


@pytest.fixture
def jobs(cluster):
    """Return the job of the triggerer that has the watch, and that of the newest triggerer."""
    engine = sqlalchemy.create_engine(cluster.airflow.env[DATABASE], poolclass=sqlalchemy.NullPool)

    def read():
        with engine.connect() as database:
            return database.execute(OWNER_AND_NEWEST).one()

    return read


@pytest.mark.timeout(600)
def test_each_row_is_delivered_by_one_run(cluster, rows_server, listed, jobs, capsys):
    added = []

    def add(count):
        rows = range(len(added), len(added) + count)
        with listed.open("a") as file:
            file.write("".join(f"{n}\n" for n in rows))
        added.extend(rows)

    def keep_adding_until(condition, what, most):
        """The rows trickle in, so that they come during looks, runs and faults."""
        end = len(added) + most

        def step():
            add(min(2, end - len(added)))
            return condition()

        wait_for(step, what, 180)
        add(end - len(added))

    def delivered():
        return [row["id"] for _, rows in cluster.deliveries(DAG_ID) for row in rows]

    def catch_up(most):
        newest = len(added)
        keep_adding_until(lambda: newest in delivered(), f"the row {newest}", most)

    def wait_for_start(triggerer, most):
        keep_adding_until(lambda: jobs()[1] not in triggerers, "the triggerer to start", most)
        triggerers[jobs()[1]] = triggerer

    def kill_the_owner(most):
        # Either may have it: a triggerer misses heartbeats during its first request, and can lose it again.
        job, _ = jobs()
        owner = triggerers[job]
        owner.stop(grace=0)
        keep_adding_until(lambda: jobs()[0] != job, "the other triggerer to take over", most)
        owner.start()
        wait_for_start(owner, most)

    cluster.wait_for_dag(DAG_ID)
    cluster.pause(DAG_ID, False)
    cluster.parse_again(DAG_ID)
    wait_for(lambda: cluster.watch("cluster_rows")["good_look_at"], "the baseline")
    triggerers = {jobs()[1]: cluster.airflow.services["triggerer"]}
    with cluster.airflow.serve("other-triggerer", "triggerer", "--skip-serve-logs") as second:
        wait_for_start(second, 100)
        for _ in range(2):
            catch_up(100)
            kill_the_owner(100)
        catch_up(100)
        rows_server.stop(grace=0)
        keep_adding_until(lambda: cluster.watch("cluster_rows")["state"] == "failing", "the fault", 100)
        rows_server.start()
        catch_up(ROWS - len(added))
        wait_for(lambda: ROWS - 1 in delivered(), "the last row")
        wait_for(lambda: all(run["end_date"] for run in cluster.runs_of(DAG_ID)), "the runs to end")

    assert sorted(delivered()) == list(range(ROWS))
    runs = cluster.runs_of(DAG_ID)
    assert {run["state"] for run in runs} == {"success"}
    assert cluster.watch("cluster_rows")["state"] == "watching"
    with capsys.disabled():
        print(f"\n{ROWS} rows, each once, in {len(cluster.deliveries(DAG_ID))} of {len(runs)} runs.")
