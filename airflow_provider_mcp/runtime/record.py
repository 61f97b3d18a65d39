"""The ``mcp_call`` record: what was called, with what, and how it went."""

from __future__ import annotations

import json
import logging
import time
from datetime import UTC, datetime
from typing import Any

from airflow_provider_mcp.client.call import CallState
from airflow_provider_mcp.client.secrets import Secrets
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.runtime.masking import MAX_MESSAGE, Preview, masked_text
from airflow_provider_mcp.version_compat import AIRFLOW_V_3_3_PLUS, AirflowFailException

log = logging.getLogger(__name__)

RECORD_KEY = "mcp_call"
TRIES_KEY = "mcp_tries"
MAX_TRIES = 10
MAX_ATTEMPTS = 20


class CallRecord:
    def __init__(self, kind: str, conn_id: str, call: CallState) -> None:
        self.kind = kind
        self.conn_id = conn_id
        self.call = call
        self.secrets = Secrets()
        self.details: dict[str, Any] = {}
        self.given_arguments: Any = call.spec.arguments
        self._before: dict[str, Any] = {}

    def go_on_from(self, waiting: dict[str, Any] | None) -> None:
        """Keep what the record said before the task was deferred. Templates may render otherwise now."""
        if waiting:
            self._before = waiting
            self.call.started = datetime.fromisoformat(waiting["started_at"]).timestamp()
            self.call.server, self.call.protocol = waiting["server"], waiting["protocol"]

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
        given = self._before.get("arguments", given)
        arguments, shown = Preview(given, self.secrets), Preview(result, self.secrets)
        arguments.is_cut |= "arguments" in self._before.get("truncated", ())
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
            "idempotent": call.idempotent,
            "may_have_run": call.may_have_run,
            "job": call.job_name,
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
                for attempt in call.attempts[-MAX_ATTEMPTS:]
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
        return masked_text(text, self.secrets, self.call.arguments)[:limit]


def push_record(context: Any, record: CallRecord, **ending: Any) -> None:
    try:
        fields = record.to_json(context["ti"].try_number, **ending)
        context["ti"].xcom_push(RECORD_KEY, fields | {"earlier_tries": _carry_tries(context, fields)})
    except Exception:
        log.exception("The call's record cannot be stored.")


def _carry_tries(context: Any, record: dict[str, Any]) -> list[dict[str, Any]] | None:
    """
    Note how this try has ended, and return those before it. None means that Airflow cannot know.

    Airflow wipes a task's XComs at each try, so the failed tries wait in the state store of Airflow 3.3.
    """
    if not AIRFLOW_V_3_3_PLUS:
        return None
    store, number, version = context["task_state_store"], record["try_number"], Format.FAILED_TRIES.version
    saved = store.get(TRIES_KEY) if number > 1 else None
    tries = json.loads(saved["tries"]) if saved and saved["version"] == version else []
    earlier = [entry for entry in tries if entry["try_number"] < number]
    if error := record["error"]:
        this = {name: record[name] for name in ("try_number", "status", "started_at", "duration")}
        this["error"] = {"type": error["type"], "message": error["message"][:400]}
        store.set(TRIES_KEY, {"version": version, "tries": json.dumps([*earlier, this][-MAX_TRIES:])})
    elif saved and record["status"] == "success":
        store.delete(TRIES_KEY)
    return earlier


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
