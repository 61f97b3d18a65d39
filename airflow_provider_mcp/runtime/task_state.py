"""What one try of a task leaves for its retries."""

from __future__ import annotations

import hashlib
import json
import logging
from typing import Any

from airflow.sdk import Variable

from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.version_compat import AIRFLOW_V_3_3_PLUS

log = logging.getLogger(__name__)


class _VariableStore:
    """Stands in for the task state store, which came with Airflow 3.3."""

    def __init__(self, ti: Any) -> None:
        self._owner = f"{ti.dag_id} {ti.task_id} {ti.run_id} {ti.map_index}"
        self._has_written = False

    def get(self, key: str) -> Any:
        return json.loads(Variable.get(self._name(key), default=None) or "null")

    def set(self, key: str, value: Any) -> None:
        if not self._has_written:
            self._has_written = True
            log.info(
                "The task state store needs Airflow 3.3, so the notes for retries are kept in Variables."
            )
        Variable.set(self._name(key), json.dumps(value), description=f"Kept for the retries of {self._owner}")

    def delete(self, key: str) -> None:
        Variable.delete(self._name(key))

    def _name(self, key: str) -> str:
        return f"{key}_{hashlib.sha256(self._owner.encode()).hexdigest()[:32]}"


class TaskState:
    """Values that a retry sees, and that a run after a person's clear or a success does not."""

    def __init__(self, context: Any) -> None:
        self._task = context["task"]
        self._store = context["task_state_store"] if AIRFLOW_V_3_3_PLUS else _VariableStore(context["ti"])
        # A clear raises max_tries, and a retry leaves it.
        self._series = context["ti"].max_tries
        self._kept: set[str] = set()
        self._is_tidied = False

    def get(self, key: str) -> Any:
        saved = self._store.get(key)
        if saved is None:
            return None
        self._keep(key)
        Format.TASK_STATE.check(saved["version"])
        return saved["value"] if saved["series"] == self._series else None

    def set(self, key: str, value: Any) -> None:
        self._store.set(key, {"version": Format.TASK_STATE.version, "series": self._series, "value": value})
        self._keep(key)

    def _keep(self, key: str) -> None:
        self._kept.add(key)
        if not self._is_tidied:
            self._is_tidied = True
            # Not before the task has ended: a fault after execute() still leads to a retry.
            for name in ("on_success_callback", "on_failure_callback", "on_skipped_callback"):
                setattr(self._task, name, [*getattr(self._task, name), self._tidy])

    def _tidy(self, context: Any) -> None:
        for key in self._kept:
            self._store.delete(key)
