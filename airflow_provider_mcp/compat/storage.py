"""Airflow's storage, without the layers that swallow its errors or ask every secrets backend first."""

from __future__ import annotations

from typing import Any, cast

from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType

from airflow_provider_mcp.compat.private import ask_supervisor, has_supervisor
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_3_PLUS, conf

# Tasks and triggers go through their supervisor. The command and the API server have the database.


def get_variable(key: str) -> str | None:
    if not has_supervisor():
        return cast("str | None", _model().get(key, None, **_team_of(key)))
    try:
        text: str | None = ask_supervisor("GetVariable", {"key": key}).value
    except AirflowRuntimeError as error:
        if error.error.error != ErrorType.VARIABLE_NOT_FOUND:
            raise
        return None
    return text


def is_variable_listed(key: str) -> bool | None:
    """Unlike a read, this raises when the database fails. None means that this Airflow cannot list."""
    if not has_supervisor():
        return _row_of(key) is not None
    if not AIRFLOW_V_3_3_PLUS:
        return None
    return key in ask_supervisor("GetVariableKeys", {"prefix": key}).keys


def put_variable(key: str, value: str, description: str, dag_id: str | None = None) -> None:
    """A new one goes to the team of the DAG that it is for, as if its task had written it."""
    if has_supervisor():
        ask_supervisor("PutVariable", {"key": key, "value": value, "description": description})
    else:
        _model().set(key, value, description, **_team_of(key, dag_id))


def delete_variable(key: str) -> None:
    if has_supervisor():
        ask_supervisor("DeleteVariable", {"key": key})
    else:
        _model().delete(key, **_team_of(key))


def has_teams() -> bool:
    return bool(conf.getboolean("core", "multi_team", fallback=False))


def task_store_value(context: Any, key: str) -> Any:
    """What the task state store holds. Its own ``get`` takes a backend's missing object for no value."""
    if not AIRFLOW_V_3_3_PLUS:
        return None
    try:
        ask_supervisor("GetTaskStateStore", {"ti_id": context["ti"].id, "key": key})
    except AirflowRuntimeError as error:
        if error.error.error != ErrorType.TASK_STORE_NOT_FOUND:
            raise
        return None
    if (value := context["task_state_store"].get(key)) is None:
        raise RuntimeError(f"[workers] state_store_backend has lost the object of the key {key}")
    return value


def is_try_replaced(ti: Any) -> bool:
    """Airflow gives a task a new id before each try. No other request that changes nothing names the id."""
    try:
        if has_supervisor():
            ask_supervisor("ValidateInletsAndOutlets", {"ti_id": ti.id})
    except AirflowRuntimeError as error:
        if (error.error.detail or {}).get("status_code") not in (404, 410):
            raise
        return True
    return False


def _model() -> Any:
    from airflow.models import Variable

    return Variable


def _row_of(key: str) -> Any:
    from airflow.utils.session import create_session

    table = _model().__table__
    columns = [column for column in table.c if column.name in ("key", "team_name")]
    with create_session() as session:
        return session.execute(table.select().with_only_columns(*columns).where(table.c.key == key)).first()


def _team_of(key: str, dag_id: str | None = None) -> dict[str, str]:
    team = getattr(row := _row_of(key), "team_name", None)
    if row is None and dag_id and has_teams():
        from airflow.models import DagModel

        team = DagModel.get_team_name(dag_id)
    return {"team_name": team} if team else {}
