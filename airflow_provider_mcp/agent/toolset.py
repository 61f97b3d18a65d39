"""MCP tools for a model, through the hook."""

from __future__ import annotations

import json
import uuid
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any, Self

from airflow.providers.common.ai.utils.toolset_base import AirflowToolset
from pydantic_ai import ModelRetry, RunContext, ToolDefinition
from pydantic_ai.toolsets import ToolsetTool
from pydantic_core import SchemaValidator, core_schema

from airflow_provider_mcp.agent.menu import Choice, menu_of
from airflow_provider_mcp.agent.steps import Steps
from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPToolError
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.connector import DEFAULT_CALL_TIMEOUT, DEFAULT_CONN_ID, positive
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.hooks.mcp import MCPHook, connector_of
from airflow_provider_mcp.hooks.sessions import AsyncSession
from airflow_provider_mcp.results.json_text import container_or_text
from airflow_provider_mcp.results.storable import make_storable

DEFAULT_MAX_RESULT_CHARS = 20_000
_MAX_CORRECTIONS = 8

# The hook validates. This only unpacks arguments that a model has encoded twice.
_ARGUMENTS = SchemaValidator(
    core_schema.no_info_after_validator_function(
        lambda given: container_or_text(given) if isinstance(given, str) else given, core_schema.any_schema()
    )
)


class MCPAgentToolset(AirflowToolset):
    """
    The tools of MCP servers for ``AgentOperator``, on one session for each connection.

    :param mcp_conn_ids: The servers' connections. (templated)
    :param allowed_tools: Globs of ``tool`` or ``conn_id/tool``. The default is the tools marked read-only.
    :param call_timeout: Seconds that one request may take.
    :param max_result_chars: How much of a result the model gets.
    """

    agent_template_fields = ("mcp_conn_ids",)

    def __init__(
        self,
        mcp_conn_ids: str | Sequence[str] = DEFAULT_CONN_ID,
        *,
        allowed_tools: str | Sequence[str] | None = None,
        call_timeout: float = DEFAULT_CALL_TIMEOUT,
        max_result_chars: int = DEFAULT_MAX_RESULT_CHARS,
    ) -> None:
        self.mcp_conn_ids = [mcp_conn_ids] if isinstance(mcp_conn_ids, str) else list(mcp_conn_ids)
        self.allowed_tools = [allowed_tools] if isinstance(allowed_tools, str) else allowed_tools
        self.call_timeout = positive("call_timeout", call_timeout)
        self.max_result_chars = int(positive("max_result_chars", max_result_chars))
        self._users = 0

    def __repr__(self) -> str:
        return f"MCPAgentToolset({self.mcp_conn_ids!r}, allowed_tools={self.allowed_tools!r})"

    @property
    def id(self) -> str:
        return f"mcp-{'-'.join(self.mcp_conn_ids)}"

    async def __aenter__(self) -> Self:
        if not self._users:
            self._steps = Steps.current()
            self._callers: dict[str, Caller] = {}
            async with AsyncExitStack() as stack:
                choices = []
                for conn_id in dict.fromkeys(self.mcp_conn_ids):
                    connector = connector_of(MCPHook(conn_id, call_timeout=self.call_timeout))
                    caller = self._callers[conn_id] = await stack.enter_async_context(connector.opened())
                    self._steps.conn_ids[conn_id] = None
                    tools, policy = await AsyncSession(caller).list_tools(), caller.client.policy
                    choices += [
                        Choice(conn_id, tool) for tool in tools if not policy.refusal(tool.name, tool)
                    ]
                    self._steps.secrets.include(caller.secrets)
                with ErrorScope(", ".join(self.mcp_conn_ids)).failures():
                    self._menu = menu_of(choices, self.allowed_tools)
                self._exits = stack.pop_all()
        self._users += 1
        return self

    async def __aexit__(self, *exc_info: Any) -> None:
        self._users -= 1
        if not self._users:
            await self._exits.aclose()
            await ask_airflow(lambda: self._steps.push(error=exc_info[1]))

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        self._steps.catch_up(ctx.messages, self._menu)
        return {
            name: ToolsetTool(
                toolset=self,
                tool_def=self._definition(name, choice),
                max_retries=_MAX_CORRECTIONS,
                args_validator=_ARGUMENTS,
            )
            for name, choice in self._menu.items()
        }

    async def execute_tool(
        self, name: str, tool_args: dict[str, Any], *, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if (choice := self._menu.get(name)) is None or not choice.is_allowed(self.allowed_tools):
            raise ModelRetry(f"The tool {name!r} is not allowed.")
        call = CallState(CallSpec(tool=choice.tool.name, arguments=tool_args))
        call_id = ctx.tool_call_id or uuid.uuid4().hex
        self._steps.begin(call_id, choice.conn_id, call.spec.tool)
        try:
            result = await self._callers[choice.conn_id].call_alone(call)
        except BaseException as error:
            self._steps.end(call_id, call.arguments or tool_args, error=str(error) or "cancelled")
            # Any other error ends the loop: told of an unknown outcome, a model would repeat the write.
            if isinstance(error, (MCPArgumentError, MCPToolError)):
                raise ModelRetry(str(error)) from None
            raise
        value = make_storable(result.value)[0]
        self._steps.masked.update(call.masked)
        self._steps.end(call_id, call.arguments, result=value)
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if len(text) <= (limit := self.max_result_chars):
            return value
        return f"{text[:limit]}\n[Cut: this is the first {limit} of {len(text)} characters.]"

    def _definition(self, name: str, choice: Choice) -> ToolDefinition:
        scrub = self._callers[choice.conn_id].secrets.scrub_data
        return ToolDefinition(
            name=name,
            description=scrub(choice.tool.description),
            parameters_json_schema={"type": "object", "properties": {}} | scrub(choice.tool.input_schema),
            sequential=not choice.tool.read_only,
            strict=False,
        )
