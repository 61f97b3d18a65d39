"""The running job, noted so that a retry attaches to it."""

from __future__ import annotations

import json
from contextlib import AbstractContextManager

from airflow_provider_mcp.client.call import CallState
from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.runtime.loop_thread import ask_airflow
from airflow_provider_mcp.runtime.task_try import TaskTry
from airflow_provider_mcp.version_compat import AirflowTaskTimeout

JOB_KEY = "mcp_job"


class SavedJob(AbstractContextManager["SavedJob"]):
    """The note is struck out when the job has failed or been cancelled, so that no retry waits for it."""

    def __init__(self, call: CallState) -> None:
        task = TaskTry.current()
        self._state = task.state if task and task.has_retries else None
        saved = self._state and self._state.get(JOB_KEY)
        self.handle = Handle(**json.loads(saved)) if saved else None
        self._is_kept = self.handle is not None
        call.save = self._save if self._state else None

    async def _save(self, call: CallState) -> None:
        if self._state and call.handle:
            await ask_airflow(self._state.set, JOB_KEY, json.dumps(call.handle.to_json()))
            self._is_kept = True

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        has_failed = isinstance(error, (MCPError, AirflowTaskTimeout))
        if has_failed and self._state and self._is_kept and not getattr(error, "leaves_job", False):
            self._state.set(JOB_KEY, None)
