"""
Every query of Airflow's database, and the private parts that decode its rows.

None of this is Airflow's public interface, so ``tests/compat/test_database.py`` pins it. Every function may
block, and none checks who is asking: ``web/access.py`` does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from airflow import settings
from airflow._shared.secrets_masker import merge
from airflow.models import Connection, DagModel, DagRun, DagTag, Log, Variable
from airflow.models.asset import AssetModel, DagScheduleAssetReference
from airflow.models.dag_version import DagVersion
from airflow.models.serialized_dag import SerializedDagModel
from airflow.sdk.bases.xcom import BaseXCom
from airflow.sdk.execution_time.xcom import XCom
from airflow.serialization.serialized_objects import BaseSerialization
from airflow.utils.retries import run_with_db_retries
from airflow.utils.session import create_session
from airflow.utils.state import State
from sqlalchemy import JSON, Text, cast, delete, func, insert, select, type_coerce, update

from airflow_provider_mcp.compat import tables
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_4_PLUS, AirflowNotFoundException

IS_SQLITE = str(settings.SQL_ALCHEMY_CONN).startswith("sqlite")
FINISHED_STATES = State.finished

BETWEEN_HEARTBEATS = timedelta(minutes=10)

_variable: Any = Variable.__table__
_ti = tables.instances
_map_index = tables.map_index.label("map_index")
_has_our_operator = _ti.c.operator.regexp_match("^(MCP|(Catalog(Tool|Batch|Extract)|FormTool)Operator$)")


# DAGs


def team_of(dag_id: str) -> str | None:
    return DagModel.get_team_name(dag_id)


def is_paused(dag_id: str) -> bool:
    return bool(_scalar(select(DagModel.is_paused).filter_by(dag_id=dag_id)))


def tagged_dags(tag: str, dag_id: str | None = None) -> Sequence[Any]:
    """Return a row for the newest version of each DAG with the tag. Its ``id`` is for ``serialized_dag``."""
    newest = (
        select(DagVersion.dag_id, func.max(DagVersion.version_number).label("number"))
        .join(DagTag, (DagTag.dag_id == DagVersion.dag_id) & (DagTag.name == tag))
        .where(*([DagVersion.dag_id == dag_id] if dag_id else []))
        .group_by(DagVersion.dag_id)
        .subquery()
    )
    return _rows(
        select(SerializedDagModel.id, SerializedDagModel.dag_hash, DagVersion.bundle_version)
        .add_columns(DagModel.is_paused, DagModel.has_import_errors)
        .select_from(DagVersion)
        .join(newest, (newest.c.dag_id == DagVersion.dag_id) & (newest.c.number == DagVersion.version_number))
        .join(SerializedDagModel, SerializedDagModel.dag_version_id == DagVersion.id)
        .join(DagModel, DagModel.dag_id == DagVersion.dag_id)
        .where(~DagModel.is_stale | DagModel.has_import_errors)
        .order_by(DagVersion.dag_id)
    )


def scheduled_assets(scheme: str) -> Sequence[Any]:
    """Return a row for each asset with the scheme and each DAG that it starts."""
    return _rows(
        select(AssetModel.id, AssetModel.name, AssetModel.extra, DagModel.dag_id, DagModel.is_paused)
        .join(DagScheduleAssetReference, DagScheduleAssetReference.asset_id == AssetModel.id)
        .join(DagModel, DagModel.dag_id == DagScheduleAssetReference.dag_id)
        .where(AssetModel.uri.startswith(f"{scheme}:"), ~DagModel.is_stale | DagModel.has_import_errors)
        .order_by(DagModel.dag_id)
    )


def serialized_dag(row_id: object) -> tuple[str, str, dict[str, Any]] | None:
    """Return the DAG's id, its version's id and its serialized form."""
    with create_session() as session:
        row = session.get(SerializedDagModel, row_id)
        if row is None or row.data is None:
            return None
        return row.dag_id, str(row.dag_version_id), row.data


def default_arg_in(serialized: dict[str, Any], name: str) -> Any:
    return serialized["default_args"]["__var"][name]


def params_in(serialized: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], Any, str | None]]:
    """Yield the name, schema, default and description of each Param of a serialized DAG."""
    for name, param in serialized.get("params", ()):
        schema, default = (BaseSerialization.deserialize(param[part]) for part in ("schema", "default"))
        yield name, schema, default, param.get("description")


# Variables that we seal ourselves. They go past Airflow's cipher, so that the database can compare them.


def sealed_variable(key: str) -> str | None:
    stored: str | None = _scalar(select(_variable.c.val).where(_variable.c.key == key))
    return stored


def sealed_variables(prefix: str) -> Sequence[Any]:
    query = select(_variable.c.key, _variable.c.val)
    return _rows(query.where(_variable.c.key.startswith(prefix, autoescape=True)))


def add_sealed_variable(key: str, sealed: str, description: str) -> None:
    query = insert(_variable).values(key=key, val=sealed, description=description, is_encrypted=False)
    _write(lambda session: session.execute(query))


def swap_sealed_variable(key: str, old: str, new: str) -> bool:
    query = update(_variable).where(_variable.c.key == key, _variable.c.val == old).values(val=new)
    return bool(_write(lambda session: session.execute(query).rowcount))


def delete_variables(keys: list[str]) -> None:
    if keys:
        _write(lambda session: session.execute(delete(_variable).where(_variable.c.key.in_(keys))))


def claim_variable(key: str) -> bool:
    """Delete it. Of several callers at once, one gets True."""
    query = delete(_variable).where(_variable.c.key == key)
    return bool(_write(lambda session: session.execute(query).rowcount))


# Connections


def connection_ids(types: Sequence[str]) -> list[str]:
    return [row.conn_id for row in _rows(select(Connection.conn_id).where(Connection.conn_type.in_(types)))]


def team_of_connection(conn_id: str) -> str | None:
    return Connection.get_team_name(conn_id)


def find_connection(conn_id: str) -> Any:
    """As a task would find it: a secrets backend and the environment come before the database."""
    team = team_of_connection(conn_id)
    try:
        return Connection.get_connection_from_secrets(conn_id, **({"team_name": team} if team else {}))
    except AirflowNotFoundException:
        return None


def connection_type(conn_id: str) -> str | None:
    kind: str | None = _scalar(select(Connection.conn_type).where(Connection.conn_id == conn_id))
    return kind


def stored_secrets(conn_id: str) -> tuple[str | None, str | None]:
    """The password and the extra in the database, whatever a secrets backend has."""
    with create_session() as session:
        found = session.scalar(select(Connection).where(Connection.conn_id == conn_id))
        return (found.password, found.extra) if found else (None, None)


def with_stars_restored(edited: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """The extra that Airflow's API would store after this edit."""
    return dict(merge(edited, stored))  # type: ignore[arg-type]


def remove_password(conn_id: str) -> None:
    """Airflow's setter passes over an empty one."""
    table: Any = Connection.__table__
    query = update(table).where(table.c.conn_id == conn_id).values(password=None)
    _write(lambda session: session.execute(query))


def put_connection(fields: dict[str, Any]) -> None:
    """A connection that is replaced keeps its description and its team."""
    with create_session() as session:
        found = session.scalar(select(Connection).where(Connection.conn_id == fields["conn_id"]))
        connection = found or Connection(conn_id=fields["conn_id"])
        for name, value in fields.items():
            setattr(connection, name, value)
        if not fields["password"]:  # Airflow's setter passes over an empty one.
            connection._password = None
        session.add(connection)


# Runs


def find_run(dag_id: str, run_id: str) -> Any:
    query = select(DagRun.state, DagRun.run_after, DagRun.updated_at)
    return _first(query.filter_by(dag_id=dag_id, run_id=run_id))


def last_run(dag_id: str, run_id_prefix: str) -> Any:
    # Not ORDER BY: MySQL would sort each conf along, and run out of memory for it.
    last = select(func.max(DagRun.id)).where(
        DagRun.dag_id == dag_id, DagRun.run_id.startswith(run_id_prefix, autoescape=True)
    )
    return _first(
        select(DagRun.run_id, DagRun.state, DagRun.end_date, DagRun.conf).filter_by(id=_scalar(last))
    )


def count_queued_runs(dag_id: str) -> int:
    return _scalar(select(func.count()).where(DagRun.dag_id == dag_id, DagRun.state == "queued")) or 0


# Task instances


def task_instance(
    dag_id: str, run_id: str, task_id: str, map_index: int, region: tuple[UUID, int] | None = None
) -> Any:
    """A ``region`` names one pass of a loop. Without it, return the last."""
    query = _instances(_has_our_operator.label("is_ours"), _ti.c.operator).where(
        _is_in(dag_id, run_id, task_id)
    )
    if region and AIRFLOW_V_3_4_PLUS:
        return _first(query.where(_ti.c.region_id == region[0], _ti.c.region_index == region[1]))
    # Before 3.4 the pass is a constant, which Postgres would take for the position of a column.
    order = [tables.loop_pass.desc()] if AIRFLOW_V_3_4_PLUS else []
    return _first(query.where(tables.map_index == map_index).order_by(*order).limit(1))


def past_tries(instance: Any, key: str) -> list[Any]:
    """Oldest first. From Airflow 3.4 each still has its XCom with this key, as its ``value``."""
    return sorted(_rows(tables.past_tries(instance, key)), key=lambda row: row.try_number)


def resumption_of(ti: Any) -> dict[str, Any]:
    """The keywords with which a waiting task will go on. Only those that are plain JSON are decoded."""
    stored = _scalar(select(type_coerce(_ti.c.next_kwargs, JSON)).where(_ti.c.id == ti.id))
    return dict(stored.get("__var", stored)) if isinstance(stored, dict) else {}


def task_states(dag_id: str, run_id: str) -> list[tuple[str, str | None, int]]:
    """By task: the state and the number of its instances that have it."""
    columns = (_ti.c.task_id, _ti.c.state)
    query = select(*columns, func.count()).where(tables.is_current, _is_in(dag_id, run_id)).group_by(*columns)
    return [(task_id, state, count) for task_id, state, count in _rows(query)]


def first_failed_task(dag_id: str, run_id: str) -> Any:
    query = _instances().where(_is_in(dag_id, run_id), _ti.c.state == "failed")
    return _first(query.order_by(_ti.c.end_date).limit(1))


def successful_map_indexes(dag_id: str, run_id: str, task_id: str) -> list[int]:
    """In a loop, those of the last pass."""
    query = select(_map_index).where(_is_in_last_pass(dag_id, run_id, task_id), _ti.c.state == "success")
    return sorted(row.map_index for row in _rows(query))


# The audit log


def add_event(
    event: str, dag_id: str | None, run_id: str | None, *, owner: str, extra: str, task_id: str | None = None
) -> None:
    whose: dict[str, Any] = {"dag_id": dag_id, "run_id": run_id, "task_id": task_id}
    _write(lambda session: session.add(Log(event, owner=owner, extra=extra, **whose)))


def delete_event(event: str, dag_id: str, run_id: str, extra: str) -> None:
    """Only the last, if there are several."""
    last = select(func.max(Log.id)).filter_by(dag_id=dag_id, task_id=None, run_id=run_id)
    query = delete(Log).filter_by(id=_scalar(last.filter_by(event=event, extra=extra)))
    _write(lambda session: session.execute(query))


def events_of(dag_id: str, run_id: str, events: Sequence[str]) -> list[tuple[str, str]]:
    """Return each event with its ``extra``, oldest first."""
    # The index has task_id between the other two. A bare event would lure the planner to its own index.
    query = select(Log.id, Log.event, Log.extra).filter_by(dag_id=dag_id, task_id=None, run_id=run_id)
    return [
        (event, extra) for _, event, extra in sorted(_rows(query.where(Log.event.concat("").in_(events))))
    ]


def find_event(event: str, extra: str, since: datetime) -> Any:
    return _first(select(Log.dag_id, Log.run_id).filter_by(event=event, extra=extra).where(Log.dttm > since))


# XComs


def xcom_value(row: Any) -> Any:
    """Decode an XCom's row. Each XCom backend raises its own errors."""
    try:
        return XCom.deserialize_value(row)
    except ImportError:
        return XCom.deserialize_value(SimpleNamespace(value=_without_own_classes(row.value)))


def _without_own_classes(stored: Any) -> Any:
    """A DAG's dataclass or model cannot be imported here, and must not be. Its data is all that we need."""
    if isinstance(stored, list):
        return list(map(_without_own_classes, stored))
    if not isinstance(stored, dict):
        return stored
    plain = {key: _without_own_classes(value) for key, value in stored.items()}
    if "__classname__" in plain and "__data__" in plain:
        try:
            BaseXCom.deserialize_value(SimpleNamespace(value=plain))
        except ImportError:
            return plain["__data__"]
    return plain


def xcom_rows(dag_id: str, run_id: str, task_id: str, key: str, state: str | None = None) -> Sequence[Any]:
    """Return those of the task's instances in this ``state``, or else those of its last pass."""
    if state:
        which = tables.is_current & _is_in(dag_id, run_id, task_id) & (_ti.c.state == state)
    else:
        which = _is_in_last_pass(dag_id, run_id, task_id)
    queries = (select(_map_index, each.xcom.value).where(each.link, which) for each in tables.xcoms(key))
    return [row for query in queries for row in _rows(query)]


def xcom_row(instance: Any, key: str) -> Any:
    queries = (
        select(each.xcom.value).where(each.link, _ti.c.id == instance.id) for each in tables.xcoms(key)
    )
    return next(filter(None, map(_first, queries)), None)


def last_success(dag_id: str, task_id: str, map_index: int, key: str) -> Any:
    """Return the task's instance that last pushed this XCom and succeeded."""
    which = (_ti.c.dag_id == dag_id) & (_ti.c.task_id == task_id) & (tables.map_index == map_index)
    queries = (
        _instances().where(each.link, which, _ti.c.state == "success").order_by(each.xcom.timestamp.desc())
        for each in tables.xcoms(key)
    )
    return next(filter(None, (_first(query.limit(1)) for query in queries)), None)


# The XComs that are records of calls. ``key`` is theirs.


def record_summaries(since: datetime, key: str) -> Iterator[Any]:
    """
    Yield a row for each task, with the JSON of its record's summary, or else of the XCom's whole value.

    They come by their last heartbeat, the latest first.
    """
    for link, xcom, author in tables.xcoms(key):
        summary = func.coalesce(xcom.value["summary"].as_string(), cast(xcom.value, Text))
        query = _instances(summary, author.last_heartbeat_at.label("heartbeat"))
        # XComs have no index by time, but task instances have one by their last heartbeat.
        query = query.where(link, author.last_heartbeat_at >= since - BETWEEN_HEARTBEATS)
        yield from _streamed(query.where(xcom.timestamp >= since).order_by(author.last_heartbeat_at.desc()))


def failures_without_record(since: datetime, key: str) -> Iterator[Any]:
    """Yield a row for each task that was killed before it could store its record, with its start."""
    query = _instances(_ti.c.start_date).where(_ti.c.last_heartbeat_at >= since, _has_our_operator)
    return _streamed(query.where(_ti.c.state == "failed", tables.lacks_xcom(key)))


def _instances(*more: Any) -> Any:
    """Each row starts with dag_id, run_id, task_id, map_index, state and ``more``."""
    first = (_ti.c.dag_id, _ti.c.run_id, _ti.c.task_id, _map_index, _ti.c.state)
    return select(*first, *more, _ti.c.id, _ti.c.try_number, *tables.region).where(tables.is_current)


def _is_in(dag_id: str, run_id: str, task_id: str | None = None) -> Any:
    is_in_run = (_ti.c.dag_id == dag_id) & (_ti.c.run_id == run_id)
    return is_in_run if task_id is None else is_in_run & (_ti.c.task_id == task_id)


def _is_in_last_pass(dag_id: str, run_id: str, task_id: str) -> Any:
    is_task = tables.is_current & _is_in(dag_id, run_id, task_id)
    last = _scalar(select(func.max(tables.loop_pass)).select_from(_ti).where(is_task))
    return is_task & (tables.loop_pass == last)


def _streamed(query: Any) -> Iterator[Any]:
    # A session of its own: the caller uses the thread's session between two rows.
    assert settings.engine
    with settings.engine.connect() as connection:
        for rows in connection.execution_options(stream_results=True).execute(query).partitions(500):
            yield from rows


def _write(change: Callable[[Any], Any]) -> Any:
    for attempt in run_with_db_retries():
        with attempt, create_session() as session:
            changed = change(session)
    return changed


def _rows(query: Any) -> Sequence[Any]:
    with create_session() as session:
        return session.execute(query).all()


def _first(query: Any) -> Any:
    with create_session() as session:
        return session.execute(query).first()


def _scalar(query: Any) -> Any:
    with create_session() as session:
        return session.scalar(query)
