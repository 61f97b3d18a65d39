"""The running task, for code that the command also runs. Without Airflow there is none."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow_provider_mcp.runtime.presence import is_airflow_loaded

if TYPE_CHECKING:
    from airflow_provider_mcp.runtime.task_try import TaskTry


def current_try() -> TaskTry | None:
    if not is_airflow_loaded():
        return None
    from airflow_provider_mcp.runtime.task_try import TaskTry

    return TaskTry.current()


def task_timeouts() -> tuple[type[BaseException], ...]:
    """What Airflow raises in a task that has run out of time."""
    if not is_airflow_loaded():
        return ()
    from airflow_provider_mcp.version_compat import AirflowTaskTimeout

    return (AirflowTaskTimeout,)
