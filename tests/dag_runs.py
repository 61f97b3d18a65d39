"""Runs a DAG that a test has built through Airflow's own task runner, API and database."""

import functools
import itertools
import os
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from unittest import mock

from airflow.sdk import DAG
from airflow.sdk.execution_time import supervisor

from airflow_provider_mcp.compat.version import AIRFLOW_V_3_2_PLUS, AIRFLOW_V_3_4_PLUS
from demo.local_airflow import AIRFLOW

_dag_numbers = itertools.count()
# Airflow 3.1 builds its API anew for each task, which takes seconds.
supervisor.in_process_api_server = functools.cache(supervisor.in_process_api_server)


def new_dag(dag_id=None, **options):
    defaults = {"retry_delay": timedelta(0)} | options.pop("default_args", {})
    return DAG(dag_id or f"dag{next(_dag_numbers)}", default_args=defaults, **options)


def create_database():
    # A look for a Variable leaves an empty file.
    path = os.path.join(os.environ["AIRFLOW_HOME"], "airflow.db")
    if not os.path.exists(path) or os.path.getsize(path) < 100_000:
        subprocess.run([*AIRFLOW, "db", "migrate"], check=True, capture_output=True)


@dataclass
class Run:
    """For a task in a loop, ``map_index`` is the number of the pass, from 1."""

    state: str
    instances: dict
    xcoms: dict

    def value(self, task_id, key="return_value", map_index=-1):
        return self.xcoms.get((task_id, map_index), {}).get(key)

    def record(self, task_id, map_index=-1):
        return self.value(task_id, "mcp_call", map_index)

    def error(self, task_id, map_index=-1):
        error = self.record(task_id, map_index)["error"]
        return f"{error['type']}: {error['message']}"

    def tries(self, task_id):
        return self.instances[task_id, -1].try_number


def serialized(dag):
    from airflow.serialization import serialized_objects

    return getattr(serialized_objects, "DagSerialization" if AIRFLOW_V_3_2_PLUS else "SerializedDAG").to_dict(
        dag
    )


def register(dag):
    from airflow.dag_processing.bundles.manager import DagBundlesManager

    if AIRFLOW_V_3_2_PLUS:
        from airflow.dag_processing.dagbag import DagBag, sync_bag_to_db
    else:
        from airflow.models.dagbag import DagBag, sync_bag_to_db

    DagBundlesManager().sync_bundles_to_db()
    bag = DagBag(collect_dags=False)
    dag.relative_fileloc = f"{dag.dag_id}.py"
    bag.dags[dag.dag_id] = dag
    sync_bag_to_db(bag, "dags-folder", None)


def run(dag, **conf):
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session

    register(dag)
    dag_run = dag.test(run_conf=conf)
    xcoms = {}
    with create_session() as session:
        instances = {(ti.task_id, ti.map_index): ti for ti in dag_run.get_task_instances(session=session)}
        rows = session.query(XComModel).filter_by(dag_id=dag.dag_id, run_id=dag_run.run_id)
        if AIRFLOW_V_3_4_PLUS:  # Earlier tries keep their XComs.
            rows = rows.filter(XComModel.task_instance_id.in_([ti.id for ti in instances.values()]))
        for row in rows:
            xcoms.setdefault((row.task_id, row.map_index), {})[row.key] = row.value
    return Run(dag_run.state, instances, xcoms)


def clear(instances, session, keep_task_state=False):
    """Do what the route clearTaskInstances does. From Airflow 3.4 that empties the task state store."""
    from airflow.models import taskinstance

    if not AIRFLOW_V_3_4_PLUS:
        # Airflow 3.1 counts the clear only of a run that it queues. The scheduler would then start it.
        taskinstance.clear_task_instances(instances, session, dag_run_state="queued")
        for dag_run in {ti.dag_run for ti in instances if ti.dag_run.state == "queued"}:
            dag_run.state, dag_run.start_date = "running", datetime.now(UTC)
        return
    from airflow.api_fastapi.core_api.services.public.task_instances import _discard_task_state_store

    whole = {(ti.dag_id, ti.run_id, ti.task_id) for ti in instances}
    taskinstance.clear_task_instances_for_runs(
        instances, session=session, dag_run_state="running", whole_task_keys=whole
    )
    if not keep_task_state:
        _discard_task_state_store(instances, session, event="Discarded task state on clear")


def clear_and_run(dag, earlier=None, *, keep_task_state=False):
    """Clear an earlier run, or the only one, as a person does, and run its tasks as they are written now."""
    from airflow.models.dagrun import DagRun

    which = {"run_id": next(iter(earlier.instances.values())).run_id} if earlier else {}

    def cleared_run(*, dag, session, **_):
        dag_run = session.query(DagRun).filter_by(dag_id=dag.dag_id, **which).one()
        clear(dag_run.get_task_instances(session=session), session, keep_task_state)
        dag_run.dag = dag
        session.commit()
        return dag_run

    with mock.patch("airflow.models.dagrun.get_or_create_dagrun", cleared_run):
        return run(dag)
