"""Airflow wipes a task's XComs at each try, so the failed tries wait in the state store of Airflow 3.3."""

from __future__ import annotations

import json
from typing import Any

from airflow_provider_mcp.version_compat import AIRFLOW_V_3_3_PLUS

FORMAT_VERSION = 1
TRIES_KEY = "mcp_tries"
MAX_TRIES = 10


def carry_tries(context: Any, record: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Note how this try has ended, and return those before it. None means that Airflow cannot know."""
    if not AIRFLOW_V_3_3_PLUS:
        return None
    store, number = context["task_state_store"], record["try_number"]
    saved = store.get(TRIES_KEY) if number > 1 else None
    tries = json.loads(saved["tries"]) if saved and saved["version"] == FORMAT_VERSION else []
    earlier = [entry for entry in tries if entry["try_number"] < number]
    if error := record["error"]:
        this = {name: record[name] for name in ("try_number", "status", "started_at", "duration")}
        this["error"] = {"type": error["type"], "message": error["message"][:400]}
        store.set(TRIES_KEY, {"version": FORMAT_VERSION, "tries": json.dumps([*earlier, this][-MAX_TRIES:])})
    elif saved and record["status"] == "success":
        store.delete(TRIES_KEY)
    return earlier
