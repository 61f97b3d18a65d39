"""Airflow wipes a task's XComs at each try, so what failed waits in the state store of Airflow 3.3."""

from __future__ import annotations

import json
import logging
from typing import Any

import msgspec

from airflow_provider_mcp.compat.version import AIRFLOW_V_3_3_PLUS
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.runtime.summary import Figures

log = logging.getLogger(__name__)

TRIES_KEY = "mcp_tries"
_MAX_TRIES, _MAX_COUNTED_TRIES = 10, 50


def note_try(context: Any, record: dict[str, Any], own: list[Figures]) -> tuple[Any, dict[str, Any]]:
    """Return the failed tries before this one, or None if they are not known, and the figures of each."""
    # The state store is closed to a try that has ended, which is when a hook's record is complete.
    if not AIRFLOW_V_3_3_PLUS or record["kind"] == "hook":
        return None, {}
    store, number = context["task_state_store"], record["try_number"]
    try:
        tries, counted = read_tries(store.get(TRIES_KEY) if number > 1 else None)
        earlier = [entry for entry in tries if entry["try_number"] < number]
        counted.pop(str(number), None)
        has_failures = earlier or counted or record["error"] or any(one.failures for one in own)
        if has_failures and record["status"] != "waiting":
            store.set(TRIES_KEY, _stored([*earlier, *_if_failed(record)], counted | {str(number): own}))
    except Exception as error:  # The record itself matters more.
        log.warning("The task's other tries cannot be read or noted: %s", error)
        return [], {}
    return earlier, counted


def read_tries(saved: Any) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return the failed tries, and the figures of each try by its number."""
    if not saved:
        return [], {}
    Format.FAILED_TRIES.check(saved["version"])
    return json.loads(saved["tries"]), json.loads(saved.get("figures", "{}"))


def _stored(tries: list[dict[str, Any]], counted: dict[str, Any]) -> dict[str, Any]:
    figures = msgspec.json.encode(dict(list(counted.items())[-_MAX_COUNTED_TRIES:])).decode()
    return {
        "version": Format.FAILED_TRIES.version,
        "tries": json.dumps(tries[-_MAX_TRIES:]),
        "figures": figures,
    }


def _if_failed(record: dict[str, Any]) -> list[dict[str, Any]]:
    if not (error := record["error"]):
        return []
    entry = {name: record[name] for name in ("try_number", "status", "started_at", "duration")}
    return [entry | {"error": {"type": error["type"], "message": error["message"][:400]}}]
