"""The running job, noted so that a retry attaches to it."""

from __future__ import annotations

import json
from contextlib import AbstractContextManager

from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.client.trace import Trace
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.runtime.loop_thread import ask_airflow
from airflow_provider_mcp.runtime.task_try import TaskTry
from airflow_provider_mcp.version_compat import AirflowTaskTimeout

JOB_KEY = "mcp_job"


class SavedJob(AbstractContextManager["SavedJob"]):
    """The note is struck out when the job has failed or been cancelled, so that no retry waits for it."""

    def __init__(self, trace: Trace) -> None:
        task = TaskTry.current()
        self._state = task.state if task and task.has_retries else None
        self._trace = trace
        saved = self._state and self._state.get(JOB_KEY)
        self.handle = Handle(**json.loads(saved)) if saved else None
        trace.is_job_kept = self.handle is not None

    async def keep(self, handle: Handle) -> None:
        if self._state:
            await ask_airflow(self._state.set, JOB_KEY, json.dumps(handle.to_json()))
            self._trace.is_job_kept = True

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        has_failed = isinstance(error, (MCPError, AirflowTaskTimeout))
        if has_failed and self._state and self._trace.is_job_kept and not getattr(error, "leaves_job", False):
            self._state.set(JOB_KEY, None)
