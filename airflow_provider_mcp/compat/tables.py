"""
The tables of task instances and XComs, made to look alike on every version.

Up to Airflow 3.3 a task instance is one row, whose XComs stay until its next try starts. From 3.4 each try is
a row with XComs of its own, and so is each pass of a loop. XComs from before 3.4 stay in a second table.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from airflow.models import TaskInstance, xcom
from sqlalchemy import and_, case, exists, false, func, literal, null, or_, select, true

from airflow_provider_mcp.compat.version import AIRFLOW_V_3_4_PLUS

instances: Any = TaskInstance.__table__
_ti = instances.c
TRY = ("try_number", "state", "start_date", "duration")


class XComs(NamedTuple):
    """One table of XComs. ``link`` ties its rows to ``instances``; ``author`` is the try that pushed."""

    link: Any
    xcom: Any
    author: Any


def _same(one: Any, other: Any, *names: str) -> Any:
    return and_(*(one.c[name] == other.c[name] for name in ("dag_id", "run_id", "task_id", *names)))


def _is_of_task(table: Any, row: Any) -> Any:
    return and_(*(table.c[name] == getattr(row, name) for name in ("dag_id", "run_id", "task_id")))


def _has_key(table: Any, key: str) -> Any:
    # With the bare key, SQLite would walk through the key's index, which holds the XComs of all time.
    return table.c.key.concat("") == key


if AIRFLOW_V_3_4_PLUS:
    from airflow.models.dynamic_region import DynamicRegion
    from airflow.models.task_coordinates import mapped_region_expression, public_map_index_expression
    from airflow.models.taskinstance import LegacyTaskDataOwner

    _PLACE: tuple[str, ...] = ("region_id", "region_index")
    # With the bare column, SQLite would walk through its index, which holds nearly every row.
    is_current: Any = func.coalesce(_ti.working_set, false()) == true()
    map_index: Any = public_map_index_expression(instances)
    region: tuple[Any, Any] = (_ti.region_id, _ti.region_index)
    _around = select(DynamicRegion.parent_region_index).where(DynamicRegion.id == _ti.region_id)
    # Only for ordering the passes of one task.
    loop_pass: Any = case(
        (mapped_region_expression(instances), func.coalesce(_around.scalar_subquery(), -1)),
        (map_index == -1, _ti.region_index),
        else_=-1,
    )

    def xcoms(key: str) -> list[XComs]:
        """The newer table comes first. A try that has yet to start has the XComs of the one before."""
        author = instances.alias("author")
        is_last = (author.c.try_number == _ti.try_number - 1) & _ti.last_heartbeat_at.is_(None)
        is_author = is_of_instance(author) & or_(author.c.id == _ti.id, is_last)
        new, old, owner = _tables(xcom.XComModelV2, xcom.XComModelV1, LegacyTaskDataOwner)
        is_new = (new.c.task_instance_id == author.c.id) & (new.c.key == key)
        is_old = (owner.c.task_instance_id == author.c.id) & _same(old, owner, "map_index")
        is_old &= _has_key(old, key) & ~exists().where(is_new).correlate(author)
        return [XComs(is_author & is_new, new.c, author.c), XComs(is_author & is_old, old.c, author.c)]

    def past_tries(row: Any, key: str) -> Any:
        """Select the ``TRY`` of each try before the row's own, and its XCom with this key."""
        (new,) = _tables(xcom.XComModelV2)
        value = select(new.c.value).where(new.c.task_instance_id == _ti.id, new.c.key == key)
        is_same = (map_index == row.map_index) & (case((loop_pass > 0, loop_pass), else_=0) == row.loop_pass)
        query = select(*(_ti[name] for name in TRY), value.scalar_subquery().label("value"))
        return query.where(_is_of_task(instances, row), is_same, ~is_current)

else:
    from airflow.models.taskinstancehistory import TaskInstanceHistory  # type: ignore[import-not-found]

    _PLACE = ("map_index",)
    is_current, map_index, loop_pass = true(), _ti.map_index, literal(-1)
    region = (null().label("region_id"), null().label("region_index"))

    def xcoms(key: str) -> list[XComs]:
        (table,) = _tables(xcom.XComModel)
        return [XComs(is_of_instance(table) & _has_key(table, key), table.c, _ti)]

    def past_tries(row: Any, key: str) -> Any:
        (history,) = _tables(TaskInstanceHistory)
        query = select(*(history.c[name] for name in TRY), null().label("value"))
        return query.where(_is_of_task(history, row), history.c.map_index == row.map_index)


def is_of_instance(table: Any) -> Any:
    return _same(table, instances, *_PLACE)


def lacks_xcom(key: str) -> Any:
    return and_(*(~exists().where(source.link).correlate(instances) for source in xcoms(key)))


def _tables(*models: Any) -> list[Any]:
    return [model.__table__ for model in models]
