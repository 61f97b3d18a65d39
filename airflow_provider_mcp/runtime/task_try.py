"""The Airflow task that a hook is used in, and the writes that it has made."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, ClassVar

from airflow.sdk import get_current_context

from airflow_provider_mcp.airflow_private import call_on_kill
from airflow_provider_mcp.client.call import CallState
from airflow_provider_mcp.exceptions import MCPOutcomeUnknownError
from airflow_provider_mcp.runtime.loop_thread import LoopThread, ask_airflow
from airflow_provider_mcp.runtime.task_state import TaskState

WRITES_KEY = "mcp_writes"


class TaskTry:
    """One try of a task, shared by all the hooks that it uses."""

    _latest: ClassVar[TaskTry | None] = None
    _lock: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, context: Any) -> None:
        self.ti = context["ti"]
        self.state = TaskState(context)
        self.context = context
        self._writes: Counter[str] = Counter()
        self._noted: dict[str, int] | None = None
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
    def has_written(self) -> bool:
        return self._writes.total() > 0

    @property
    def has_retries(self) -> bool:
        return bool(self.ti.max_tries)

    def shared_session(self, conn_id: str) -> dict[str, Any] | None:
        """The session that a ``shared_session`` block around this task has opened."""
        task = self.context["task"]
        for other in reversed(task.dag.tasks if task.get_dag() else ()):
            if task.task_id in getattr(other, "sharing_task_ids", ()) and other.serves(conn_id, self.context):
                peer: dict[str, Any] | None = other.peer(self.context)
                return peer
        return None

    @asynccontextmanager
    async def writing(self, conn_id: str, tool: str, call: CallState) -> AsyncIterator[None]:
        """
        Note a write before it is sent, and refuse it if an earlier try may have made it.

        The note names the tool and not its arguments, which may differ between tries (a time, an id).
        """
        name = f"{conn_id}/{tool}"
        self._writes[name] += 1
        try:
            if self.has_retries and (self._noted or {}).get(name) != self.ti.try_number:
                await ask_airflow(self._note, name)
            yield
        finally:
            if not call.may_have_run:
                self._writes[name] -= 1
                if self.has_retries and not self._writes[name]:
                    await ask_airflow(self._strike, name)

    def _note(self, name: str) -> None:
        noted = dict(self.state.get(WRITES_KEY) or {} if self._noted is None else self._noted)
        if noted.get(name, self.ti.try_number) < self.ti.try_number:
            raise MCPOutcomeUnknownError(f"try {noted[name]} of this task has already sent this call.")
        if name in noted and name not in (self._noted or {}):
            self._writes[name] += 1  # Sent by this same try, before it deferred or was rescheduled.
        noted[name] = self.ti.try_number
        self.state.set(WRITES_KEY, noted)
        self._noted = noted

    def _strike(self, name: str) -> None:
        if self._noted and self._noted.get(name) == self.ti.try_number and not self._writes[name]:
            del self._noted[name]
            self.state.set(WRITES_KEY, self._noted)
