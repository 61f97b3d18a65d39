"""The description of a vendor's job tools."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.results.excerpts import cut, show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import to_json

_ROLES = ("status", "result", "cancel")


@dataclass(frozen=True, kw_only=True)
class JobPolling:
    """
    How to wait for a tool that returns a job's id.

    :param status_tool: The tool that reports on the job. It must be safe to call again and again.
    :param status_arguments: JMESPath that builds its arguments from the first tool's value.
    :param state: JMESPath that picks the state from the status tool's value.
    :param finished: The states that mean success. Letter case is ignored.
    :param failed: The states that mean failure. In any other state the job is still running.
    :param result_tool: The tool that gives the result. Without one, the last status is the result.
    :param result_arguments: JMESPath for its arguments. The default is ``status_arguments``.
    :param cancel_tool: The tool that stops the job when the task is killed or times out.
    :param cancel_arguments: JMESPath for its arguments. The default is ``status_arguments``.
    :param poll_interval: Seconds between two calls of the status tool.
    """

    status_tool: str
    status_arguments: str
    state: str
    finished: str | Sequence[str]
    failed: str | Sequence[str]
    result_tool: str | None = None
    result_arguments: str | None = None
    cancel_tool: str | None = None
    cancel_arguments: str | None = None
    poll_interval: float = 5

    def __post_init__(self) -> None:
        for option in ("state", *(f"{role}_arguments" for role in _ROLES)):
            Expression(getattr(self, option) or self.status_arguments, option=option)
        for option in ("finished", "failed"):
            given = getattr(self, option)
            states = given if isinstance(given, (list, tuple, set, frozenset)) else [given]
            # Sorted, since Airflow makes a new DAG version whenever the repr changes.
            object.__setattr__(self, option, tuple(sorted(map(state_name, states))))
        if not self.finished or set(self.finished) & set(self.failed):
            raise MCPConfigError("JobPolling needs a finished state, and none that is also a failed one.")
        if not isinstance(self.poll_interval, (int, float)) or not self.poll_interval > 0:
            raise MCPConfigError(f"poll_interval must be seconds above zero, got {self.poll_interval!r}.")


def tools_of(polling: JobPolling) -> dict[str, str]:
    return {role: tool for role in _ROLES if (tool := getattr(polling, f"{role}_tool"))}


def handle_in(submitted: Any, polling: JobPolling) -> Handle:
    details: dict[str, Any] = {"state": polling.state, "finished": polling.finished, "failed": polling.failed}
    for role, tool in tools_of(polling).items():
        option = f"{role}_arguments"
        expression = Expression(getattr(polling, option) or polling.status_arguments, option=option)
        arguments = expression.search(submitted)
        if not isinstance(arguments, dict) or (arguments and all(v is None for v in arguments.values())):
            raise MCPOutputError(f"{expression} finds no arguments in the tool's value: {show(submitted)}")
        details[role] = {"tool": tool, "arguments": arguments}
    name = cut(to_json(details["status"]["arguments"]), 100)
    return Handle(kind="vendor", id=name, interval=polling.poll_interval, details=details)


def state_name(state: Any) -> str:
    return str(state).strip().casefold()
