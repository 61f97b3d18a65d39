"""The store stays bounded with no help, and loses nothing that a promise rests on."""

import json
import threading
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from airflow.models import DagModel, Variable
from airflow.models.errors import ParseImportError
from airflow.sdk import task
from airflow.utils.session import create_session
from fastapi.testclient import TestClient

from airflow_provider_mcp import Incremental, MCPBatchOperator, MCPExtractOperator, MCPToolOperator, MCPWatch
from airflow_provider_mcp.compat import database, storage, stored_rows
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_2_PLUS, AIRFLOW_V_3_3_PLUS, AIRFLOW_V_3_4_PLUS
from airflow_provider_mcp.state import inventory, upkeep
from airflow_provider_mcp.state.store import named
from airflow_provider_mcp.web.app import create_app
from airflow_provider_mcp.web.pages import task as task_page
from airflow_provider_mcp.writes.entries import is_needed_after_success
from tests.contract.test_stored_formats import leave_as_earlier_releases_did, sample
from tests.dag_runs import clear_and_run, new_dag, register
from tests.servers.issues import Issues
from tests.servers.scripted import text
from tests.state.test_store import LISTING, broken
from tests.stored_rows import change_instances, change_records, delete_runs

HOMES = ["Variables", "task state store"][: 1 + AIRFLOW_V_3_3_PLUS]
SINCE = Incremental("since", field="at", key="id")


def listed(name):
    return [one for one in inventory.everything() if name in (one.owner.dag_id, one.owner.watch)]


def kinds(name):
    return sorted(one.owner.kind for one in listed(name))


def run_id_of(run):
    return next(iter(run.instances.values())).run_id


@pytest.fixture
def prune(run_dag, monkeypatch):
    """Run the upkeep as if this much time had passed, and return the kinds that a DAG or a watch has left."""
    monkeypatch.setenv("AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL", "0")
    monkeypatch.setattr("airflow.settings.MIN_SERIALIZED_DAG_UPDATE_INTERVAL", 0, raising=False)

    def run(name, **later):
        now = time.time() + timedelta(**later).total_seconds()
        monkeypatch.setattr(upkeep, "time", SimpleNamespace(time=lambda: now))
        monkeypatch.setattr(stored_rows, "BATCH", 3)
        # Other tests' values are not to age.
        variables = inventory.variables

        def own(*prefixes, **options):
            for batch in variables(*prefixes, **options):
                yield [one for one in batch if name in (one.owner.dag_id, one.owner.watch, one.owner.conn_id)]

        with monkeypatch.context() as patch:
            patch.setattr(inventory, "variables", own)
            upkeep.prune(is_needed_after_success)
        return kinds(name)

    return run


def change_dag(dag, **values):
    with create_session() as session:
        session.query(DagModel).filter_by(dag_id=dag.dag_id).update(values)


def extract_and_write(conn, dag_id=None):
    with new_dag(dag_id) as dag:
        MCPExtractOperator(task_id="rows", mcp_conn_id=conn, incremental=SINCE, **LISTING)
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="write", parser=broken)
    return dag


def test_what_a_run_has_goes_with_it(run_dag, conn, server, prune):
    Issues(server, 3)
    first, _ = run_dag(dag := extract_and_write(conn)), run_dag(dag)
    lasting = ["delivered", "ledger", "quiet", "tries", "watermark"]
    assert prune(dag.dag_id, days=40) == sorted([*lasting, "ledger", "tries", "window"])
    delete_runs(dag.dag_id, run_id_of(first))
    assert prune(dag.dag_id) == lasting
    assert prune(dag.dag_id, days=367) == ["delivered", "ledger", "quiet", "watermark"]


def test_removed_task_loses_all_but_its_ledger_after_30_days(run_dag, conn, server, prune):
    Issues(server, 3)
    run_dag(dag := extract_and_write(conn))
    with new_dag(dag.dag_id) as other:
        task(lambda: None, task_id="other")()
    register(other)
    everything = kinds(dag.dag_id)
    assert prune(dag.dag_id) == prune(dag.dag_id, days=29) == everything
    register(dag)
    assert prune(dag.dag_id, days=31) == everything
    register(other)
    assert prune(dag.dag_id, days=40) == prune(dag.dag_id, days=69) == everything
    assert prune(dag.dag_id, days=71) == ["ledger"]


def test_import_error_is_not_missing_until_the_file_is_deleted(run_dag, conn, server, prune):
    from airflow.dag_processing.collection import update_dag_parsing_results_in_db

    Issues(server, 3)
    run_dag(dag := extract_and_write(conn))
    everything, file = kinds(dag.dag_id), ("dags-folder", dag.relative_fileloc)
    with create_session() as session:
        errors = {"import_errors": {file: "SyntaxError"}, "parse_duration": None, "warnings": set()}
        update_dag_parsing_results_in_db("dags-folder", None, [], **errors, session=session)
    with create_session() as session:
        assert session.get(DagModel, dag.dag_id).is_stale
    assert prune(dag.dag_id) == prune(dag.dag_id, days=31) == everything
    with create_session() as session:
        session.query(ParseImportError).delete()
    assert (prune(dag.dag_id), prune(dag.dag_id, days=31)) == (everything, ["ledger"])


@pytest.mark.parametrize("use", ["schedule", "changes"])
def test_watch_goes_once_no_dag_uses_it(run_dag, conn, server, prune, tmp_path, use):
    Issues(server, 3, annotations={"readOnlyHint": True})
    watch = MCPWatch(conn, name=tmp_path.name, key="id", **LISTING)
    with new_dag() as dag:
        watch.changes()
    run_dag(dag)
    if use == "schedule":
        with new_dag(dag.dag_id, schedule=[watch.asset]) as dag:
            task(lambda: None, task_id="other")()
        register(dag)
    assert prune(watch.name) == prune(watch.name, days=31) == ["watch_baseline"]
    change_dag(dag, is_stale=True)
    assert (prune(watch.name), prune(watch.name, days=31)) == (["watch_baseline"], [])


def test_ledger_left_behind_goes_unless_it_is_needed(run_dag, conn, server, prune):
    server.add_tool("lost", text)
    server.gate = lambda request: request.params.get("name") == "lost" and not request.drop()
    with new_dag(default_args={"mcp_conn_id": conn}) as dag:
        for name in ("marked", "failed", "once"):
            MCPToolOperator(task_id=name, tool="write", parser=broken, once=name == "once")
        MCPToolOperator(task_id="unknown", tool="lost")
        MCPBatchOperator(task_id="unread", tool="write", arguments=[{}], parser=broken, on_error="collect")
        MCPToolOperator.partial(task_id="mapped", tool="write", parser=broken).expand(
            arguments=[{}, {"n": 1}]
        )
    run_dag(dag)

    def left():
        return {one.owner.task_id for one in listed(dag.dag_id) if one.owner.kind in ("ledger", "directory")}

    for name in ("marked", "once", "unknown", "unread", "mapped"):
        change_instances(dag, name, state="success", end_date=datetime.now(UTC) - timedelta(days=1))
    prune(dag.dag_id, minutes=9)
    assert left() == set(dag.task_ids)
    prune(dag.dag_id, minutes=11)
    assert left() == {"failed", "once", "unknown", "unread"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stored_rows, "texts", broken)  # What stays is not read each hour.
        assert "ledger" in prune(dag.dag_id, days=400)


def test_value_that_was_written_since_it_was_listed_stays(run_dag, conn):
    with new_dag() as dag:
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="write", parser=broken)
    run_dag(dag)
    before = listed(dag.dag_id)
    inventory.note([one for one in before if one.owner.kind == "ledger"], written_at=1)
    inventory.delete(before)
    assert kinds(dag.dag_id) == ["ledger"]


def test_earlier_releases_variables_are_recognised(run_dag, conn, prune):
    with new_dag(f"sales.{new_dag().dag_id}") as dag:
        task(lambda: None, task_id="group.rows")()
    register(dag)
    label, watch = f"{dag.dag_id}.group.rows", dag.dag_id.replace(".", "-")
    ti = SimpleNamespace(dag_id=dag.dag_id, task_id="group.rows", run_id="deleted by hand", map_index=-1)
    leave_as_earlier_releases_did({"ti": ti}, {"mcp_ledger_1_0": {}, "mcp_window": {}})
    leave_as_earlier_releases_did({"ti": ti}, {"mcp_job": {}}, said="Kept for the retries")
    for name, description in {
        named("mcp_watermark", label, 1): "The highest at that run r has delivered. Lower it.",
        named("mcp_delivered", label, 1): "The rows delivered near mcp_watermark.",
        named("mcp_watch", watch, 1): f"How the watch {watch} is doing.",
        named("mcp_watch_baseline", watch, 1): f"The first listing of the watch {watch}.",
        named("mcp_watch_seen", watch, 1): f"What {label} has seen of the watch {watch}.",
        named("mcp_watch_readers", watch, 1): f"Who reads the watch {watch}.",
        named("mcp_watch_receipt", watch, 1): f"When {label} last looked at the watch {watch}.",
        f"mcp_oauth_secret_{watch}": "Written by airflow-mcp login, and by tasks.",
        f"mcp_watermark.{label}.own": "A person's own.",
    }.items():
        Variable.set(name, "{}", description)
    assert kinds(dag.dag_id) == ["delivered", "ledger", "ledger", "watch_seen", "watermark", "window"]
    assert (len(prune(watch)), prune(watch, days=400)) == (5, [])
    assert prune(dag.dag_id) == prune(dag.dag_id, days=31) == ["delivered", "watermark"]
    change_dag(dag, is_stale=True)
    assert prune(dag.dag_id) != prune(dag.dag_id, days=31) == []
    assert Variable.get(f"mcp_oauth_secret_{watch}") == Variable.get(f"mcp_watermark.{label}.own") == "{}"


def killed_under_an_earlier_release(conn, home, state=None):
    def leave_it(context):
        if context["ti"].try_number == 1:
            leave_as_earlier_releases_did(context, state or sample(2, "task_state"), home)
            raise ConnectionError

    with new_dag() as dag:
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="write", pre_execute=leave_it)
    return dag


@pytest.mark.parametrize("home", HOMES)
def test_old_ledger_is_shown_and_then_converted(run_dag, conn, prune, home):
    run = run_dag(dag := killed_under_an_earlier_release(conn, home))
    change_records(dag, key="gone")

    def shown():
        instance = database.task_instance(dag.dag_id, run_id_of(run), "call", -1)
        return task_page.task(SimpleNamespace(refusal=lambda *_: None), instance)["ledger"]["writes"]

    def is_old_in(state):
        change_instances(dag, state=state)
        prune(dag.dag_id)
        return any(one.is_old for one in listed(dag.dag_id))

    fates = {"finished": 1, "failed": 1, "unknown": 1, "not_run": "any others"}
    assert shown() == fates
    assert [is_old_in(state) for state in ("running", "up_for_retry")] == [True, not AIRFLOW_V_3_4_PLUS]
    assert (is_old_in("failed"), shown()) == (False, fates)
    clear_and_run(dag)
    assert "ledger" in kinds(dag.dag_id)


@pytest.mark.skipif(not AIRFLOW_V_3_3_PLUS, reason="The task state store came with Airflow 3.3.")
def test_value_in_a_workers_backend_is_left_for_its_task(run_dag, conn, prune):
    from airflow.sdk.execution_time.context import _wrap_external_ref

    state = sample(2, "task_state") | {"mcp_writes": _wrap_external_ref("s3://state/1")}
    run_dag(dag := killed_under_an_earlier_release(conn, "task state store", state))
    prune(dag.dag_id)
    assert {one.name for one in listed(dag.dag_id) if one.owner.kind == "ledger"} == state.keys()


@pytest.mark.skipif(not AIRFLOW_V_3_2_PLUS, reason="Teams came with Airflow 3.2.")
def test_converted_value_belongs_to_its_dags_team(run_dag, conn, prune, monkeypatch):
    from airflow.models.team import Team

    run_dag(dag := killed_under_an_earlier_release(conn, HOMES[-1]))
    with create_session() as session:
        session.add(Team(name=dag.dag_id))
    monkeypatch.setenv("AIRFLOW__CORE__MULTI_TEAM", "True")
    monkeypatch.setattr(DagModel, "get_team_name", lambda dag_id: dag_id)
    prune(dag.dag_id)
    pages = [one.name for one in listed(dag.dag_id) if one.owner.kind == "ledger"]
    with create_session() as session:
        assert {row.team_name for row in session.query(Variable).filter(Variable.key.in_(pages))} == {
            dag.dag_id
        }
    assert json.loads(storage.get_variable(pages[0]))["once"] is True
    inventory.delete(listed(dag.dag_id))


def test_api_server_repeats_it_and_outlives_its_faults(run_dag, monkeypatch):
    rounds = threading.Semaphore(0)

    def fail(_):
        rounds.release()
        raise ConnectionError

    monkeypatch.setattr(upkeep, "prune", fail)
    monkeypatch.setattr(upkeep, "PERIOD_SECONDS", 0.01)
    with TestClient(create_app()) as client:
        assert all(rounds.acquire(timeout=10) for _ in range(2))
        assert client.get("/nothing").status_code == 404
        (thread,) = (one for one in threading.enumerate() if one.name == "mcp-upkeep")
    thread.join(10)
    assert not thread.is_alive()
