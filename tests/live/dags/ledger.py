"""Each write has a name of its own, and its last word tells the server what becomes of it the first time."""

import contextlib
from datetime import datetime

from airflow.sdk import DAG, get_current_context, task

from airflow_provider_mcp import JobPolling, MCPBatchOperator, MCPHook, MCPToolOperator

ACT = {"mcp_conn_id": "ledger", "tool": "act", "retry_delay": 0}
JOB = JobPolling(
    status_tool="job_status",
    status_arguments="{name: name}",
    state="state",
    finished="done",
    failed="cancelled",
    cancel_tool="job_cancel",
    poll_interval=0.2,
)


def write(fate):
    return {"name": "{{ dag_run.conf.label }} {{ task.task_id }} " + fate}


def items(*fates):
    return [write(f"{index} {fate}") for index, fate in enumerate(fates)]


def mended_after_one_try(text):
    if get_current_context()["ti"].try_number == 1:
        raise ValueError("not mended yet")
    return text


class FailsOnce:
    """The first try ends with an error that Airflow retries, whatever became of its calls."""

    def execute(self, context):
        if context["ti"].try_number > 1:
            return super().execute(context)
        with contextlib.suppress(Exception):
            super().execute(context)
        raise RuntimeError("a fault after the calls")


class Tool(FailsOnce, MCPToolOperator):
    pass


class Batch(FailsOnce, MCPBatchOperator):
    pass


for dag_id, retries in (("ledger_retried", 1), ("ledger_cleared", 0)):
    with DAG(dag_id, default_args=ACT | {"retries": retries}):
        MCPToolOperator(task_id="finished", arguments=write("finished"), parser=mended_after_one_try)
        for fate in ("unknown", "failed", "not_run"):
            Tool(task_id=fate, arguments=write(fate))
        every_fate = items("finished", "unknown", "failed", "not_run")
        Batch(task_id="batch", arguments=every_fate, on_error="collect")
        if retries:
            Batch(task_id="strict_batch", arguments=items("finished", "unknown"), concurrency=1)
            Tool(task_id="changed", arguments=write("finished") | {"try": "{{ ti.try_number }}"})

DAY = datetime(2020, 1, 1)
with DAG("ledger_succeeded", schedule="@yearly", start_date=DAY, end_date=DAY, default_args=ACT):
    # A backfill replaces the run's conf.
    for suffix, options in (("", {}), ("_once", {"once": True})):
        MCPToolOperator(
            task_id=f"tool{suffix}", arguments={"name": f"success tool{suffix} finished"}, **options
        )
        arguments = [{"name": f"success batch{suffix} {index} finished"} for index in range(2)]
        MCPBatchOperator(task_id=f"batch{suffix}", arguments=arguments, **options)


def add_calls_that_hang():
    MCPToolOperator(task_id="write", arguments=write("held"))
    MCPToolOperator(task_id="job", tool="start_job", arguments=write("started"), job=JOB, select="result")
    arguments = items(*["finished"] * 4, *["held"] * 2, *["later"] * 14)
    MCPBatchOperator(task_id="batch", arguments=arguments, concurrency=2, on_error="collect")


with DAG("ledger_orphaned", default_args=ACT):
    add_calls_that_hang()

with DAG("ledger_killed", default_args=ACT | {"retries": 1}):
    add_calls_that_hang()

    @task
    def hook():
        return MCPHook("ledger").call_tool("act", {"name": "killed hook held"}).value

    hook()
