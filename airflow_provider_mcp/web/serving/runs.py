"""How far a job's run has come, and its answer."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python

from airflow_provider_mcp.compat import database
from airflow_provider_mcp.exceptions import MCPOutputError, MCPToolError
from airflow_provider_mcp.operators.link import instance_page
from airflow_provider_mcp.operators.output import RETURN_KEY
from airflow_provider_mcp.records.record import RECORD_KEY
from airflow_provider_mcp.web.serving.jobs import UNFINISHED, Callers, RunClaim, callers_of
from airflow_provider_mcp.web.serving.published import PublishedDag


@dataclass(frozen=True)
class Progress:
    state: str
    is_paused: bool
    started_at: datetime
    updated_at: datetime
    # By task: the state and the number of its instances that have it.
    tasks: list[tuple[str, str | None, int]]
    callers: Callers

    @property
    def has_ended(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def finished(self) -> list[tuple[str, str | None, int]]:
        return [row for row in self.tasks if row[1] in database.FINISHED_STATES]

    @property
    def counts(self) -> tuple[int, int]:
        return sum(row[2] for row in self.finished), sum(row[2] for row in self.tasks)

    def __str__(self) -> str:
        paused = " The DAG is paused." if self.is_paused and not self.has_ended else ""
        return "{} of {} tasks have finished.".format(*self.counts) + paused


def progress_of(claim: RunClaim) -> Progress | None:
    # The run first: once it has ended, the tasks that are read after it are final.
    if (run := database.find_run(claim.dag_id, claim.run_id)) is None:
        return None
    tasks, is_paused = database.task_states(claim.dag_id, claim.run_id), database.is_paused(claim.dag_id)
    callers = callers_of(claim.dag_id, claim.run_id)
    # The scheduler may mark a run as a success just after its tasks were stopped.
    state = "failed" if callers.have_stopped_it and run.state == "success" else run.state
    return Progress(state, is_paused, run.run_after, run.updated_at or run.run_after, tasks, callers)


def answer_of(dag: PublishedDag, claim: RunClaim, progress: Progress) -> dict[str, Any]:
    settings = dag.settings
    if progress.state != "success":
        raise MCPToolError(_failure(claim, progress))
    states = {state for task_id, state, _ in progress.tasks if task_id == settings.task_id}
    if not dag.has_answer(states):
        ended = ", ".join(sorted(map(str, states))) or "absent"
        raise MCPToolError(f"the run has no answer, since its task {settings.task_id!r} ended as {ended}.")
    values = _xcoms(claim, settings.task_id, settings.key)
    if settings.key != RETURN_KEY:  # Not every field has a key of its own.
        for index, whole in _xcoms(claim, settings.task_id, RETURN_KEY).items():
            if isinstance(whole, dict) and settings.key in whole:
                values.setdefault(index, whole[settings.key])
        if not values and not settings.is_mapped:
            raise MCPOutputError(f"task {settings.task_id!r} left no value under {settings.key!r}.")
    if not settings.is_mapped:
        return dag.answer_of(values.get(-1))
    indexes = database.successful_map_indexes(claim.dag_id, claim.run_id, settings.task_id)
    return dag.answer_of([values.get(index) for index in indexes])


def page_of_failure(claim: RunClaim) -> str:
    task = database.first_failed_task(claim.dag_id, claim.run_id)
    return instance_page(task) if task else claim.page


def _failure(claim: RunClaim, progress: Progress) -> str:
    if claim.ticket in progress.callers.cancelled or progress.callers.have_stopped_it:
        return "the call was cancelled."
    failed = [task_id for task_id, state, _ in progress.tasks if state == "failed"]
    if not failed:
        return "the run was stopped before a task failed."
    records = _xcoms(claim, failed[0], RECORD_KEY, "failed").values()
    errors = [record["error"] for record in records if record.get("error")]
    cause = f" {errors[0]['message']}" if errors else ""
    return f"the run failed at task {', '.join(map(repr, failed[:10]))}.{cause}"


def _xcoms(claim: RunClaim, task_id: str, key: str, state: str | None = None) -> dict[int, Any]:
    rows = database.xcom_rows(claim.dag_id, claim.run_id, task_id, key, state)
    try:
        return {
            row.map_index: to_jsonable_python(database.xcom_value(row), inf_nan_mode="null") for row in rows
        }
    except Exception as error:  # Each XCom backend has its own errors.
        raise MCPOutputError(f"the value of task {task_id!r} cannot be read as JSON: {error}") from None
