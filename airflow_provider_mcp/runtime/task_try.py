"""The try of the Airflow task that a hook is used in."""

from __future__ import annotations

import threading
from functools import cached_property
from typing import Any, ClassVar

from airflow.sdk import get_current_context

from airflow_provider_mcp.airflow_private import call_on_kill
from airflow_provider_mcp.runtime.ledger import Ledger
from airflow_provider_mcp.runtime.loop_thread import LoopThread
from airflow_provider_mcp.runtime.record import HookRecord


class TaskTry:
    """One for all the hooks that the task uses."""

    _latest: ClassVar[TaskTry | None] = None
    _lock: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, context: Any) -> None:
        self.context = context
        self.ti = context["ti"]
        self.ledger = Ledger(context)
        self.has_own_record = getattr(context["task"], "pushes_mcp_record", False)
        call_on_kill(context["task"], LoopThread.stop_all)

    @classmethod
    def current(cls) -> TaskTry | None:
        try:
            context = get_current_context()
        except RuntimeError:
            return None
        if "ti" not in context:  # The callback of a DAG.
            return None
        with cls._lock:
            if cls._latest is None or cls._latest.ti is not context["ti"]:
                cls._latest = cls(context)
            return cls._latest

    @property
    def hook_record(self) -> HookRecord | None:
        return None if self.has_own_record else self._hook_record

    @cached_property
    def _hook_record(self) -> HookRecord:
        return HookRecord(self.context, self.ledger)

    def shared_session(self, conn_id: str) -> dict[str, Any] | None:
        """The session that a ``shared_session`` block around this task has opened."""
        task = self.context["task"]
        for other in reversed(task.dag.tasks if task.get_dag() else ()):
            if task.task_id in getattr(other, "sharing_task_ids", ()) and other.serves(conn_id, self.context):
                peer: dict[str, Any] | None = other.peer(self.context)
                return peer
        return None
