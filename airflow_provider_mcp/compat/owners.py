"""Whether the runs, task instances and DAGs that own our state still exist, and how they stand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import Any

from airflow.models import DagModel, DagRun
from airflow.models.dag_version import DagVersion
from airflow.models.errors import ParseImportError
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import case, exists, select

from airflow_provider_mcp.compat import tables
from airflow_provider_mcp.compat.stored_rows import BATCH

# Of a task instance whose process is not alive, and that waits for nothing inside a try.
IDLE_STATES = (
    None,
    "scheduled",
    "up_for_retry",
    "success",
    "failed",
    "skipped",
    "upstream_failed",
    "removed",
)

_ti = tables.instances.c
_first = (_ti.dag_id, _ti.run_id, _ti.task_id, tables.map_index.label("map_index"), _ti.state)
_pass = case((tables.loop_pass > 0, tables.loop_pass), else_=0).label("loop_pass")
_instances = select(*_first, _pass, _ti.id, _ti.try_number, _ti.max_tries, _ti.updated_at, *tables.region)
_instances = _instances.where(tables.is_current)


def existing_runs(runs: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
    """Each is a DAG's id and a run's."""
    query = select(DagRun.dag_id, DagRun.run_id)
    return {
        (row.dag_id, row.run_id)
        for (dag_id,), run_ids in _by_run(runs)
        for row in _rows(query.where(DagRun.dag_id == dag_id, DagRun.run_id.in_(run_ids)))
    }


def instances(tasks: Iterable[tuple[str, str, str]], *conditions: Any) -> Iterator[Any]:
    """Each task is a DAG's id, its own and a run's."""
    for (dag_id, task_id), run_ids in _by_run(tasks):
        which = _ti.dag_id == dag_id, _ti.task_id == task_id, _ti.run_id.in_(run_ids)
        yield from _rows(_instances.where(*which, *conditions))


def instances_without_xcom(tasks: Iterable[tuple[str, str, str]], key: str, since: datetime) -> Iterator[Any]:
    return instances(tasks, tables.lacks_xcom(key), _ti.updated_at >= since)


def instance(instance_id: Any) -> Any:
    return _rows(_instances.where(_ti.id == instance_id))[0]


def busy_instance(**equal: str) -> Any:
    """Return one that is in the middle of a try, or None."""
    which = [_ti[name] == value for name, value in equal.items()]
    query = _instances.where(*which, _ti.state.not_in(list(filter(None, IDLE_STATES))))
    return next(iter(_rows(query.limit(1))), None)


def known_dags() -> set[str]:
    """Those that have gone too."""
    return {row.dag_id for row in _rows(select(DagModel.dag_id))}


def present_dags() -> dict[str, bool]:
    """The DAGs that are parsed, or whose file fails to import, with whether it does."""
    # The DAG's own flag stays on after its broken file has been deleted.
    is_broken = DagModel.has_import_errors & exists().where(
        ParseImportError.bundle_name == DagModel.bundle_name,
        ParseImportError.filename == DagModel.relative_fileloc,
    )
    rows = _rows(select(DagModel.dag_id, DagModel.is_stale).where(~DagModel.is_stale | is_broken))
    return {dag_id: bool(is_stale) for dag_id, is_stale in rows}


def task_fields(dag_id: str, field: str) -> dict[str, Any] | None:
    """By task of the DAG's newest version: one of its template fields. None if no version is stored."""
    newest = (
        select(DagVersion.id).filter_by(dag_id=dag_id).order_by(DagVersion.version_number.desc()).limit(1)
    )
    with create_session() as session:
        query = select(SerializedDagModel).filter_by(dag_version_id=session.scalar(newest))
        if (row := session.scalar(query)) is None or row.data is None:
            return None
        return {task["__var"]["task_id"]: task["__var"].get(field) for task in row.data["dag"]["tasks"]}


def _by_run(names: Iterable[tuple[str, ...]]) -> Iterator[tuple[tuple[str, ...], Collection[str]]]:
    """Gather the runs, which come last, of those that are otherwise the same."""
    gathered = defaultdict(list)
    for name in set(names):
        gathered[name[:-1]].append(name[-1])
    for rest, run_ids in gathered.items():
        for start in range(0, len(run_ids), BATCH):
            yield rest, run_ids[start : start + BATCH]


def _rows(query: Any) -> list[Any]:
    with create_session() as session:
        return list(session.execute(query))
