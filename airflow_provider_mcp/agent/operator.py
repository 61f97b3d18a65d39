"""An agent loop as a task."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from airflow.providers.common.ai.operators.agent import AgentOperator
from pydantic_core import to_jsonable_python

from airflow_provider_mcp.agent.steps import Steps
from airflow_provider_mcp.agent.toolset import DEFAULT_MAX_RESULT_CHARS, MCPAgentToolset
from airflow_provider_mcp.compat.private import execute_as
from airflow_provider_mcp.compat.version import AirflowTaskTimeout
from airflow_provider_mcp.hooks.connector import DEFAULT_CALL_TIMEOUT, DEFAULT_CONN_ID
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.hooks.running import fail_if_replaced, is_replaced
from airflow_provider_mcp.hooks.task_try import TaskTry
from airflow_provider_mcp.operators.link import MCPCallLink
from airflow_provider_mcp.operators.output import refuse_xcom_references

if TYPE_CHECKING:
    from airflow.sdk import Context

DEFAULT_USAGE_LIMITS = {"request_limit": 25, "tool_calls_limit": 100}


class MCPAgentOperator(AgentOperator):
    """
    Lets a model answer ``prompt`` with MCP tools, and returns its final answer.

    It takes every option of ``AgentOperator``, such as ``prompt``, ``llm_conn_id`` and ``output_type``.

    :param mcp_conn_ids: The servers' connections. (templated)
    :param allowed_tools: Globs of ``tool`` or ``conn_id/tool``. The default is the tools marked read-only.
    :param call_timeout: Seconds that one request to a server may take.
    :param max_result_chars: How much of a result the model gets.
    :param usage_limits: The default is 25 requests to the model and 100 tool calls.
    """

    operator_extra_links = (*AgentOperator.operator_extra_links, MCPCallLink())  # type: ignore[assignment]

    def __init__(
        self,
        *,
        mcp_conn_ids: str | Sequence[str] = DEFAULT_CONN_ID,
        allowed_tools: str | Sequence[str] | None = None,
        call_timeout: float = DEFAULT_CALL_TIMEOUT,
        max_result_chars: int = DEFAULT_MAX_RESULT_CHARS,
        usage_limits: Any = None,
        toolsets: list[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        own = MCPAgentToolset(
            mcp_conn_ids,
            allowed_tools=allowed_tools,
            call_timeout=call_timeout,
            max_result_chars=max_result_chars,
        )
        others = toolsets or (kwargs.get("agent_params") or {}).get("toolsets") or ()
        limits = dict(DEFAULT_USAGE_LIMITS) if usage_limits is None else usage_limits
        super().__init__(toolsets=[own, *others], usage_limits=limits, **kwargs)
        self._conn_ids = ", ".join(own.mcp_conn_ids)

    def execute(self, context: Context) -> Any:
        return self._recorded(lambda: execute_as(AgentOperator, self, context))

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        resume = super().resume_execution
        return self._recorded(lambda: resume(next_method, next_kwargs, context))

    def _recorded(self, loop: Callable[[], Any]) -> Any:
        steps, task = Steps.current(), TaskTry.current()
        scope = ErrorScope(self._conn_ids, secrets=steps.secrets, ledger=task.ledger if task else None)
        try:
            with scope.failures():
                answer = loop()
                refuse_xcom_references(
                    answer, answer if self.multiple_outputs and isinstance(answer, dict) else {}
                )
                fail_if_replaced()
        except (Exception, AirflowTaskTimeout) as error:
            if not is_replaced():
                steps.push(error=error)
            raise
        steps.push(result=to_jsonable_python(answer, fallback=str))
        return answer
