"""Each test fails when Airflow changes what ``compat/database.py`` and ``compat/tables.py`` rely on."""

from datetime import UTC, datetime, timedelta

import pytest
from airflow import settings
from airflow.models import TaskInstance
from airflow.sdk import Param, task, task_group
from airflow.utils.session import create_session
from sqlalchemy import event

from airflow_provider_mcp.compat import database
from airflow_provider_mcp.compat.private import region_of
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_4_PLUS
from tests.dag_runs import clear, clear_and_run, new_dag, serialized
from tests.stored_rows import change_instances, store_xcoms_as_before_3_4

KEY = "probe"
from_3_4 = pytest.mark.skipif(not AIRFLOW_V_3_4_PLUS, reason="Loops and xcom_v2 came with Airflow 3.4.")


@task
def push(n=0, fails_until=0, *, ti=None, loop=None):
    ti.xcom_push(KEY, {"summary": f"{n} try {ti.try_number}" + (f" pass {loop.index}" if loop else "")})
    if ti.try_number <= fails_until:
        raise ConnectionError


def names_of(run):
    ti = next(iter(run.instances.values()))
    return ti.dag_id, ti.run_id


def pushed(instance):
    return database.xcom_value(database.xcom_row(instance, KEY))["summary"]


def values(run, task_id):
    return {row.map_index: row.value["summary"] for row in database.xcom_rows(*names_of(run), task_id, KEY)}


def recent(dag):
    rows = database.record_summaries(datetime.now(UTC) - timedelta(hours=1), KEY)
    return sorted(tuple(row[2:6]) for row in rows if row.dag_id == dag.dag_id)


def test_task_that_was_retried_counts_once(run_dag):
    with new_dag() as dag:
        push.override(retries=1)(fails_until=1)
    run = run_dag(dag)
    ti = database.task_instance(*names_of(run), "push", -1)
    assert (ti.state, ti.try_number, pushed(ti), region_of(ti)) == ("success", 2, "0 try 2", {})
    assert recent(dag) == [("push", -1, "success", "0 try 2")]
    assert database.task_states(*names_of(run)) == [("push", "success", 1)]
    assert database.first_failed_task(*names_of(run)) is None
    assert database.last_success(dag.dag_id, "push", -1, KEY).id == ti.id


def test_cleared_task_shows_its_xcom_until_it_starts_again(run_dag):
    with new_dag() as dag:
        push()
    run = run_dag(dag)
    with create_session() as session:
        clear(session.query(TaskInstance).filter_by(dag_id=dag.dag_id).all(), session)
    assert pushed(database.task_instance(*names_of(run), "push", -1)) == "0 try 1"
    assert recent(dag) == [("push", -1, None, "0 try 1")]
    with new_dag(dag.dag_id) as silent:
        task(lambda: None, task_id="push")()
    clear_and_run(silent)
    assert database.xcom_row(database.task_instance(*names_of(run), "push", -1), KEY) is None
    assert recent(dag) == []


def test_mapped_instances_are_found_by_their_index(run_dag):
    with new_dag() as dag:
        push.expand_kwargs([{"n": 5}, {"n": 6, "fails_until": 9}, {"n": 7}])
    run_dag(dag)
    run = clear_and_run(dag)
    assert values(run, "push") == {0: "5 try 2", 1: "6 try 2", 2: "7 try 2"}
    assert pushed(database.task_instance(*names_of(run), "push", 2)) == "7 try 2"
    assert database.successful_map_indexes(*names_of(run), "push") == [0, 2]
    assert database.first_failed_task(*names_of(run)).map_index == 1
    assert [row[1:3] for row in recent(dag)] == [(0, "success"), (1, "failed"), (2, "success")]


@from_3_4
def test_each_pass_of_a_loop_is_an_instance_and_the_last_one_answers(run_dag):
    with new_dag() as dag:

        @task_group(prefix_group_id=False)
        def body():
            push() >> push.override(task_id="mapped").expand(n=[5, 6])

        body.loop(max_iterations=2)
    run = run_dag(dag)
    assert values(run, "push") == {-1: "0 try 1 pass 2"}
    assert values(run, "mapped") == {0: "5 try 1 pass 2", 1: "6 try 1 pass 2"}
    assert database.successful_map_indexes(*names_of(run), "mapped") == [0, 1]
    assert [row[1] for row in recent(dag)] == [0, 0, 1, 1, -1, -1]
    assert pushed(database.task_instance(*names_of(run), "mapped", 1)) == "6 try 1 pass 2"
    region = region_of(database.task_instance(*names_of(run), "push", -1))
    assert region["region_index"] == 2
    first = database.task_instance(*names_of(run), "push", -1, (region["region_id"], 1))
    assert pushed(first) == "0 try 1 pass 1"


@from_3_4
def test_xcoms_from_before_the_upgrade_are_found(run_dag):
    with new_dag() as dag:
        push()
    run = run_dag(dag)
    store_xcoms_as_before_3_4(dag)
    assert pushed(database.last_success(dag.dag_id, "push", -1, KEY)) == "0 try 1"
    assert (values(run, "push"), recent(dag)) == ({-1: "0 try 1"}, [("push", -1, "success", "0 try 1")])
    change_instances(dag, state="failed", operator="MCPToolOperator")
    since = datetime.now(UTC) - timedelta(hours=1)
    for key, lacks_it in ((KEY, False), ("other", True)):
        assert (
            dag.dag_id in [row.dag_id for row in database.failures_without_record(since, key)]
        ) == lacks_it
    clear_and_run(dag)
    assert recent(dag) == [("push", -1, "success", "0 try 2")]


@pytest.mark.skipif(not database.IS_SQLITE, reason="The others plan by statistics.")
def test_recent_records_are_found_through_the_heartbeat(run_dag):
    plans = []

    def explain(connection, cursor, statement, parameters, *_):
        plans.append([row[3] for row in cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)])

    event.listen(settings.engine, "before_cursor_execute", explain)
    try:
        list(database.record_summaries(datetime.now(UTC), KEY))
    finally:
        event.remove(settings.engine, "before_cursor_execute", explain)
    assert plans
    for plan in plans:
        assert "ti_heartbeat" in plan[0], plan
        assert [step for step in plan if step.startswith("SCAN")] == []


def test_layout_of_a_serialized_dag():
    params = {"city": Param("Oslo", type="string", description="Where.")}
    stored = serialized(new_dag(params=params, default_args={"note": "text"}))["dag"]
    assert database.default_arg_in(stored, "note") == "text"
    assert list(database.params_in(stored)) == [("city", {"type": "string"}, "Oslo", "Where.")]
