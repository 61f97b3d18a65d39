"""The writes of a task that was killed before it could report them, from its ledger."""

from __future__ import annotations

import json
from collections import Counter
from types import SimpleNamespace
from typing import Any

from airflow_provider_mcp.client.call import Outcome
from airflow_provider_mcp.compat import database
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_3_PLUS
from airflow_provider_mcp.runtime.advice import on_clear_after_kill
from airflow_provider_mcp.runtime.entries import Entries
from airflow_provider_mcp.runtime.journal import Journal
from airflow_provider_mcp.runtime.task_state import VariableState


def noted_writes(instance: Any) -> dict[str, Any] | None:
    def get(key: str) -> Any:
        if AIRFLOW_V_3_3_PLUS:
            return json.loads(database.task_state_value(instance, key) or "null")
        return VariableState({"ti": instance}).get(key)

    state: Any = SimpleNamespace(get=get, outlives_its_run=False)
    entries = Entries(Journal(state, instance))
    entries.read(outlasts_success=True)
    if not entries.ran:
        return None
    counts = Counter(entry.outcome for entry in entries.ran.values())
    is_by_hook = any(key.startswith("tool ") for key in entries.ran)
    return {
        "writes": {outcome.value: counts[outcome] for outcome in Outcome} | {"not_run": "any others"},
        "on_clear": on_clear_after_kill(counts, keeps_results=not is_by_hook),
    }
