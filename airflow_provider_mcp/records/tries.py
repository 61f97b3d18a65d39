"""Airflow wipes a task's XComs at each try, so what failed waits in the store."""

from __future__ import annotations

import json
import logging
from typing import Any

import msgspec

from airflow_provider_mcp.records.summary import Figures
from airflow_provider_mcp.state.earlier import convert_for
from airflow_provider_mcp.state.store import PRIVATE
from airflow_provider_mcp.state.task import TaskState

log = logging.getLogger(__name__)

_MAX_TRIES, _MAX_COUNTED_TRIES = 10, 50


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
        tries, counted = read_tries(saved if number > 1 else None)
        earlier = [entry for entry in tries if entry["try_number"] < number]
        counted.pop(str(number), None)
        has_failures = earlier or counted or record["error"] or any(one.failures for one in own)
        if has_failures and record["status"] != "waiting":
            figures = dict([*counted.items(), (str(number), own)][-_MAX_COUNTED_TRIES:])
            kept = {"tries": [*earlier, *_if_failed(record)][-_MAX_TRIES:], "figures": figures}
            stored.set({PRIVATE: msgspec.json.encode(kept).decode()})
    except Exception as error:  # The record itself matters more.
        log.warning("The task's other tries cannot be read or noted: %s", error)
        return [], {}
    return earlier, counted


def read_tries(saved: dict[str, Any] | None) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return the failed tries, and the figures of each try by its number."""
    kept = json.loads(saved[PRIVATE]) if saved else {"tries": [], "figures": {}}
    return kept["tries"], kept["figures"]


def _if_failed(record: dict[str, Any]) -> list[dict[str, Any]]:
    if not (error := record["error"]):
        return []
    entry = {name: record[name] for name in ("try_number", "status", "started_at", "duration")}
    return [entry | {"error": {"type": error["type"], "message": error["message"][:400]}}]
