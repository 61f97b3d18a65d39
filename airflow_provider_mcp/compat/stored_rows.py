"""The rows that hold our state, in bulk. Only the API server and the command have the database."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from airflow.models import DagModel, Variable
from airflow.utils.session import create_session
from sqlalchemy import bindparam, delete, or_, select, update
from sqlalchemy.exc import IntegrityError

from airflow_provider_mcp.compat.storage import has_teams
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_3_PLUS, AIRFLOW_V_3_4_PLUS

BATCH = 500
_REFERENCE = "__airflow_state_ref__"

_variable: Any = Variable.__table__
_is_unchanged = (_variable.c.key == bindparam("name")) & (_variable.c.description == bindparam("listed"))


def descriptions(prefixes: Sequence[str]) -> Iterator[Sequence[Any]]:
    """Yield batches of the Variables' keys and descriptions."""
    has_prefix = or_(*(_variable.c.key.startswith(prefix, autoescape=True) for prefix in prefixes))
    return _batches(select(_variable.c.key, _variable.c.description).where(has_prefix), _variable.c.id)


def texts(keys: Sequence[str]) -> dict[str, str]:
    """One that cannot be decrypted is empty."""
    found: dict[str, str] = {}
    for start in range(0, len(keys), BATCH):
        with create_session() as session:
            rows = session.scalars(select(Variable).where(Variable.key.in_(keys[start : start + BATCH])))
            found |= {row.key: row.val or "" for row in rows}
    return found


def add(key: str, text: str, description: str, dag_id: str) -> bool:
    """Return False if the key is taken. It goes to the DAG's team, as if its task had written it."""
    team = DagModel.get_team_name(dag_id) if has_teams() else None
    try:
        with create_session() as session:
            session.add(Variable(key, text, description, **({"team_name": team} if team else {})))
    except IntegrityError:
        return False
    return True


def delete_unchanged(listed: Sequence[tuple[str, str]]) -> None:
    """Each is a key and its description. One that has been written since has another, and stays."""
    _for_each(delete(_variable).where(_is_unchanged), [{"name": key, "listed": old} for key, old in listed])


def describe_unchanged(changes: Sequence[tuple[str, str, str]]) -> None:
    """Each is a key, its description and a new one."""
    query = update(_variable).where(_is_unchanged).values(description=bindparam("new"))
    _for_each(query, [{"name": key, "listed": old, "new": new} for key, old, new in changes])


def task_store_keys(prefix: str, **equal: str) -> Iterator[Sequence[Any]]:
    """Yield batches of the task state store's rows, without their values."""
    if not AIRFLOW_V_3_3_PLUS:
        return iter(())
    store = _task_store().c
    index = (store.region_index if AIRFLOW_V_3_4_PLUS else store.map_index).label("map_index")
    query = select(store.key, store.dag_id, store.task_id, store.run_id, index).filter_by(**equal)
    return _batches(query.where(store.key.startswith(prefix, autoescape=True)), store.id)


def task_store_value(row_id: int) -> Any:
    store = _task_store().c
    with create_session() as session:
        value = json.loads(session.scalar(select(store.value).where(store.id == row_id)) or "null")
    if isinstance(value, dict) and _REFERENCE in value:
        raise LookupError("it lies in [workers] state_store_backend, which only a task can read")
    return value


def delete_from_task_store(row_ids: Sequence[int]) -> None:
    if row_ids:
        store = _task_store()
        _for_each(delete(store).where(store.c.id == bindparam("row")), [{"row": one} for one in row_ids])


def _task_store() -> Any:
    from airflow.models.task_state_store import TaskStateStoreModel

    return TaskStateStoreModel.__table__


def _batches(query: Any, row_id: Any) -> Iterator[Sequence[Any]]:
    """No transaction is open between two, so the caller may write."""
    query, last = query.add_columns(row_id).order_by(row_id).limit(BATCH), -1
    while True:
        with create_session() as session:
            rows = session.execute(query.where(row_id > last)).all()
        if rows:
            yield rows
        if len(rows) < BATCH:
            return
        last = rows[-1].id


def _for_each(query: Any, parameters: list[dict[str, Any]]) -> None:
    for start in range(0, len(parameters), BATCH):
        with create_session() as session:
            session.connection().execute(query, parameters[start : start + BATCH])
