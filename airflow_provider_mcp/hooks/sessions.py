"""The calls that a hook and its sessions offer."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping
from typing import Any, TypeVar

from airflow_provider_mcp.client.jobs.polling import JobPolling
from airflow_provider_mcp.client.questions import Questions
from airflow_provider_mcp.client.tool_call import Call
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.results.tool_result import ToolResult
from airflow_provider_mcp.runtime.loop_thread import LoopThread
from airflow_provider_mcp.schema.tool import Tool

T = TypeVar("T")
Work = Callable[[Caller], Coroutine[Any, Any, T]]


class AsyncSession:
    """The hook's calls on one session, as coroutines. Any number may run at once."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    async def list_tools(self) -> list[Tool]:
        """Return the server's tools."""
        return await self._caller.tools()

    async def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        idempotent: bool | None = None,
        validate_output: bool = True,
        answers: Mapping[str, Any] | None = None,
        job: JobPolling | None = None,
    ) -> ToolResult:
        """
        Coerce and validate the arguments, call the tool, and check its result.

        :param name: The tool's name.
        :param arguments: Its arguments.
        :param idempotent: Whether calling it twice is safe. None follows the tool's own hints.
        :param validate_output: Whether to check structured content against the tool's output schema.
        :param answers: Values for the fields that the tool may ask for while it runs.
        :param job: How to wait for the job that the tool starts. MCP Tasks need none.
        """
        call = Call(
            tool=name,
            arguments=arguments,
            idempotent=idempotent,
            validate_output=validate_output,
            questions=Questions(answers),
            job=job,
        )
        return await self._caller.call(call)

    async def list_resources(self) -> list[dict[str, Any]]:
        """Return the server's resources, each with its ``uri`` and ``name``."""
        return await self._caller.entries("resources/list", "resources")

    async def read_resource(self, uri: str) -> ToolResult:
        """Return a resource's contents."""
        return await self._caller.resource(uri)

    async def list_prompts(self) -> list[dict[str, Any]]:
        """Return the server's prompts, each with its ``name`` and ``arguments``."""
        return await self._caller.entries("prompts/list", "prompts")

    async def get_prompt(self, name: str, arguments: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return a prompt's ``description`` and ``messages``."""
        return await self._caller.prompt(name, arguments)


class BlockingCalls:
    """``AsyncSession``'s calls for blocking code."""

    def _run(self, work: Work[T]) -> T:
        raise NotImplementedError

    def list_tools(self) -> list[Tool]:
        """Return the server's tools."""
        return self._run(lambda caller: AsyncSession(caller).list_tools())

    def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        idempotent: bool | None = None,
        **options: Any,
    ) -> ToolResult:
        """Call a tool. The options are those of :meth:`AsyncSession.call_tool`."""
        return self._run(
            lambda caller: AsyncSession(caller).call_tool(name, arguments, idempotent=idempotent, **options)
        )

    def list_resources(self) -> list[dict[str, Any]]:
        """Return the server's resources, each with its ``uri`` and ``name``."""
        return self._run(lambda caller: AsyncSession(caller).list_resources())

    def read_resource(self, uri: str) -> ToolResult:
        """Return a resource's contents."""
        return self._run(lambda caller: AsyncSession(caller).read_resource(uri))

    def list_prompts(self) -> list[dict[str, Any]]:
        """Return the server's prompts, each with its ``name`` and ``arguments``."""
        return self._run(lambda caller: AsyncSession(caller).list_prompts())

    def get_prompt(self, name: str, arguments: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return a prompt's ``description`` and ``messages``."""
        return self._run(lambda caller: AsyncSession(caller).get_prompt(name, arguments))


class BlockingSession(BlockingCalls):
    """The hook's calls on one session."""

    def __init__(self, caller: Caller, loop: LoopThread) -> None:
        self._caller = caller
        self._loop = loop

    def _run(self, work: Work[T]) -> T:
        with self._caller.about().failures():
            return self._loop.run(work(self._caller))
