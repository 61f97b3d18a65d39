"""Airflow wipes a task's XComs at each try, so what failed waits in the state store of Airflow 3.3."""

from __future__ import annotations

import json
from typing import Any

import msgspec

from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.runtime.summary import Figures, summary_of
from airflow_provider_mcp.version_compat import AIRFLOW_V_3_3_PLUS

TRIES_KEY = "mcp_tries"
_MAX_TRIES, _MAX_COUNTED_TRIES = 10, 50


def with_earlier_tries(context: Any, record: dict[str, Any], own: list[Figures]) -> dict[str, Any]:
    """Note how this try has ended, and return its record with the tries before it and its summary."""
    earlier = None
    counted: dict[str, Any] = {}
    # The state store is closed to a try that has ended, which is when a hook's record is complete.
    if AIRFLOW_V_3_3_PLUS and record["kind"] != "hook":
        store, number = context["task_state_store"], record["try_number"]
        tries, counted = read_tries(store.get(TRIES_KEY) if number > 1 else None)
        earlier = [entry for entry in tries if entry["try_number"] < number]
        counted.pop(str(number), None)
        has_failures = earlier or counted or record["error"] or any(one.failures for one in own)
        if has_failures and record["status"] != "waiting":
            store.set(TRIES_KEY, _stored([*earlier, *_if_failed(record)], counted | {str(number): own}))
    record = record | {"earlier_tries": earlier}
    return record | {"summary": msgspec.json.decode(msgspec.json.encode(summary_of(record, own, counted)))}


def read_tries(saved: Any) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return the failed tries, and the figures of each try by its number."""
    if not saved or saved["version"] != Format.FAILED_TRIES.version:
        return [], {}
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
