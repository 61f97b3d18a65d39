"""Records each write through a connection that has ``audit_path``, before it is sent."""

from __future__ import annotations

import asyncio
import getpass
import logging
import os
import threading
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from airflow_provider_mcp.client.call import CallState, Outcome
from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.hooks.running import current_try
from airflow_provider_mcp.secrets.masking import masked_whole, with_secret_arguments
from airflow_provider_mcp.state.audit import AuditTrail, Line
from airflow_provider_mcp.state.store import digest
from airflow_provider_mcp.state.task import Place
from airflow_provider_mcp.writes.rules import LedgerUnavailable

log = logging.getLogger(__name__)

_OF_ONE_TRY = ("try_number", "triggered_by")


class Audit:
    """A hook's sessions share it, and each has a thread and a loop of its own."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._task = settings, current_try()
        self._trail = AuditTrail(str(settings.policy.audit_path), settings.conn_id)
        self._who = _who(self._task.context) if self._task else _who_outside_a_task()
        self._place = digest({name: value for name, value in self._who.items() if name not in _OF_ONE_TRY})[
            :16
        ]
        self._unstored: list[Line] = []
        self._added = self._stored = 0
        self._adding, self._storing = threading.Lock(), threading.Lock()
        self._flushes: dict[asyncio.AbstractEventLoop, asyncio.Future[None]] = {}
        self._is_open = False

    async def before_sending(self, call: CallState) -> None:
        assert call.listed
        if call.on_outcome or call.may_have_run or call.listed.tool.read_only:
            return
        write_id = uuid.uuid4().hex
        arguments = masked_whole(
            call.arguments, with_secret_arguments(self._settings.secrets, call.arguments)
        )
        self._add(
            {
                "id": write_id,
                "at": datetime.now(UTC).isoformat(timespec="microseconds"),
                "conn_id": self._settings.conn_id,
                **self._who,
                "approved_by": self._task.approved_by if self._task else None,
                "tool": call.spec.tool,
                "arguments": arguments,
                "outcome": Outcome.UNKNOWN.value,
                "match": self._match(call, arguments),
            }
        )
        call.on_outcome = partial(self._hear, {"id": write_id})
        try:
            await self._flush()
        except MCPError as error:
            raise LedgerUnavailable(f"the write was not sent, since it cannot be audited: {error}") from None

    def after_sending(self, call: CallState) -> None:
        if call.on_outcome and not call.may_have_run:
            call.on_outcome(Outcome.NOT_RUN)
            call.on_outcome = None

    def follow(self, call: CallState) -> None:
        if self._task and not call.on_outcome:
            secrets = with_secret_arguments(self._settings.secrets, call.arguments)
            # A job is found again without its arguments, which may render otherwise now.
            arguments = None if call.handle else masked_whole(call.arguments, secrets)
            call.on_outcome = partial(self._hear, {"match": self._match(call, arguments)})

    def settle(self, call: CallState, has_run: bool, by: str, at: str) -> None:
        secrets = with_secret_arguments(self._settings.secrets, call.arguments)
        match = self._match(call, masked_whole(call.arguments, secrets))
        outcome = Outcome.FINISHED if has_run else Outcome.UNKNOWN
        self._add({"match": match, "outcome": outcome.value, "settled_by": by, "settled_at": at})

    async def flush(self) -> None:
        try:
            await self._flush()
        except MCPError as error:
            _warn(error)
        self._flushes.pop(asyncio.get_running_loop(), None)  # Its session ends.

    def store(self) -> None:
        try:
            self._store()
        except MCPError as error:
            _warn(error)

    def _match(self, call: CallState, arguments: Any) -> list[str | None]:
        return [f"{self._place} {call.spec.tool}", None if arguments is None else digest(arguments)[:16]]

    def _hear(self, whose: Line, outcome: Outcome) -> None:
        if outcome is not Outcome.UNKNOWN:
            self._add(whose | {"outcome": outcome.value})

    def _add(self, line: Line) -> None:
        with self._adding:
            self._unstored.append(line)
            self._added += 1

    async def _flush(self) -> None:
        """Those who wait while one file is being written share the next."""
        wanted, loop = self._added, asyncio.get_running_loop()
        while self._stored < wanted:
            if (flush := self._flushes.get(loop)) is None or flush.done():
                flush = self._flushes[loop] = asyncio.ensure_future(self._store_aside())
            await asyncio.shield(flush)

    async def _store_aside(self) -> None:
        if not self._is_open:  # An object store's credentials are in one of Airflow's connections.
            await ask_airflow(self._trail.folder)
            self._is_open = True
        await asyncio.to_thread(self._store)

    def _store(self) -> None:
        with self._storing:
            if lines := self._unstored[:]:
                self._trail.add(lines)
                with self._adding:
                    del self._unstored[: len(lines)]
                    self._stored += len(lines)


def _who(context: Any) -> dict[str, Any]:
    place, run = Place.of(context["ti"]), context.get("dag_run")
    names = ("dag_id", "task_id", "run_id", "map_index", "loop_pass", "try_number")
    kind = getattr(run, "run_type", None)
    by = getattr(run, "triggering_user_name", None) or getattr(kind, "value", kind)
    return {name: getattr(place, name) for name in names} | {"triggered_by": by}


def _who_outside_a_task() -> dict[str, Any]:
    """A task's child process knows of it from its environment."""
    known = {name: os.environ.get(f"AIRFLOW_CTX_{name.upper()}") for name in ("dag_id", "task_id")}
    number, user = os.environ.get("AIRFLOW_CTX_TRY_NUMBER", ""), None
    with suppress(KeyError, OSError):  # A container's user may have no name.
        user = getpass.getuser()
    place = {"run_id": os.environ.get("AIRFLOW_CTX_DAG_RUN_ID"), "map_index": -1, "loop_pass": 0}
    return known | place | {"try_number": int(number) if number.isdigit() else None, "triggered_by": user}


def _warn(error: MCPError) -> None:
    log.warning("Some outcomes cannot be audited, so those writes stay unknown there: %s", error)
