"""The routes of a task's tab."""

import logging
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Depends, HTTPException
from pydantic import BaseModel

from airflow_provider_mcp.compat import database, owners
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.operators.link import instance_page
from airflow_provider_mcp.operators.output import FAILURES_KEY
from airflow_provider_mcp.records.record import PROGRESS_KEY, RECORD_KEY
from airflow_provider_mcp.records.summary import cause_in
from airflow_provider_mcp.web.access import TO_CLEAR, TO_READ, CurrentVisitor, require_own_page
from airflow_provider_mcp.web.pages.records import shown_status, summary_in
from airflow_provider_mcp.web.pages.tries import tries_of
from airflow_provider_mcp.web.pages.writes import UNREADABLE, StoredWrites
from airflow_provider_mcp.writes import settling
from airflow_provider_mcp.writes.entries import Entries

log = logging.getLogger(__name__)

router = APIRouter(prefix="/api")


def _instance(
    visitor: CurrentVisitor,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: int = -1,
    region_id: UUID | None = None,
    region_index: int = -1,
) -> Any:
    if refusal := visitor.refusal(dag_id, TO_READ):
        raise HTTPException(403, refusal)
    region = (region_id, region_index) if region_id else None
    return database.task_instance(dag_id, run_id, task_id, map_index, region)


Instance = Annotated[Any, Depends(_instance)]


class Said(BaseModel):
    key: str
    # That of the write as the page has shown it.
    stamp: str
    has_run: bool
    value: str = ""


@router.get("/task")
def task(visitor: CurrentVisitor, ti: Instance) -> Any:
    if ti is None:
        return {}
    shown = {"state": ti.state, "try": ti.try_number, "is_ours": ti.is_ours, "page": instance_page(ti)}
    shown["questions_page"] = instance_page(ti, "/required_actions")
    record = _xcom(ti, RECORD_KEY)
    if ti.state == "running" or record is None:
        shown["progress"] = _xcom(ti, PROGRESS_KEY)
    try:
        if record is not None:
            shown |= {"record": record, "status": shown_status(summary_in(record).status, ti.state)}
            shown["cause"] = record["error"] and cause_in(record)
        shown |= standing_of(ti, record)
    except (AttributeError, LookupError, TypeError, ValueError) as error:  # Any task can push under our key.
        raise _unreadable(RECORD_KEY, error) from None
    if shown.get("ledger"):
        shown["obstacle"] = visitor.refusal(ti.dag_id, TO_CLEAR)
    return shown


@router.get("/call")
def call(ti: Instance) -> Any:
    return _xcom(ti, RECORD_KEY)


@router.get("/task/failures")
def failures(ti: Instance) -> Any:
    return _xcom(ti, FAILURES_KEY) or []


@router.post("/task/settle", dependencies=[Depends(require_own_page)])
def settle(visitor: CurrentVisitor, ti: Instance, said: Said) -> None:
    if ti is None:
        raise HTTPException(404, "The task no longer exists.")
    if refusal := visitor.refusal(ti.dag_id, TO_CLEAR):
        raise HTTPException(403, refusal)
    try:
        value = settling.value_in(said.value) if said.has_run else []
        settling.settle(
            owners.instance(ti.id),
            said.key,
            has_run=said.has_run,
            value=value,
            by=visitor.name,
            stamp=said.stamp,
        )
    except MCPConfigError as error:
        raise HTTPException(409, str(error)) from None


def standing_of(ti: Any, record: dict[str, Any] | None) -> dict[str, Any]:
    """Its tries, and unless it is in the middle of one, its writes and what the next would do with them."""
    instance = owners.instance(ti.id)
    if instance.state not in owners.IDLE_STATES:
        return {"tries": tries_of(instance, record, Entries())}
    try:
        writes = StoredWrites(instance, ti.operator, record)
    except Exception as error:  # The record is still worth showing.
        log.warning("The ledger of %s cannot be read: %s", ti[:4], type(error).__name__)
        return {"tries": tries_of(instance, record, Entries()), "outlook": UNREADABLE}
    tries = tries_of(instance, record, writes.entries)
    return {"tries": tries, "ledger": writes.to_json(), "outlook": writes.outlook(tries)}


def _xcom(ti: Any, key: str) -> Any:
    try:
        return database.xcom_value(row) if ti and (row := database.xcom_row(ti, key)) else None
    except Exception as error:  # Each backend has its own errors.
        raise _unreadable(key, error) from None


def _unreadable(key: str, error: Exception) -> HTTPException:
    return HTTPException(422, f"The task's XCom {key} cannot be read ({type(error).__name__}).")
