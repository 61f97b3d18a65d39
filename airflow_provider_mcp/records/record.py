"""The ``mcp_call`` record: what was called, with what, and how it went."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable, MutableSequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from airflow_provider_mcp.client.call import CallSpec, CallState, Outcome, Stage
from airflow_provider_mcp.compat.private import call_at_end
from airflow_provider_mcp.compat.version import AirflowFailException, AirflowTaskTimeout
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.records.sent import Sent
from airflow_provider_mcp.records.summary import Figures, errors_in, figures, figures_of, summary_of
from airflow_provider_mcp.records.tries import note_try
from airflow_provider_mcp.records.warnings import Warnings
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.secrets.connection import Secrets
from airflow_provider_mcp.secrets.masking import (
    MAX_CHARACTERS,
    MAX_MESSAGE,
    MAX_TEXT,
    Preview,
    masked_text,
    with_secret_arguments,
)
from airflow_provider_mcp.writes.advice import on_clear
from airflow_provider_mcp.writes.ledger import Ledger
from airflow_provider_mcp.writes.rules import Tally, has_run

log = logging.getLogger(__name__)

RECORD_KEY = "mcp_call"
# The counts of a batch, a sync or an extract that is still running.
PROGRESS_KEY = "mcp_progress"
MAX_ATTEMPTS = 20
MAX_HOOK_STEPS = MAX_WORDS = 50
_HOOK_PUSH_SECONDS = 2.0


class CallRecord:
    def __init__(self, kind: str, conn_id: str, call: CallState, warnings: Warnings, sent: Sent) -> None:
        self.kind = kind
        self.conn_id = conn_id
        self.call = call
        self.ledger: Ledger | None = None
        # For a sync, whose writes are noted in its own state.
        self.tally: Callable[[], Tally] | None = None
        self.secrets = Secrets()
        self.details: dict[str, Any] = {}
        self.warnings, self.sent = warnings, sent
        # "stop" or "timeout", if the fault is no server's.
        self.ended_by: str | None = None
        self.given_arguments: Any = call.spec.arguments
        # For a task of many calls: the seconds that each took, and the errors of a batch's items.
        self.durations: MutableSequence[float] | None = None
        self.errors: list[dict[str, Any]] = []
        self._before: dict[str, Any] = {}
        self._waited = 0.0

    def take_from(self, summary: CallState, durations: MutableSequence[float]) -> None:
        """For a task of many pages, whose own call is never sent."""
        self.durations = durations
        self.call = msgspec.structs.replace(
            summary, spec=self.call.spec, started=self.call.started, arguments=None
        )

    def go_on_from(self, waiting: dict[str, Any] | None) -> None:
        """Keep what the record said before the task was deferred. Templates may render otherwise now."""
        if waiting:
            self._before = waiting
            self.sent.go_on_from(waiting.get("sent", ()))
            self.call.started = datetime.fromisoformat(waiting["started_at"]).timestamp()
            self.call.server, self.call.protocol = waiting["server"], waiting["protocol"]
            self._waited = waiting.get("waited", 0)
            if any(question["action"] is None for question in waiting.get("questions", ())):
                self._waited += time.time() - self.call.started - waiting["duration"]

    def figures(self, fields: dict[str, Any]) -> list[Figures]:
        """``fields`` is what ``to_json`` gave."""
        if self.durations is None:
            return figures_of(fields)
        errors = self.errors or errors_in(fields)
        return [figures(fields["conn_id"], fields["tool"], fields["started_at"], self.durations, errors)]

    def to_json(
        self,
        try_number: int,
        *,
        result: Any = None,
        error: BaseException | None = None,
        is_waiting: bool = False,
    ) -> dict[str, Any]:
        call = self.call
        given = self.given_arguments if call.arguments is None else call.arguments
        # The result's own XCom holds all but the credentials, so the copy hides little more.
        shown = Preview(result, with_secret_arguments(Secrets(), given))
        given = self._before.get("arguments", given)
        arguments = Preview(given, with_secret_arguments(self.secrets, given))
        arguments.is_cut |= "arguments" in self._before.get("truncated", ())
        writes = self.ledger.writes() if self.ledger else self.tally() if self.tally else Counter()
        entries = self.ledger and self.ledger.entries
        record: dict[str, Any] = {
            "version": Format.RECORD.version,
            "kind": self.kind,
            "conn_id": self.conn_id,
            "tool": self._masked(str(call.spec.tool), 500),
            "server": call.server,
            "protocol": call.protocol,
            "try_number": try_number,
            "status": "waiting" if is_waiting else "success" if error is None else "failed",
            "started_at": _timestamp(call.started),
            "duration": round(time.time() - call.started, 3),
            "waited": round(self._waited, 3),
            "questions": self._questions(),
            "idempotent": call.idempotent,
            "may_have_run": call.may_have_run or has_run(writes),
            "writes": {outcome.value: writes[outcome] for outcome in Outcome} if writes else None,
            "sent": [one | {"tool": self._masked(one["tool"], 500)} for one in self.sent.to_json()],
            "settled": [entries.told(word) for word in entries.words[-MAX_WORDS:]] if entries else [],
            "kept_from_try": call.earlier_try
            if call.outcome is Outcome.FINISHED and not call.job_name
            else None,
            "on_clear": self.ledger and on_clear(self.ledger, has_succeeded=error is None and not is_waiting),
            "job": call.job_name,
            "arguments": arguments.value,
            "result": shown.value,
            "masked": sorted(call.masked),
            "warnings": [self._masked(warning, 500) for warning in self.warnings.said],
            "truncated": [
                name for name, part in (("arguments", arguments), ("result", shown)) if part.is_cut
            ],
            "attempts": [
                {
                    "started_at": _timestamp(attempt.started),
                    "duration": round(attempt.seconds, 3),
                    "error": attempt.error and self._masked(attempt.error, MAX_TEXT),
                }
                for attempt in call.attempts[-MAX_ATTEMPTS:]
            ],
            "error": None if error is None else self._error(error),
            "ended_by": "timeout" if isinstance(error, AirflowTaskTimeout) else self.ended_by,
            **self.details,
        }
        record["attempts"] = [*self._before.get("attempts", ()), *record["attempts"]][-MAX_ATTEMPTS:]
        storable: dict[str, Any] = make_storable(record)[0]
        return storable

    def _questions(self) -> list[dict[str, Any]]:
        closed = [question for question in self._before.get("questions", ()) if question["action"]]
        undelivered = "The reply did not reach the tool." if self.call.questions.responses else None
        for one in self.call.questions.history:
            answer = Preview(one.answer, with_secret_arguments(self.secrets, one.answer), characters=1000)
            texts = {
                "message": one.message,
                "by": one.by,
                "problem": one.problem or (one.action and undelivered),
            }
            masked = {name: text and self._masked(text, MAX_TEXT) for name, text in texts.items()}
            closed.append(masked | {"action": one.action, "answer": answer.value})
        return closed[-MAX_ATTEMPTS:]

    def _error(self, error: BaseException) -> dict[str, Any]:
        message = str(error) if isinstance(error, MCPError) else self._masked(str(error), MAX_MESSAGE)
        # Airflow's own words, if the time ran out between two calls.
        is_bare = isinstance(error, AirflowTaskTimeout) and ", PID: " in message
        return {
            "type": type(error).__name__,
            "message": "The task ran past its execution_timeout." if is_bare else message,
            "retryable": not isinstance(error, AirflowFailException),
        }

    def _masked(self, text: str, limit: int) -> str:
        return masked_text(text, self.secrets, self.call.arguments)[:limit]


class HookRecord:
    """The record of a user's own task, with a step for each call through the hook."""

    def __init__(self, context: Any, ledger: Ledger, warnings: Warnings, sent: Sent) -> None:
        self._context = context
        self._record = CallRecord("hook", "", CallState(CallSpec(tool="hook")), warnings, sent)
        self._record.ledger = ledger
        self._steps: list[dict[str, Any]] = []
        # The calls after the first steps, and the failures among them, by connection and tool.
        self._more: Counter[tuple[str, str]] = Counter()
        self._more_failures: Counter[tuple[str, str]] = Counter()
        self._conn_ids: dict[str, None] = {}
        self._error: BaseException | None = None
        self._pushed_at: float | None = None

    def add(self, conn_id: str, secrets: Secrets, call: CallState, ending: Any) -> None:
        """``ending`` is the call's value or its error."""
        if not self._conn_ids:
            self._record.call.started = call.started
            call_at_end(self._context["task"], ["success", "skipped"], lambda _: self._push(None))
            call_at_end(self._context["task"], ["failure", "retry"], self._push_failure)
        self._conn_ids[conn_id] = None
        self._record.secrets.include(secrets)
        self._error = ending if isinstance(ending, BaseException) else None
        self._record.call.masked |= call.masked
        if call.may_have_run:
            self._record.call.advance(Stage.SENT)
        tool = str(call.spec.tool)[:200]
        if len(self._steps) >= MAX_HOOK_STEPS:
            self._more[conn_id, tool] += 1
            self._more_failures[conn_id, tool] += self._error is not None
            return
        step = step_of(
            call.spec.arguments if call.arguments is None else call.arguments,
            secrets,
            result=ending if self._error is None and self._context["task"].do_xcom_push else None,
            error=None if self._error is None else str(self._error) or "cancelled",
            characters=400,
        )
        duration = round(time.time() - call.started, 3)
        self._steps.append({"conn_id": conn_id, "tool": tool, "duration": duration, **step})
        if self._error is not None:
            self._steps[-1]["error_type"] = type(self._error).__name__

    def push_if_due(self) -> None:
        """Not only when the task ends, since it may be killed. Not after each call, since that is slow."""
        if self._steps and (
            self._pushed_at is None or time.monotonic() - self._pushed_at > _HOOK_PUSH_SECONDS
        ):
            self._push(self._error)

    def _push_failure(self, context: Any) -> None:
        error = context.get("exception")
        self._push(
            error if isinstance(error, BaseException) else self._error or Exception("The task failed.")
        )

    def _push(self, error: BaseException | None) -> None:
        self._record.conn_id = ", ".join(self._conn_ids)
        self._record.details = {
            "steps": list(self._steps),
            "more_steps": [
                {
                    "conn_id": conn_id,
                    "tool": tool,
                    "calls": calls,
                    "failures": self._more_failures[conn_id, tool],
                }
                for (conn_id, tool), calls in list(self._more.items())
            ],
        }
        push_record(self._context, self._record, error=error)
        self._pushed_at = time.monotonic()


def step_of(
    arguments: Any, secrets: Secrets, *, result: Any, error: str | None, characters: int = MAX_CHARACTERS
) -> dict[str, Any]:
    secrets = with_secret_arguments(secrets, arguments)
    parts = {
        name: Preview(value, secrets, characters=characters)
        for name, value in (("arguments", arguments), ("result", result))
    }
    return {name: part.value for name, part in parts.items()} | {
        "status": "success" if error is None else "failed",
        "truncated": [name for name, part in parts.items() if part.is_cut],
        "error": error and masked_text(error, secrets)[:MAX_TEXT],
    }


def push_record(context: Any, record: CallRecord, **ending: Any) -> None:
    if not context:
        return
    if record.ledger and record.ledger.state.is_replaced:
        return  # The XCom is the later try's now.
    try:
        fields = record.to_json(context["ti"].try_number, **ending)
        own = record.figures(fields)
        fields["earlier_tries"], counted = note_try(context, fields, own)
        fields["summary"] = msgspec.json.decode(msgspec.json.encode(summary_of(fields, own, counted)))
        context["ti"].xcom_push(RECORD_KEY, fields)
    except Exception:
        log.exception("The call's record cannot be stored.")


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
