"""A catalog's tools on one session, inside a running task."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.authoring.tool_task import ToolTask, expectation_of
from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.client.questions import Questions
from airflow_provider_mcp.compat.private import current_dag
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.hooks.caller import BlockingCaller, Caller
from airflow_provider_mcp.hooks.mcp import MCPHook, connector_of
from airflow_provider_mcp.hooks.sessions import call_as_step
from airflow_provider_mcp.hooks.task_try import TaskTry
from airflow_provider_mcp.operators.base import MCPBaseOperator
from airflow_provider_mcp.results.shaping import OPTIONS, Shaping
from airflow_provider_mcp.schema.suggestions import did_you_mean

if TYPE_CHECKING:
    from airflow_provider_mcp.authoring.tools import MCPTools

_OPTIONS = (*OPTIONS, "idempotent", "validate_output", "answers", "job")


@contextmanager
def open_session(tools: MCPTools, conn_id: str, call_timeout: float) -> Iterator[ToolSession]:
    if current_dag() is not None and TaskTry.current() is None:
        raise MCPConfigError(
            "tools.session() calls the server at once, so it belongs inside a @task and not in a DAG's body. "
            "For one session over several tasks, use shared_session."
        )
    with connector_of(MCPHook(conn_id, call_timeout=call_timeout)).blocking() as session:
        session.caller.client.session.holds_state = True
        opened = ToolSession(tools, session)
        try:
            yield opened
        finally:
            opened._session = None


class ToolSession:
    """``session.name(**arguments)`` or ``session["any-name"](**arguments)`` gives the tool's value."""

    def __init__(self, tools: MCPTools, session: BlockingCaller) -> None:
        self._tools = tools
        self._session: BlockingCaller | None = session

    def __getitem__(self, name: str) -> SessionTool:
        return SessionTool(self, self._tools[name])

    def __getattr__(self, name: str) -> SessionTool:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[self._tools._name_of(name)]

    def __dir__(self) -> list[str]:
        return dir(self._tools)


@dataclass(frozen=True, repr=False)
class SessionTool:
    _owner: ToolSession
    _task: ToolTask
    _options: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return repr(self._task)

    def override(self, /, **options: Any) -> SessionTool:
        """Return a copy with those options of ``MCPToolOperator`` that are about one call and its value."""
        for name in options.keys() - _OPTIONS:
            hint = did_you_mean(name, _OPTIONS) or f" It takes: {', '.join(_OPTIONS)}."
            raise MCPConfigError(f"In a session, override() of {self} has no option {name!r}.{hint}")
        MCPBaseOperator.check_options(options)
        return replace(self, _options=self._options | options)

    def __call__(self, /, **arguments: Any) -> Any:
        if (session := self._owner._session) is None:
            raise MCPConfigError(f"The session of {self} has ended. Make the call inside its 'with' block.")
        tool, options = self._task.tool, self._options
        self._task._checker.check({}, later=arguments)
        spec = CallSpec(
            tool=tool.name,
            arguments=arguments,
            idempotent=options.get("idempotent"),
            validate_output=options.get("validate_output", True),
            expectation=expectation_of(tool, options),
            job=options.get("job"),
            shaping=Shaping.of(options),
        )
        call = CallState(spec, Questions(options.get("answers")))

        async def step(caller: Caller) -> Any:
            result = await call_as_step(caller, call)
            await caller.push_steps()
            return result.value

        return session.run(step)
