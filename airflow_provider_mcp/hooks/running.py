"""The running task, for code that the command also runs. Without Airflow there is none."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from airflow_provider_mcp.compat.channel import airflow_channel, is_airflow_loaded
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.records.sent import Sent
from airflow_provider_mcp.records.warnings import Warnings
from airflow_provider_mcp.writes.rules import Unguarded

if TYPE_CHECKING:
    from airflow_provider_mcp.hooks.task_try import TaskTry


def current_try() -> TaskTry | None:
    if not is_airflow_loaded():
        return None
    from airflow_provider_mcp.hooks.task_try import TaskTry

    return TaskTry.current()


def current_warnings() -> Warnings:
    return task.warnings if (task := current_try()) else Warnings()


def current_sent() -> Sent:
    return task.sent if (task := current_try()) else Sent()


def is_replaced() -> bool:
    """Whether Airflow has given the task to a later try. This one may live on, even past that one's end."""
    task = current_try()
    if task:
        with airflow_channel, suppress(Exception):
            task.state.confirm()
    return bool(task and task.state.is_replaced)


def fail_if_replaced() -> None:
    """Call this before publishing a result: Airflow would let it overwrite that of the later try."""
    if is_replaced():
        raise MCPError("Airflow has given the task to a later try, so this one publishes no result.")


def refuse_unguarded_repeat() -> None:
    """A task's child process has no ledger, and knows of its task only through its environment."""
    names = [os.environ.get(f"AIRFLOW_CTX_{name}", "") for name in ("DAG_ID", "TASK_ID", "TRY_NUMBER")]
    if names[-1] in ("", "0", "1"):
        return
    if is_airflow_loaded():
        from airflow_provider_mcp.hooks.task_try import TaskTry

        if TaskTry.has_ended(*names):  # dag.test() leaves them behind.
            return
    raise Unguarded(
        f"this is try {names[-1]} of its task, and outside the task's own process there is no ledger to tell "
        "whether an earlier try has sent this write. It is not sent. Make the call in the task itself, start "
        "a new run, or if a repeat is safe set idempotent=True (--idempotent in the command)."
    )


def task_timeouts() -> tuple[type[BaseException], ...]:
    """What Airflow raises in a task that has run out of time."""
    if not is_airflow_loaded():
        return ()
    from airflow_provider_mcp.compat.version import AirflowTaskTimeout

    return (AirflowTaskTimeout,)
