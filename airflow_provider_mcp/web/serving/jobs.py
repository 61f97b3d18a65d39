"""
One call's claim on a DAG run: starting, reusing and cancelling it.

Calls and cancellations are rows of Airflow's audit log, so every replica knows who still waits for a run.
"""

from __future__ import annotations

import asyncio
import hashlib
import json
import logging
import re
import uuid
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any

import httpx
from airflow import configuration
from sqlalchemy.exc import SQLAlchemyError

from airflow_provider_mcp.compat import database
from airflow_provider_mcp.exceptions import MCPAuthError, MCPToolError
from airflow_provider_mcp.provider_info import CONFIG_SECTION
from airflow_provider_mcp.web.access import TO_STOP, Visitor
from airflow_provider_mcp.web.serving.published import PublishedDag

log = logging.getLogger(__name__)

CALLED, CANCELLED = "mcp_tool_called", "mcp_tool_cancelled"
UNFINISHED = ("queued", "running")

_JOB_ID = re.compile(r"([^/]+)/(mcp__[0-9a-f]{32}(?:__\d+)?)/([0-9a-f]{32})")
_MAX_RACES = 5
_MAX_ATTEMPTS, _PAUSE_SECONDS = 3, 0.5
# On SQLite, two writes through the REST API at once lock the database until other components give up.
_write_lock = asyncio.Lock() if database.IS_SQLITE else nullcontext()


@dataclass(frozen=True)
class RunClaim:
    """A run, and the ticket of one call that waits for it. As text, it is the ``job_id`` that clients see."""

    dag_id: str
    run_id: str
    ticket: str
    # Known only to the call itself.
    is_reused: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"{self.dag_id}/{self.run_id}/{self.ticket}"

    @classmethod
    def parse(cls, job_id: object) -> RunClaim | None:
        found = _JOB_ID.fullmatch(str(job_id).strip())
        return cls(found[1], found[2], found[3]) if found else None

    @property
    def page(self) -> str:
        return f"/dags/{self.dag_id}/runs/{self.run_id}"

    @property
    def beginning(self) -> str:
        return f"{'Reused' if self.is_reused else 'Started'} run {self.run_id}."


@dataclass
class Callers:
    """A run's tickets."""

    called: set[str] = field(default_factory=set)
    cancelled: set[str] = field(default_factory=set)
    # Whether, at some moment, all had cancelled.
    have_stopped_it: bool = False


async def start(visitor: Visitor, dag: PublishedDag, conf: dict[str, Any], ticket: str) -> RunClaim:
    # The database keeps run ids unique, so of calls that race for one, one starts it and the others join.
    for _ in range(_MAX_RACES):
        async with _write_lock:
            claim = await asyncio.to_thread(_claim, visitor, dag, conf, ticket)
            if claim.is_reused:
                return claim
            body = {"dag_run_id": claim.run_id, "logical_date": None, "conf": conf}
            reply = await _write(visitor, "POST", f"/dags/{dag.dag_id}/dagRuns", body)
            # A random id can only have been taken by this call's own earlier attempt.
            is_taken = reply.status_code == httpx.codes.CONFLICT
            if reply.is_success or (is_taken and dag.settings.reuse_seconds is None):
                return claim
            if reply.is_server_error and await asyncio.to_thread(_may_exist, claim):
                return claim
            await asyncio.to_thread(_forget, claim)
            if not is_taken:
                _check(reply, "start the run")
    raise MCPToolError("Airflow refused the run's id again and again. Try once more.")


async def cancel(visitor: Visitor, claim: RunClaim) -> None:
    """Withdraw the call, and stop the run if nobody else waits for it."""
    if not await asyncio.to_thread(_withdraw, visitor, claim):
        return
    path = f"/dags/{claim.dag_id}/dagRuns/{claim.run_id}"
    async with _write_lock:
        _check(await _write(visitor, "PATCH", path, {"state": "failed"}), "stop the run")


def callers_of(dag_id: str, run_id: str) -> Callers:
    callers = Callers()
    for event, extra in database.events_of(dag_id, run_id, (CALLED, CANCELLED)):
        ticket = json.loads(extra)["ticket"]
        (callers.called if event == CALLED else callers.cancelled).add(ticket)
        if event == CALLED:  # Whoever has withdrawn may come back.
            callers.cancelled.discard(ticket)
        callers.have_stopped_it |= event == CANCELLED and callers.called <= callers.cancelled
    return callers


def recent_claim(ticket: str) -> RunClaim | None:
    row = database.find_event(CALLED, _extra(ticket), datetime.now(UTC) - timedelta(days=1))
    return RunClaim(row.dag_id, row.run_id, ticket) if row else None


def _claim(visitor: Visitor, dag: PublishedDag, conf: dict[str, Any], ticket: str) -> RunClaim:
    """The call is noted before its run starts, so no run is left without a job's id."""
    try:
        run_id, exists = _choose_run(dag, conf)
        if not exists:
            _check_room(dag)
        claim = RunClaim(dag.dag_id, run_id, ticket, is_reused=exists)
        _note(CALLED, claim, visitor)
    except SQLAlchemyError as error:
        log.exception("A call of DAG %s cannot be noted.", dag.dag_id)
        raise MCPToolError("Airflow's database did not answer. Nothing was started. Try later.") from error
    return claim


def _may_exist(claim: RunClaim) -> bool:
    with suppress(SQLAlchemyError):
        return database.find_run(claim.dag_id, claim.run_id) is not None
    return True


def _forget(claim: RunClaim) -> None:
    """A later run may get this id, and would wait for this caller before it could be cancelled."""
    with suppress(SQLAlchemyError):
        database.delete_event(CALLED, claim.dag_id, claim.run_id, _extra(claim.ticket))


def _choose_run(dag: PublishedDag, conf: dict[str, Any]) -> tuple[str, bool]:
    """Return the id of the run that answers the call, and whether it exists."""
    if dag.settings.reuse_seconds is None:
        return f"mcp__{uuid.uuid4().hex}", False
    canonical = _canonical(conf)
    prefix = f"mcp__{hashlib.sha256((dag.version + canonical).encode()).hexdigest()[:32]}__"
    last = database.last_run(dag.dag_id, prefix)
    number = int(text) if last and (text := last.run_id.removeprefix(prefix)).isdecimal() else 0
    if number and _is_usable(dag, last) and _canonical(last.conf) == canonical:
        return last.run_id, True
    # The audit log outlives a run that was deleted.
    ids = (f"{prefix}{later}" for later in count(number + 1))
    return next(run_id for run_id in ids if not callers_of(dag.dag_id, run_id).cancelled), False


def _is_usable(dag: PublishedDag, run: Any) -> bool:
    if callers_of(dag.dag_id, run.run_id).have_stopped_it:
        return False
    if run.state != "success":
        return run.state in UNFINISHED
    tasks = database.task_states(dag.dag_id, run.run_id)
    is_fresh = datetime.now(UTC) - run.end_date <= timedelta(seconds=dag.settings.reuse_seconds or 0)
    return is_fresh and dag.has_answer({state for task, state, _ in tasks if task == dag.settings.task_id})


def _check_room(dag: PublishedDag) -> None:
    waiting = database.count_queued_runs(dag.dag_id)
    if waiting >= configuration.conf.getint(CONFIG_SECTION, "max_queued_runs"):
        raise MCPToolError(
            f"it is busy: {waiting} runs are waiting to start. Nothing was started. Try later."
        )


def _canonical(conf: Any) -> str:
    def whole(text: str) -> float:
        return int(number) if (number := float(text)).is_integer() else number

    return json.dumps(json.loads(json.dumps(conf), parse_float=whole), sort_keys=True)


def _withdraw(visitor: Visitor, claim: RunClaim) -> bool:
    if refusal := visitor.refusal(claim.dag_id, TO_STOP):
        raise MCPAuthError(refusal)
    run = database.find_run(claim.dag_id, claim.run_id)
    if run is None or run.state not in UNFINISHED:
        return False
    _note(CANCELLED, claim, visitor)
    return callers_of(claim.dag_id, claim.run_id).have_stopped_it


def _note(event: str, claim: RunClaim, visitor: Visitor) -> None:
    extra = _extra(claim.ticket)
    database.add_event(event, claim.dag_id, claim.run_id, owner=visitor.name, extra=extra)


def _extra(ticket: str) -> str:
    return json.dumps({"ticket": ticket})


async def _write(visitor: Visitor, method: str, path: str, body: dict[str, Any]) -> httpx.Response:
    """Airflow answers 500 when its database is locked. A repeat is safe, since it names the same run."""
    for attempt in range(_MAX_ATTEMPTS):
        await asyncio.sleep(attempt * _PAUSE_SECONDS)
        reply = await visitor.call_api(method, path, body)
        if reply.status_code != httpx.codes.INTERNAL_SERVER_ERROR:
            break
    return reply


def _check(reply: httpx.Response, action: str) -> None:
    if not reply.is_success:
        raise MCPToolError(f"Airflow did not {action} (HTTP {reply.status_code}): {reply.text[:1000]}")
