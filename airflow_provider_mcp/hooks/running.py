"""The running task, for code that the command also runs. Without Airflow there is none."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow_provider_mcp.compat.channel import is_airflow_loaded
from airflow_provider_mcp.exceptions import MCPError

if TYPE_CHECKING:
    from airflow_provider_mcp.hooks.task_try import TaskTry


def current_try() -> TaskTry | None:
    if not is_airflow_loaded():
        return None
    from airflow_provider_mcp.hooks.task_try import TaskTry

    return TaskTry.current()


def is_replaced() -> bool:
    """Whether Airflow has given the task to a later try. This one may live on, even past that one's end."""
    task = current_try()
    return bool(task and task.ledger.ask_if_replaced())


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
