"""Airflow wipes a task's XComs at each try, so what failed waits in the store."""

from __future__ import annotations

import json
import logging
from typing import Any, NamedTuple

import msgspec

from airflow_provider_mcp.records.summary import Figures, cause_in
from airflow_provider_mcp.state.earlier import convert_for
from airflow_provider_mcp.state.store import PRIVATE
from airflow_provider_mcp.state.task import TaskState

log = logging.getLogger(__name__)

_MAX_TRIES, _MAX_COUNTED_TRIES = 10, 50


class Tries(NamedTuple):
    failed: list[dict[str, Any]]
    # By each try's number.
    figures: dict[str, Any]
    sent: dict[str, list[dict[str, Any]]]


def note_try(context: Any, record: dict[str, Any], own: list[Figures]) -> tuple[Any, dict[str, Any]]:
    """Return the failed tries before this one, or None if they are not known, and the figures of each."""
    # A hook's record is pushed again and again, and its error may yet be caught.
    if record["kind"] == "hook":
        return None, {}
    state, number = TaskState(context), record["try_number"]
    stored = state.place.at_try(0).stored("tries")
    try:
        if number > 1 and (saved := stored.get()) is None:
            convert_for(state, "tries")
            saved = stored.peek()
        tries, counted, sent = read_tries(saved if number > 1 else None)
        earlier = [entry for entry in tries if entry["try_number"] < number]
        counted.pop(str(number), None)
        has_failures = earlier or counted or record["error"] or any(one.failures for one in own)
        if has_failures and record["status"] != "waiting":
            figures = dict([*counted.items(), (str(number), own)][-_MAX_COUNTED_TRIES:])
            kept = {"tries": [*earlier, *_if_failed(record)][-_MAX_TRIES:], "figures": figures}
            kept["sent"] = dict([*sent.items(), (str(number), record["sent"])][-_MAX_COUNTED_TRIES:])
            stored.set({PRIVATE: msgspec.json.encode(kept).decode()})
    except Exception as error:  # The record itself matters more.
        log.warning("The task's other tries cannot be read or noted: %s", error)
        return [], {}
    return earlier, counted


def read_tries(saved: dict[str, Any] | None) -> Tries:
    kept = json.loads(saved[PRIVATE]) if saved else {"tries": [], "figures": {}}
    return Tries(kept["tries"], kept["figures"], kept.get("sent", {}))


def _if_failed(record: dict[str, Any]) -> list[dict[str, Any]]:
    if not (error := record["error"]):
        return []
    entry = {name: record[name] for name in ("try_number", "status", "started_at", "duration")}
    return [entry | {"error": {"type": error["type"], "message": cause_in(record)}}]
