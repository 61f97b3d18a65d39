"""The running task, for code that the command also runs. Without Airflow there is none."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from airflow_provider_mcp.compat.channel import airflow_channel, is_airflow_loaded
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.records.warnings import Warnings

if TYPE_CHECKING:
    from airflow_provider_mcp.hooks.task_try import TaskTry


def current_try() -> TaskTry | None:
    if not is_airflow_loaded():
        return None
    from airflow_provider_mcp.hooks.task_try import TaskTry

    return TaskTry.current()


def current_warnings() -> Warnings:
    return task.warnings if (task := current_try()) else Warnings()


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


def task_timeouts() -> tuple[type[BaseException], ...]:
    """What Airflow raises in a task that has run out of time."""
    if not is_airflow_loaded():
        return ()
    from airflow_provider_mcp.compat.version import AirflowTaskTimeout

    return (AirflowTaskTimeout,)
