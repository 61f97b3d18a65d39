"""The try of the Airflow task that a hook is used in."""

from __future__ import annotations

import logging
import sys
import threading
from functools import cached_property
from typing import Any, ClassVar

from airflow.sdk import get_current_context

from airflow_provider_mcp.client.call import CallState
from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.compat.private import call_on_kill, has_retries, has_supervisor
from airflow_provider_mcp.compat.version import LINEAGE_MODULE
from airflow_provider_mcp.hooks.loop_thread import LoopThread
from airflow_provider_mcp.records.call_log import CallLog
from airflow_provider_mcp.records.record import PROGRESS_KEY, HookRecord
from airflow_provider_mcp.records.sent import Sent
from airflow_provider_mcp.records.warnings import Warnings
from airflow_provider_mcp.state.task import TaskState
from airflow_provider_mcp.writes.ledger import Ledger

log = logging.getLogger(__name__)


class TaskTry:
    """One for all the hooks that the task uses."""

    _latest: ClassVar[TaskTry | None] = None
    _lock: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, context: Any) -> None:
        self.context = context
        self.ti, self.operator = context["ti"], context["task"]
        self.has_retries = has_retries(self.ti)
        self.state = TaskState(context)
        self.ledger = Ledger(self.state)
        self.warnings, self.call_log, self.sent = Warnings(), CallLog(), Sent()
        self.has_own_record = getattr(self.operator, "pushes_mcp_record", False)
        # For lineage: whether each (connection, tool) was only read, and the files written and read.
        self.tools: dict[tuple[str, str], bool] = {}
        self.files: dict[str, set[str]] = {}
        self.sources: set[str] = set()
        self.approved_by: str | None = None
        call_on_kill(self.operator, LoopThread.stop_all)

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

    @classmethod
    def of(cls, ti: Any) -> TaskTry | None:
        """For listeners, which Airflow calls outside the task's context."""
        return cls._latest if cls._latest and cls._latest.ti is ti else None

    @classmethod
    def has_ended(cls, *names: str) -> bool:
        """Whether the try with this DAG, task and number has run in this very process, and is over."""
        ti = cls._latest.ti if cls._latest and not has_supervisor() else None
        return ti is not None and (ti.dag_id, ti.task_id, str(ti.try_number)) == names

    def note_call(self, conn_id: str, call: CallState) -> None:
        if call.may_have_run:
            key = conn_id, call.spec.tool
            kept = None if call.listed else self.ledger.entries.tools.get(call.spec.tool)
            only_reads = call.only_reads or bool(kept and kept.tool.read_only)
            self.tools[key] = only_reads and self.tools.get(key, True)
            if not only_reads:
                self.sent.add(call)

    async def tell_progress(self, counts: dict[str, Any]) -> None:
        """For the tab, while the task runs and after a kill."""
        try:
            if not self.state.is_replaced:
                await ask_airflow(self.ti.xcom_push, PROGRESS_KEY, counts)
        except Exception as error:
            log.warning("The progress cannot be shown on the task's tab: %s", error)

    def note_file(self, uri: str) -> None:
        self.files.setdefault(uri.rpartition("/")[0], set()).add(uri)

    @property
    def needs_hook_lineage(self) -> bool:
        # A plugin that reads lineage has imported the module. Making the collector can take seconds.
        return LINEAGE_MODULE in sys.modules and not hasattr(self.operator, "gives_mcp_lineage")

    def report_hook_lineage(self) -> None:
        try:
            collector = sys.modules[LINEAGE_MODULE].get_hook_lineage_collector()
            for (conn_id, tool), only_reads in list(self.tools.items()):
                add = collector.add_input_asset if only_reads else collector.add_output_asset
                # The collector merges only what has the same context, and a task may make many hooks.
                add(self, scheme="mcp", asset_kwargs={"conn_id": conn_id, "tool": tool})
        except Exception:
            log.warning("The task's lineage cannot be reported.", exc_info=True)

    @property
    def hook_record(self) -> HookRecord | None:
        return None if self.has_own_record else self._hook_record

    @cached_property
    def _hook_record(self) -> HookRecord:
        return HookRecord(self.context, self.ledger, self.warnings, self.sent)

    def shared_session(self, conn_id: str) -> dict[str, Any] | None:
        """The session that a ``shared_session`` block around this task has opened."""
        task = self.operator
        for other in reversed(task.dag.tasks if task.get_dag() else ()):
            if task.task_id in getattr(other, "sharing_task_ids", ()) and other.serves(conn_id, self.context):
                peer: dict[str, Any] | None = other.peer(self.context)
                return peer
        return None
