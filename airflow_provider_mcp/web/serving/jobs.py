"""
One call's claim on a DAG run: starting, reusing and cancelling it.

Calls and cancellations are rows of Airflow's audit log, so every replica knows who still waits for a run.
"""

from __future__ import annotations

import asyncio
import hashlib
import json
import re
import uuid
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
from airflow import configuration
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity

from airflow_provider_mcp.exceptions import MCPAuthError, MCPToolError
from airflow_provider_mcp.provider_info import CONFIG_SECTION
from airflow_provider_mcp.web import airflow_db
from airflow_provider_mcp.web.access import Visitor
from airflow_provider_mcp.web.serving.published import PublishedDag

CALLED, CANCELLED = "mcp_tool_called", "mcp_tool_cancelled"
UNFINISHED = ("queued", "running")

_JOB_ID = re.compile(r"([^/]+)/(mcp__[0-9a-f]{32}(?:__\d+)?)/([0-9a-f]{32})")
_MAX_RACES = 5
_MAX_ATTEMPTS = 3
# On SQLite, two writes through the REST API at once lock the database until other components give up.
_write_lock = asyncio.Lock() if airflow_db.IS_SQLITE else nullcontext()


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


async def start(visitor: Visitor, dag: PublishedDag, conf: dict[str, Any], ticket: str) -> RunClaim:
    # The database keeps run ids unique, so of calls that race for one, one starts it and the others join.
    for _ in range(_MAX_RACES):
        async with _write_lock:
            run_id, exists = await asyncio.to_thread(_choose_run, dag, conf)
            if not exists:
                await asyncio.to_thread(_check_room, dag)
                body = {"dag_run_id": run_id, "logical_date": None, "conf": conf}
                reply = await _write(visitor, "POST", f"/dags/{dag.dag_id}/dagRuns", body)
                if reply.status_code != httpx.codes.CONFLICT:
                    _check(reply, "start the run")
                # A random id can only have been taken by this call's own earlier attempt.
                elif dag.settings.reuse_seconds is not None:
                    continue
        claim = RunClaim(dag.dag_id, run_id, ticket, is_reused=exists)
        await asyncio.to_thread(_note, CALLED, claim, visitor)
        return claim
    raise MCPToolError("Airflow refused the run's id again and again. Try once more.")


async def cancel(visitor: Visitor, claim: RunClaim) -> bool:
    """Withdraw the call, and say whether that stopped the run."""
    if not await asyncio.to_thread(_withdraw, visitor, claim):
        return False
    path = f"/dags/{claim.dag_id}/dagRuns/{claim.run_id}"
    async with _write_lock:
        _check(await _write(visitor, "PATCH", path, {"state": "failed"}), "stop the run")
    return True


def tickets_of(claim: RunClaim, event: str) -> set[str]:
    extras = airflow_db.event_extras(event, claim.dag_id, claim.run_id)
    return {json.loads(extra or "{}")["ticket"] for extra in extras}


def recent_claim(ticket: str) -> RunClaim | None:
    row = airflow_db.find_event(CALLED, json.dumps({"ticket": ticket}), datetime.now(UTC) - timedelta(days=1))
    return RunClaim(row.dag_id, row.run_id, ticket) if row else None


def _choose_run(dag: PublishedDag, conf: dict[str, Any]) -> tuple[str, bool]:
    """Return the id of the run that answers the call, and whether it exists."""
    if dag.settings.reuse_seconds is None:
        return f"mcp__{uuid.uuid4().hex}", False
    prefix = f"mcp__{hashlib.sha256((dag.version + _canonical(conf)).encode()).hexdigest()[:32]}__"
    last = airflow_db.last_run(dag.dag_id, prefix)
    if last is None:
        return f"{prefix}1", False
    oldest = datetime.now(UTC) - timedelta(seconds=dag.settings.reuse_seconds)
    is_usable = last.state in UNFINISHED or (last.state == "success" and last.end_date >= oldest)
    number = last.run_id.removeprefix(prefix)
    if is_usable and number.isdecimal() and _canonical(last.conf) == _canonical(conf):
        return last.run_id, True
    return f"{prefix}{int(number) + 1 if number.isdecimal() else 1}", False


def _check_room(dag: PublishedDag) -> None:
    waiting = airflow_db.count_queued_runs(dag.dag_id)
    if waiting >= configuration.conf.getint(CONFIG_SECTION, "max_queued_runs"):
        raise MCPToolError(
            f"it is busy: {waiting} runs are waiting to start. Nothing was started. Try later."
        )


def _canonical(conf: Any) -> str:
    def whole(text: str) -> float:
        return int(number) if (number := float(text)).is_integer() else number

    return json.dumps(json.loads(json.dumps(conf), parse_float=whole), sort_keys=True)


def _withdraw(visitor: Visitor, claim: RunClaim) -> bool:
    if not visitor.may("PUT", claim.dag_id, DagAccessEntity.RUN):
        raise MCPAuthError(f"Airflow does not let {visitor.name} stop runs of DAG {claim.dag_id!r}.")
    run = airflow_db.find_run(claim.dag_id, claim.run_id)
    if run is None or run.state not in UNFINISHED:
        return False
    _note(CANCELLED, claim, visitor)
    return tickets_of(claim, CALLED) <= tickets_of(claim, CANCELLED)


def _note(event: str, claim: RunClaim, visitor: Visitor) -> None:
    extra = json.dumps({"ticket": claim.ticket})
    airflow_db.add_event(event, claim.dag_id, claim.run_id, owner=visitor.name, extra=extra)


async def _write(visitor: Visitor, method: str, path: str, body: dict[str, Any]) -> httpx.Response:
    """Airflow answers 500 when its database is locked. A repeat is safe, since it names the same run."""
    for _ in range(_MAX_ATTEMPTS):
        reply = await visitor.call_api(method, path, body)
        if reply.status_code != httpx.codes.INTERNAL_SERVER_ERROR:
            break
    return reply


def _check(reply: httpx.Response, action: str) -> None:
    if not reply.is_success:
        raise MCPToolError(f"Airflow did not {action} (HTTP {reply.status_code}): {reply.text[:1000]}")
