"""The calls that a hook and its sessions offer to users."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.client.questions import Questions
from airflow_provider_mcp.hooks.caller import BlockingCaller, Caller
from airflow_provider_mcp.paging.partial import check_text_is_whole, selected_whole
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.tool_result import ToolResult
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.tool import Tool, Use

if TYPE_CHECKING:
    from airflow_provider_mcp.client.jobs.polling import JobPolling
    from airflow_provider_mcp.hooks.pages import Pages
    from airflow_provider_mcp.paging.walk import Paging

T = TypeVar("T")

# A prompt's arguments are all strings.
_PROMPT = Tool("prompt", input_schema={"type": "object", "patternProperties": {"": {"type": "string"}}})


class AsyncSession:
    """The hook's calls on one session, as coroutines. Any number may run at once."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    async def list_tools(self) -> list[Tool]:
        """Return the server's tools."""
        with self._caller.scope().failures():
            return [listed.tool for listed in (await self._caller.client.list_tools()).values()]

    async def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        idempotent: bool | None = None,
        validate_output: bool = True,
        answers: Mapping[str, Any] | None = None,
        job: JobPolling | None = None,
        **reading: Any,
    ) -> ToolResult:
        """
        Coerce and validate the arguments, call the tool, and check its result.

        :param name: The tool's name.
        :param arguments: Its arguments.
        :param idempotent: Whether calling it twice is safe. None follows the tool's own hints.
        :param validate_output: Whether to check structured content against the tool's output schema.
        :param answers: Values for the fields that the tool may ask for while it runs.
        :param job: How to wait for the job that the tool starts. MCP Tasks need none.
        :param reading: ``parser``, ``parse_from``, ``fail_if``, ``retry_if``, ``retry_after``, ``select`` and
            ``allow_partial``, as for ``MCPToolOperator``. They give the result's ``value``.
        """
        spec = CallSpec(
            tool=name,
            arguments=arguments,
            idempotent=idempotent,
            validate_output=validate_output,
            job=job,
            shaping=Shaping(**reading),
        )
        return await call_as_step(self._caller, CallState(spec, Questions(answers)))

    async def iter_rows(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        rows: str = "@",
        paging: Paging | None,
        parser: Callable[[str], Any] | None = None,
        idempotent: bool | None = None,
        **reading: Any,
    ) -> AsyncIterator[Any]:
        """
        Yield the rows of every page of a list tool. A page is asked for when its rows are needed.

        :param name: The tool's name.
        :param arguments: Its arguments.
        :param rows: JMESPath that picks the list of rows from a page's value.
        :param paging: How the tool pages: one of ``paging``, or None for one page.
        :param parser: Turns a page's text into its value.
        :param idempotent: True vouches for a tool that its server marks as one that writes.
        :param reading: As for :meth:`call_tool`, for each page.
        """
        async for page in _pages(
            self._caller, name, arguments, rows, paging, idempotent, Shaping(parser, **reading)
        ):
            for row in page:
                yield row

    async def list_resources(self) -> list[dict[str, Any]]:
        """Return the server's resources, each with its ``uri`` and ``name``."""
        with self._caller.scope().failures():
            return await self._caller.client.list_all("resources/list", "resources")

    async def read_resource(self, uri: str) -> ToolResult:
        """Return a resource's contents."""
        return await self._caller.read(CallState(CallSpec(tool=uri)))

    async def list_prompts(self) -> list[dict[str, Any]]:
        """Return the server's prompts, each with its ``name`` and ``arguments``."""
        with self._caller.scope().failures():
            return await self._caller.client.list_all("prompts/list", "prompts")

    async def get_prompt(self, name: str, arguments: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return a prompt's ``description`` and ``messages``."""
        call = CallState(CallSpec(tool=name))
        with self._caller.scope(call, "Prompt").failures():
            params = {"name": name, "arguments": ArgumentPreparer(_PROMPT).prepare(arguments)}
            result = await self._caller.client.read("prompts/get", params, call)
            self._caller.tell_of_masking(call)
            return {"description": result.get("description"), "messages": result.get("messages") or []}


async def call_as_step(caller: Caller, call: CallState) -> ToolResult:
    """Return the result with its shaped value, which is also what the task's tab shows."""

    async def shaped() -> ToolResult:
        result, shaping = await caller.call_alone(call), call.spec.shaping
        for surprise in shaping.surprises(result):
            caller.warnings.add(f"Tool {call.spec.tool!r}: {surprise}")
        with caller.scope(call).failures():
            value = shaping.checked(result, call.arguments)
            check_text_is_whole(result, value, shaping, call.arguments)
            value = selected_whole(value, shaping, call.tool, call.arguments)
        return result if value is result.value else replace(result, value=value)

    return await caller.as_step(call, shaped())


def _pages(
    caller: Caller,
    name: str,
    arguments: Mapping[str, Any] | None,
    rows: str,
    paging: Paging | None,
    idempotent: bool | None,
    shaping: Shaping,
) -> Pages:
    from airflow_provider_mcp.hooks.pages import Pages  # Most tasks never need it.

    spec = CallSpec(tool=name, arguments=arguments, idempotent=idempotent, shaping=shaping, use=Use.PAGES)
    return Pages(caller, spec, rows=rows, paging=paging)


class BlockingCalls:
    """``AsyncSession``'s calls for blocking code."""

    def _blocking(self) -> AbstractContextManager[BlockingCaller]:
        raise NotImplementedError

    def _run(self, work: Callable[[AsyncSession], Coroutine[Any, Any, T]]) -> T:
        with self._blocking() as blocking:
            return blocking.run(lambda caller: work(AsyncSession(caller)))

    def list_tools(self) -> list[Tool]:
        """Return the server's tools."""
        return self._run(AsyncSession.list_tools)

    def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        idempotent: bool | None = None,
        **options: Any,
    ) -> ToolResult:
        """Call a tool. The options are those of :meth:`AsyncSession.call_tool`."""
        return self._run(lambda session: session.call_tool(name, arguments, idempotent=idempotent, **options))

    def iter_rows(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        rows: str = "@",
        paging: Paging | None,
        parser: Callable[[str], Any] | None = None,
        idempotent: bool | None = None,
        **reading: Any,
    ) -> Iterator[Any]:
        """Yield the rows of every page. The options are those of :meth:`AsyncSession.iter_rows`."""
        with self._blocking() as blocking:
            pages = _pages(
                blocking.caller, name, arguments, rows, paging, idempotent, Shaping(parser, **reading)
            )
            while not pages.walk.is_over:
                yield from blocking.run(lambda _: pages.__anext__())

    def list_resources(self) -> list[dict[str, Any]]:
        """Return the server's resources, each with its ``uri`` and ``name``."""
        return self._run(AsyncSession.list_resources)

    def read_resource(self, uri: str) -> ToolResult:
        """Return a resource's contents."""
        return self._run(lambda session: session.read_resource(uri))

    def list_prompts(self) -> list[dict[str, Any]]:
        """Return the server's prompts, each with its ``name`` and ``arguments``."""
        return self._run(AsyncSession.list_prompts)

    def get_prompt(self, name: str, arguments: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return a prompt's ``description`` and ``messages``."""
        return self._run(lambda session: session.get_prompt(name, arguments))


class BlockingSession(BlockingCalls):
    """The hook's calls on one session."""

    def __init__(self, blocking: BlockingCaller) -> None:
        self._opened = blocking

    def _blocking(self) -> AbstractContextManager[BlockingCaller]:
        return nullcontext(self._opened)
