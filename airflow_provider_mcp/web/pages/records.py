"""Queries over the ``mcp_call`` records that a visitor may read."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from airflow.models.xcom import XComModel
from airflow.sdk.execution_time.xcom import XCom
from airflow.utils.session import create_session
from sqlalchemy import String, case, cast, select

from airflow_provider_mcp.operators.link import task_page
from airflow_provider_mcp.runtime.record import RECORD_KEY
from airflow_provider_mcp.web.access import Visitor

PAGE_SIZE = 25

_xcom = XComModel.__table__.c


def _text(*path: str) -> Any:
    return _xcom.value[path if len(path) > 1 else path[0]].as_string()


def _visible(visitor: Visitor, since: datetime) -> tuple[Any, ...]:
    """The conditions for the period's records that the visitor may read."""
    in_period = (_xcom.key == RECORD_KEY, _xcom.timestamp >= since)
    with create_session() as session:
        dag_ids = set(session.scalars(select(_xcom.dag_id).where(*in_period).distinct()))
    readable = filter(visitor.may_see_results, dag_ids & visitor.readable_dag_ids())
    return (*in_period, _xcom.dag_id.in_(list(readable)))


def record_of(dag_id: str, run_id: str, task_id: str, map_index: int) -> Any:
    query = select(_xcom.value).filter_by(
        key=RECORD_KEY, dag_id=dag_id, run_id=run_id, task_id=task_id, map_index=map_index
    )
    with create_session() as session:
        row = session.execute(query).first()
    return row and XCom.deserialize_value(row)


def summaries(visitor: Visitor, since: datetime) -> Iterator[Any]:
    """Only a few fields of each record leave the database, and the whole of those that need a closer look."""
    is_plain = (
        (_text("status") == "success")
        & (cast(_text("try_number"), String) == "1")  # As text: any task can push an XCom under our key.
        & _text("kind").not_in(("batch", "agent"))
    )
    query = select(
        _text("conn_id"),
        _text("tool"),
        _text("started_at"),
        _text("duration"),
        case((is_plain, None), else_=_xcom.value),
    ).where(*_visible(visitor, since))
    with create_session() as session:
        yield from session.connection().execute(query)


def recent(visitor: Visitor, since: datetime, filters: dict[str, str], page: int) -> dict[str, Any]:
    query = select(_xcom.dag_id, _xcom.run_id, _xcom.task_id, _xcom.map_index, _xcom.value)
    for name, wanted in filters.items():
        if wanted:
            query = query.where(
                _xcom.dag_id.contains(wanted, autoescape=True) if name == "dag_id" else _text(name) == wanted
            )
    query = query.where(*_visible(visitor, since)).order_by(_xcom.timestamp.desc())
    with create_session() as session:
        rows = session.execute(query.offset(page * PAGE_SIZE).limit(PAGE_SIZE + 1)).all()
    shown = ("conn_id", "tool", "kind", "status", "started_at", "duration", "error")
    calls = [
        {name: row.value.get(name) for name in shown}
        | {
            "dag_id": row.dag_id,
            "task_id": row.task_id,
            "map_index": row.map_index,
            "page": task_page(*row[:4]),
        }
        for row in rows[:PAGE_SIZE]
        if isinstance(row.value, dict)
    ]
    return {"calls": calls, "has_more": len(rows) > PAGE_SIZE}
