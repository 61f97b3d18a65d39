"""Changes rows of Airflow's database, for states that a test cannot wait for."""

from airflow.models import DagRun, TaskInstance, xcom
from airflow.utils.session import create_session
from sqlalchemy import delete, select, update

from airflow_provider_mcp.compat.version import AIRFLOW_V_3_4_PLUS


def _of(model, dag, task_id):
    return [model.dag_id == dag.dag_id, *([model.task_id == task_id] if task_id else [])]


def change_instances(dag, task_id=None, **values):
    with create_session() as session:
        session.execute(update(TaskInstance).where(*_of(TaskInstance, dag, task_id)).values(**values))


def delete_runs(dag_id, *run_ids):
    with create_session() as session:
        for table in (TaskInstance.__table__, DagRun.__table__):
            session.execute(delete(table).where(table.c.dag_id == dag_id, table.c.run_id.in_(run_ids)))


def change_records(dag, task_id=None, **values):
    if AIRFLOW_V_3_4_PLUS:
        table, tries = xcom.XComModelV2.__table__, TaskInstance.__table__.c
        which = [table.c.task_instance_id.in_(select(tries.id).where(*_of(tries, dag, task_id)))]
    else:
        table = xcom.XComModel.__table__
        which = _of(table.c, dag, task_id)
    with create_session() as session:
        session.execute(update(table).where(table.c.key == "mcp_call", *which).values(**values))


def store_xcoms_as_before_3_4(dag):
    """Leave them as the upgrade to Airflow 3.4 does."""
    from airflow.models.taskinstance import LegacyTaskDataOwner

    with create_session() as session:
        for ti in session.query(TaskInstance).filter_by(dag_id=dag.dag_id).all():
            names = {name: getattr(ti, name) for name in ("dag_id", "task_id", "run_id", "map_index")}
            session.add(LegacyTaskDataOwner(**names, task_instance_id=ti.id))
            session.flush()
            for row in session.query(xcom.XComModelV2).filter_by(task_instance_id=ti.id).all():
                session.add(xcom.XComModelV1(**names, dag_run_id=ti.dag_run.id, key=row.key, value=row.value))
                session.delete(row)
