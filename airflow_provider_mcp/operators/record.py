"""The ``mcp_call`` record: what was called, with what, and how it went."""

from __future__ import annotations

import logging
import time
from datetime import UTC, datetime
from typing import Any

from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.hooks.failures import MAX_MESSAGE, ErrorScope
from airflow_provider_mcp.operators.earlier_tries import carry_tries
from airflow_provider_mcp.operators.output import RECORD_KEY
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.runtime.masking import Preview, masked_text
from airflow_provider_mcp.version_compat import AirflowFailException

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MAX_ATTEMPTS = 20


class CallRecord:
    def __init__(self, kind: str, scope: ErrorScope, arguments: Any = None) -> None:
        self.kind = kind
        self.scope = scope
        self.details: dict[str, Any] = {}
        self.given_arguments = arguments
        self._before: dict[str, Any] = {}

    def go_on_from(self, waiting: dict[str, Any] | None) -> None:
        """Keep what the record said before the task was deferred. Templates may render otherwise now."""
        if waiting:
            self._before = waiting
            self.scope.trace.started = datetime.fromisoformat(waiting["started_at"]).timestamp()
            self.scope.trace.server, self.scope.trace.protocol = waiting["server"], waiting["protocol"]

    def to_json(
        self,
        try_number: int,
        *,
        result: Any = None,
        error: BaseException | None = None,
        is_waiting: bool = False,
    ) -> dict[str, Any]:
        scope, trace = self.scope, self.scope.trace
        given = self.given_arguments if trace.arguments is None else trace.arguments
        given = self._before.get("arguments", given)
        arguments, shown = Preview(given, scope.secrets), Preview(result, scope.secrets)
        arguments.is_cut |= "arguments" in self._before.get("truncated", ())
        record: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "kind": self.kind,
            "conn_id": scope.conn_id,
            "tool": self._masked(str(scope.name), 500),
            "server": trace.server,
            "protocol": trace.protocol,
            "try_number": try_number,
            "status": "waiting" if is_waiting else "success" if error is None else "failed",
            "started_at": _timestamp(trace.started),
            "duration": round(time.time() - trace.started, 3),
            "idempotent": trace.idempotent,
            "may_have_run": trace.may_have_run,
            "job": trace.job,
            "arguments": arguments.value,
            "result": shown.value,
            "truncated": [
                name for name, part in (("arguments", arguments), ("result", shown)) if part.is_cut
            ],
            "attempts": [
                {
                    "started_at": _timestamp(attempt.started),
                    "duration": round(attempt.seconds, 3),
                    "error": attempt.error and self._masked(attempt.error, 500),
                }
                for attempt in trace.attempts[-MAX_ATTEMPTS:]
            ],
            "error": None if error is None else self._error(error),
            **self.details,
        }
        record["attempts"] = [*self._before.get("attempts", ()), *record["attempts"]][-MAX_ATTEMPTS:]
        storable: dict[str, Any] = make_storable(record)[0]
        return storable

    def _error(self, error: BaseException) -> dict[str, Any]:
        return {
            "type": type(error).__name__,
            "message": str(error) if isinstance(error, MCPError) else self._masked(str(error), MAX_MESSAGE),
            "retryable": not isinstance(error, AirflowFailException),
        }

    def _masked(self, text: str, limit: int) -> str:
        return masked_text(text, self.scope.secrets, self.scope.trace.arguments)[:limit]


def push_record(context: Any, record: CallRecord, **ending: Any) -> None:
    try:
        fields = record.to_json(context["ti"].try_number, **ending)
        context["ti"].xcom_push(RECORD_KEY, fields | {"earlier_tries": carry_tries(context, fields)})
    except Exception:
        log.exception("The call's record cannot be stored.")


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
