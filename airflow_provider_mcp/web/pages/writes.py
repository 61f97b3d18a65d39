"""The writes of a task that was killed before it could report them, from its ledger."""

from __future__ import annotations

from collections import Counter
from typing import Any

from airflow_provider_mcp.client.call import Outcome
from airflow_provider_mcp.state.ledgers import lines_of
from airflow_provider_mcp.writes.advice import on_clear_after_kill
from airflow_provider_mcp.writes.entries import Entries


def noted_writes(instance: Any) -> dict[str, Any] | None:
    entries = Entries()
    entries.read(lines_of(instance.id), outlasts_success=True)
    if not entries.ran:
        return None
    counts = Counter(entry.outcome for entry in entries.ran.values())
    is_by_hook = any(key.startswith("tool ") for key in entries.ran)
    return {
        "writes": {outcome.value: counts[outcome] for outcome in Outcome} | {"not_run": "any others"},
        "on_clear": on_clear_after_kill(counts, keeps_results=not is_by_hook),
    }
