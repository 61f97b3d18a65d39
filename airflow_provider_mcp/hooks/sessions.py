"""The calls that a hook and its sessions offer. ``AsyncSession.send`` is the only way to a tool."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import asdict

from airflow_provider_mcp.client.call import CallSpec, CallState, Outcome
from airflow_provider_mcp.client.client import Client
from airflow_provider_mcp.client.questions import Questions
from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.hooks.loop_thread import LoopThread
from airflow_provider_mcp.hooks.running import current_try
from airflow_provider_mcp.results.shaping import Shaping, surprises_in
from airflow_provider_mcp.results.tool_result import ToolResult, read_resource_result, text_holder
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.tool import Tool
from airflow_provider_mcp.secrets.masking import Preview, masked_text, with_secret_arguments
from airflow_provider_mcp.writes.verdicts import AlreadyDone

if TYPE_CHECKING:
    from airflow_provider_mcp.client.jobs.polling import JobPolling
    from airflow_provider_mcp.client.subscriptions import Subscriptions
    from airflow_provider_mcp.hooks.pages import Pages
    from airflow_provider_mcp.paging.walk import Paging

log = logging.getLogger(__name__)

T = TypeVar("T")
Work = Callable[["AsyncSession"], Coroutine[Any, Any, T]]

_LOGGED_CHARACTERS = 2000
_GLIMPSE_CHARACTERS = 200
# A prompt's arguments are all strings.
_PROMPT = Tool("prompt", input_schema={"type": "object", "patternProperties": {"": {"type": "string"}}})


class AsyncSession:
    """The hook's calls on one session, as coroutines. Any number may run at once."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.conn_id, self.secrets = client.session.settings.conn_id, client.session.settings.secrets
        self._task = current_try()
        self._ledger = self._task.ledger if self._task else None
        self._warnings: set[str] = set()

    async def list_tools(self) -> list[Tool]:
        """Return the server's tools."""
        with self.scope().failures():
            return [listed.tool for listed in (await self.client.list_tools()).values()]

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
        spec = CallSpec(
            tool=name, arguments=arguments, idempotent=idempotent, validate_output=validate_output, job=job
        )
        result = await self._send_as_step(CallState(spec, Questions(answers)))
        for surprise in surprises_in(result, has_parser=False):
            self._warn_once(f"Tool {name!r}: {surprise}")
        return result

    async def step(self, call: CallState, shaping: Shaping) -> Any:
        """
        Return a call's shaped value, which is also what the task's tab shows.

        :meta private:
        """
        with self._as_step(call) as ending:
            result = await self.send(call)
            for surprise in shaping.surprises(result):
                self._warn_once(f"Tool {call.spec.tool!r}: {surprise}")
            with self.scope(call).failures():
                ending.append(shaping.apply(result))
        await self._push_steps()
        return ending[0]

    async def iter_rows(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        rows: str = "@",
        paging: Paging | None,
        parser: Callable[[str], Any] | None = None,
        idempotent: bool | None = None,
    ) -> AsyncIterator[Any]:
        """
        Yield the rows of every page of a list tool. A page is asked for when its rows are needed.

        :param name: The tool's name.
        :param arguments: Its arguments.
        :param rows: JMESPath that picks the list of rows from a page's value.
        :param paging: How the tool pages: one of ``paging``, or None for one page.
        :param parser: Turns a page's text into its value.
        :param idempotent: True vouches for a tool that its server marks as destructive.
        """
        async for page in self.pages(name, arguments, rows, paging, parser, idempotent):
            for row in page:
                yield row

    def pages(
        self,
        name: str,
        arguments: Mapping[str, Any] | None,
        rows: str,
        paging: Paging | None,
        parser: Callable[[str], Any] | None,
        idempotent: bool | None,
    ) -> Pages:
        """:meta private:"""
        from airflow_provider_mcp.hooks.pages import Pages  # Most tasks never need it.

        spec = CallSpec(tool=name, arguments=arguments, idempotent=idempotent)
        send = partial(self._send_as_step, is_one_of_many=True)
        return Pages(self, spec, rows=rows, paging=paging, shaping=Shaping(parser), send=send)

    async def _send_as_step(self, call: CallState, *, is_one_of_many: bool = False) -> ToolResult:
        with self._as_step(call) as ending:
            result = await self.send(call, is_one_of_many=is_one_of_many)
            ending.append(result.value)
        return result

    @contextmanager
    def _as_step(self, call: CallState) -> Iterator[list[Any]]:
        """Add the call to the record of a user's task, with the value that the block adds to the list."""
        ending: list[Any] = []
        try:
            yield ending
        except BaseException as error:
            ending.append(error)
            raise
        finally:
            if self._task and (record := self._task.hook_record):
                record.add(self.conn_id, self.secrets, call, ending[-1])

    async def _push_steps(self) -> None:
        if self._task and (record := self._task.hook_record):
            await ask_airflow(record.push_if_due)

    async def list_resources(self) -> list[dict[str, Any]]:
        """Return the server's resources, each with its ``uri`` and ``name``."""
        with self.scope().failures():
            return await self.client.list_all("resources/list", "resources")

    async def read_resource(self, uri: str) -> ToolResult:
        """Return a resource's contents."""
        return await self.read(CallState(CallSpec(tool=uri)))

    async def list_prompts(self) -> list[dict[str, Any]]:
        """Return the server's prompts, each with its ``name`` and ``arguments``."""
        with self.scope().failures():
            return await self.client.list_all("prompts/list", "prompts")

    async def get_prompt(self, name: str, arguments: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return a prompt's ``description`` and ``messages``."""
        call = CallState(CallSpec(tool=name))
        with self.scope(call, "Prompt").failures():
            params = {"name": name, "arguments": ArgumentPreparer(_PROMPT).prepare(arguments)}
            result = await self.client.read("prompts/get", params, call)
            self._tell_of_masking(call)
            return {"description": result.get("description"), "messages": result.get("messages") or []}

    async def send(self, call: CallState, *, is_one_of_many: bool = False) -> ToolResult:
        """
        Take a call to its result, through the ledger. A batch recalls and prepares its many calls itself.

        :meta private:
        """
        try:
            return await self._send(call, is_one_of_many)
        finally:
            if self._task:
                self._task.note_call(self.conn_id, call)

    async def _send(self, call: CallState, is_one_of_many: bool) -> ToolResult:
        is_own = call.save is not None and not is_one_of_many
        with self.scope(call).failures():
            if is_own:
                await self.recall()
            elif self._ledger and call.save is None:
                self._ledger.refuse_repeat(call, self.conn_id)
            if call.is_settled:
                return self._replay(call, is_quiet=is_one_of_many)
        with self.client.observe(call), self.scope(call).failures():
            if (
                call.listed is None
                and not call.has_job
                and not (call.handle and call.handle.kind != "rounds")
            ):
                await self.client.prepare(call)
                if is_own and not call.handle:
                    await self.recall()
                if call.is_settled:
                    return self._replay(call, is_quiet=False)
            return await self._send_noted(call, is_one_of_many)

    async def recall(self) -> None:
        """
        Give an operator's calls what its earlier tries have learnt.

        :meta private:
        """
        if self._ledger:
            await self._ledger.open_for_writes()
            peer = self.client.session.shared_peer
            self._ledger.recall(self.conn_id, peer.session_id if peer else None)

    def _tell_of_masking(self, call: CallState) -> None:
        call.masked.update(call.answer.masked if call.answer else ())
        for name in sorted(call.masked):
            self._warn_once(f"The result holds a credential, which is replaced by ***: {name}.")

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            log.warning("%s", warning)

    def _replay(self, call: CallState, *, is_quiet: bool) -> ToolResult:
        assert self._ledger
        if call.answer is None:
            if self._ledger.parsed_result(call):
                raise AlreadyDone
            raise self._ledger.refusal(call)
        if not is_quiet:
            how = self._ledger.how_to_force if call.outcome is Outcome.FINISHED else ""
            log.info(
                "Nothing is sent: try %s has made this call, and its result is kept. %s",
                call.earlier_try,
                how,
            )
        self._tell_of_masking(call)
        return call.answer.read(call.spec)

    async def _send_noted(self, call: CallState, is_one_of_many: bool) -> ToolResult:
        tool, ledger, started = call.spec.tool, self._ledger, time.monotonic()
        is_new = call.listed is not None and not call.has_job
        if is_new and not is_one_of_many and log.isEnabledFor(logging.INFO):
            shown = Preview(call.arguments, self.secrets, characters=_LOGGED_CHARACTERS)
            log.info("Calling tool %r on connection %r with %s", tool, self.conn_id, shown)
        try:
            if is_new and not call.idempotent:
                if ledger:
                    await ledger.before_sending(call, self.conn_id, self.secrets)
                elif "AIRFLOW_CTX_TRY_NUMBER" in os.environ:
                    log.warning(
                        "Outside the task's own process there is no ledger: a retry repeats this write."
                    )
            result = await self.client.send(call)
            self._tell_of_masking(call)
        finally:
            if ledger:
                ledger.note(call)
                if call.save and not is_one_of_many:  # The others go with the next note.
                    await ledger.flush()
        if not is_one_of_many and log.isEnabledFor(logging.INFO):
            seconds = time.monotonic() - started
            log.info("Tool %r answered in %.2f s with %s", tool, seconds, self._glimpse(call, result))
        return result

    def _glimpse(self, call: CallState, result: ToolResult) -> str:
        size = f"{len(result.text):,} characters"
        if isinstance(result.value, list):
            size += f" in {len(result.value):,} item{'s' * (len(result.value) != 1)}"
        if others := sum(text_holder(block) is None for block in result.content):
            size += f" and {others:,} file{'s' * (others != 1)}"
        if self._task and not self._task.operator.do_xcom_push:  # The author keeps it private.
            return f"{size}."
        secrets = with_secret_arguments(self.secrets, call.arguments)
        return f"{size}: {Preview(result.value, secrets, characters=_GLIMPSE_CHARACTERS)}"

    async def close(self) -> None:
        """:meta private:"""
        try:
            if "subscriptions" in vars(self):
                await self.subscriptions.close()
            await self.client.session.close()
        finally:
            if self._ledger:
                await self._ledger.flush()
            await self._push_steps()
            if self._task and self._task.tools and self._task.needs_hook_lineage:
                await ask_airflow(self._task.report_hook_lineage)

    async def read(self, call: CallState, *, is_one_of_many: bool = False) -> ToolResult:
        """
        Read the resource whose URI stands in the place of the call's tool.

        :meta private:
        """
        uri = call.spec.tool
        with self.scope(call, "Resource").failures():
            if not is_one_of_many:
                log.info(
                    "Reading resource %r on connection %r.", masked_text(uri, self.secrets), self.conn_id
                )
            result = await self.client.read("resources/read", {"uri": uri}, call)
            self._tell_of_masking(call)
            return read_resource_result(result)

    @cached_property
    def subscriptions(self) -> Subscriptions:
        """:meta private:"""
        from airflow_provider_mcp.client.subscriptions import Subscriptions  # Only a watch needs it.

        return Subscriptions(self.client.session)

    @property
    def shared_peer(self) -> dict[str, Any] | None:
        """
        With this, another process joins the ``shared_session`` that this one is in.

        :meta private:
        """
        peer = self.client.session.shared_peer
        return asdict(peer) if peer else None

    def scope(self, call: CallState | None = None, noun: str = "Tool") -> ErrorScope:
        """:meta private:"""
        return ErrorScope(self.conn_id, call, noun, self.secrets)


class BlockingCalls:
    """``AsyncSession``'s calls for blocking code."""

    def run(self, work: Work[T]) -> T:
        """
        Run a coroutine function on a session.

        :meta private:
        """
        raise NotImplementedError

    def _one_session(self) -> AbstractContextManager[BlockingSession]:
        raise NotImplementedError

    def list_tools(self) -> list[Tool]:
        """Return the server's tools."""
        return self.run(AsyncSession.list_tools)

    def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        idempotent: bool | None = None,
        **options: Any,
    ) -> ToolResult:
        """Call a tool. The options are those of :meth:`AsyncSession.call_tool`."""
        return self.run(lambda session: session.call_tool(name, arguments, idempotent=idempotent, **options))

    def iter_rows(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        rows: str = "@",
        paging: Paging | None,
        parser: Callable[[str], Any] | None = None,
        idempotent: bool | None = None,
    ) -> Iterator[Any]:
        """Yield the rows of every page. The options are those of :meth:`AsyncSession.iter_rows`."""
        with self._one_session() as session:
            pages = session._session.pages(name, arguments, rows, paging, parser, idempotent)
            while not pages.walk.is_over:
                yield from session.run(lambda _: pages.__anext__())

    def list_resources(self) -> list[dict[str, Any]]:
        """Return the server's resources, each with its ``uri`` and ``name``."""
        return self.run(AsyncSession.list_resources)

    def read_resource(self, uri: str) -> ToolResult:
        """Return a resource's contents."""
        return self.run(lambda session: session.read_resource(uri))

    def list_prompts(self) -> list[dict[str, Any]]:
        """Return the server's prompts, each with its ``name`` and ``arguments``."""
        return self.run(AsyncSession.list_prompts)

    def get_prompt(self, name: str, arguments: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return a prompt's ``description`` and ``messages``."""
        return self.run(lambda session: session.get_prompt(name, arguments))


class BlockingSession(BlockingCalls):
    """The hook's calls on one session."""

    def __init__(self, session: AsyncSession, loop: LoopThread) -> None:
        self._session = session
        self._loop = loop

    def run(self, work: Work[T]) -> T:
        with self._session.scope().failures():
            return self._loop.run(work(self._session))

    def keep_state(self) -> None:
        """
        From now on a lost session is an error, and is not replaced.

        :meta private:
        """
        self._session.client.session.holds_state = True

    def _one_session(self) -> AbstractContextManager[BlockingSession]:
        return nullcontext(self)
