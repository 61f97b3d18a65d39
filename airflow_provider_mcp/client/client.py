"""A session and its tools: list, prepare, send, resume, cancel and read."""

from __future__ import annotations

import asyncio
import logging
from typing import Any

from msgspec.structs import replace

from airflow_provider_mcp.client.call import Answer, Auditor, CallSpec, CallState, ListedTool, Stage
from airflow_provider_mcp.client.channel import Peer
from airflow_provider_mcp.client.faults import HEADER_MISMATCH, INVALID_PARAMS, NotDefined, RpcError
from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.client.jobs.job import Job
from airflow_provider_mcp.client.jobs.polling import handle_in, tools_of
from airflow_provider_mcp.client.jobs.tasks import ExtensionTask, SessionTask, task_in, task_params
from airflow_provider_mcp.client.jobs.waiting import follow, suspension_for
from airflow_provider_mcp.client.mirrored_headers import argument_headers, mirrored_arguments
from airflow_provider_mcp.client.questions import NeedsPerson
from airflow_provider_mcp.client.rounds import request_to_the_end
from airflow_provider_mcp.client.session import Request, Session
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError, MCPProtocolError
from airflow_provider_mcp.results.tool_result import ToolResult, reports_error
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.schema.tool import Use, read_tools

log = logging.getLogger(__name__)

MAX_PAGES = 1000
MAX_ENTRIES = 100_000


class Client:
    def __init__(self, session: Session, auditor: Auditor | None = None) -> None:
        self.session, self.seam, self.auditor = session, session.seam, auditor
        self.policy = session.settings.policy
        self._listed: dict[str, ListedTool] | None = None
        self._refused: dict[str, str] = {}
        self._listing = asyncio.Lock()

    def with_peer(self, peer: Peer) -> Client:
        return Client(self.session.with_peer(peer), self.auditor)

    async def list_tools(self) -> dict[str, ListedTool]:
        stale = self._listed
        async with self._listing:
            if self._listed is None or self._listed is stale:
                self._listed = await self._list_tools()
            return self._listed

    async def find(self, name: str) -> ListedTool:
        """A tool that may be called."""
        self.policy.check(name)
        self.policy.check(name, (listed := await self._find(name)).tool)
        return listed

    async def _find(self, name: str) -> ListedTool:
        listed = self._listed
        if listed is None or name not in listed:
            listed = await self.list_tools()  # A call may have made new tools appear.
        if name in listed:
            return listed[name]
        if name in self._refused:
            raise MCPConfigError(f"the server's definition of the tool is invalid: {self._refused[name]}.")
        hint = did_you_mean(name, listed) or f" It has: {', '.join(list(listed)[:20]) or 'no tools'}."
        raise NotDefined(f"Connection {self.session.settings.conn_id!r} has no tool {name!r}.{hint}")

    async def prepare(self, call: CallState) -> None:
        """Coerce and validate the arguments, and find every fault that needs no call of the tool."""
        await self.seam.prepare(call, self._prepare)

    async def _prepare(self, call: CallState) -> None:
        self.policy.check(call.spec.tool)
        spec, peer = call.spec, await self.session.peer()
        call.server, call.protocol = peer.server, peer.protocol_version
        try:
            listed = await self.find(spec.tool)
        except NotDefined:
            if spec.expectation:
                raise spec.expectation.gone() from None
            raise
        call.idempotent = spec.is_idempotent(listed.tool)
        if spec.expectation:
            spec.expectation.check(
                listed.tool,
                listed.preparer,
                spec.arguments,
                hints=spec.idempotent is None and spec.use is not Use.PAGES,
            )
        call.arguments = listed.preparer.prepare(spec.arguments)
        listed.preparer.refuse_lost(spec.wired, call.arguments)
        call.headers = argument_headers(listed.mirrored, call.arguments)
        for tool in tools_of(spec.job).values() if spec.job else ():
            await self.find(tool)
        call.listed = listed
        if not call.may_have_run:  # A call that is resumed with a person's reply is prepared anew.
            call.advance(Stage.PREPARED)

    async def complete(self, call: CallState) -> ToolResult:
        """Take a call to its result, from wherever it stands."""
        spec = call.spec
        if call.handle and call.handle.kind != "rounds":
            self._join(call.handle)
            log.info("Attached to the %s.", call.handle)
            await self._follow(call, call.handle)
        elif call.answer is None:
            if call.listed is None:
                await self.prepare(call)
            try:
                if self.auditor:
                    await self.auditor.before_sending(call)
                await self._start(call)
            finally:
                if self.auditor:
                    self.auditor.after_sending(call)
        assert call.answer
        if spec.job and not call.answer.ends_vendor_job:
            call.is_job_left = call.has_job  # Should the answer not name it as JobPolling says.
            handle = handle_in(call.answer.read(spec).value, spec.job)
            call.is_job_left = False
            await self._follow(call, handle)
        return call.answer.read(spec)

    async def cancel(self, handle: Handle) -> None:
        if handle.kind != "rounds":
            self._join(handle)
            await self.job(handle).cancel()

    def job(self, handle: Handle, *, validate_output: bool = True) -> Job:
        async def call_tool(tool: str, arguments: Message, idempotent: bool | None) -> tuple[Answer, Any]:
            call = CallState(
                CallSpec(
                    tool=tool, arguments=arguments, idempotent=idempotent, validate_output=validate_output
                )
            )
            with self.seam.observe(call):
                result = await self.complete(call)
            assert call.answer
            return call.answer, result.value

        if handle.kind == "vendor":
            from airflow_provider_mcp.client.jobs.vendor import VendorJob  # Most tasks never need it.

            return VendorJob(self.session, handle, call_tool)
        return (SessionTask if handle.kind == "session_task" else ExtensionTask)(self.session, handle)

    async def read(self, method: str, params: Message, call: CallState) -> Message:
        """Read a resource or a prompt."""
        peer = await self.session.peer()
        call.server, call.protocol, call.idempotent = peer.server, peer.protocol_version, True
        result = await request_to_the_end(self.session, Request(method, params, call=call))
        clean: Message = self.session.settings.secrets.scrub_data(result, call.masked)
        self.seam.hear(method, params, result=clean)
        return clean

    async def list_all(self, method: str, field: str) -> list[Any]:
        entries: list[Any] = []
        seen: set[str] = set()
        params: Message = {}
        for _ in range(MAX_PAGES):
            result = await self.session.request(Request(method, params))
            page = result.get(field) or []
            if not isinstance(page, list):
                raise MCPProtocolError(f"the answer to {method} has no list {field!r}.")
            cursor = result.get("nextCursor")
            is_repeated = str(cursor) in seen
            # A server that ignores the cursor sends the same page again.
            if not (is_repeated and entries[-len(page) :] == page):
                entries += page
            if len(entries) > MAX_ENTRIES:
                break
            if is_repeated:
                log.warning("The server repeats a cursor for %s; the list ends there.", method)
            if cursor is None or is_repeated:
                self.seam.hear(method, {}, result={field: entries})
                return entries
            seen.add(str(cursor))
            params = {"cursor": cursor}
        raise MCPProtocolError(
            f"the answer to {method} has over {MAX_PAGES:,} pages or {MAX_ENTRIES:,} entries."
        )

    async def _list_tools(self) -> dict[str, ListedTool]:
        entries = await self.list_all("tools/list", "tools")
        mirrors = await self.session.mirrors_headers()
        listed = {}
        for tool in read_tools(entries):
            try:
                listed[tool.name] = ListedTool(tool, mirrored_arguments(tool.input_schema) if mirrors else {})
            except MCPProtocolError as error:
                log.warning("Tool %r is left out: %s.", tool.name, error)
                self._refused[tool.name] = str(error)
        return listed

    async def _start(self, call: CallState) -> None:
        try:
            result, is_task_asked_for = await self._call_tool(call)
        except NeedsPerson as need:
            waiting = Handle(kind="rounds", idempotent=bool(call.idempotent), details=need.continuation)
            raise suspension_for(self.session, waiting, need) from None
        except RpcError as error:
            self.seam.hear(
                "tools/call", call, error={"code": error.code, "message": error.message, "data": error.data}
            )
            raise
        call.handle = None
        if handle := task_in(result, was_asked_for=is_task_asked_for):
            await self._follow(call, handle)
            return
        await self._take(call, result)
        if call.spec.may_defer and not call.spec.job:
            log.info("The tool answered at once, so there was nothing to defer: it ran in the worker.")

    async def _call_tool(self, call: CallState, *, may_list_again: bool = True) -> tuple[Message, bool]:
        assert call.listed
        as_task = task_params(await self.session.peer(), call.listed.tool)
        params = {"name": call.spec.tool, "arguments": call.arguments, "_meta": call.meta, **as_task}
        request = Request("tools/call", params, call.headers, call.questions, call)
        replies = None
        if call.handle:
            replies = call.handle.details | {"inputResponses": call.questions.take_responses()}
        try:
            return await request_to_the_end(self.session, request, replies), bool(as_task)
        except RpcError as error:
            # Servers also send this code from inside a tool, so it does not clear a write.
            if error.code == INVALID_PARAMS and not call.may_have_written:
                raise MCPArgumentError(str(error)) from None
            if error.code != HEADER_MISMATCH or call.may_have_run or not may_list_again:
                raise
        # The tool's definition has changed since it was listed.
        await self.list_tools()
        call.listed = await self.find(call.spec.tool)
        call.headers = argument_headers(call.listed.mirrored, call.arguments or {})
        return await self._call_tool(call, may_list_again=False)

    async def _follow(self, call: CallState, handle: Handle) -> None:
        async def take(ending: Message | Answer) -> None:
            if isinstance(ending, Answer):
                call.answer = replace(ending, ends_vendor_job=True)
                call.advance(Stage.ANSWERED)
            else:
                await self._take(call, ending)

        await follow(self.job(handle, validate_output=call.spec.validate_output), call, take)

    async def _take(self, call: CallState, result: Message) -> None:
        masked: set[str] = set()
        clean = self.session.settings.secrets.scrub_data(result, masked)
        call.answer = Answer(call.listed or await self._find(call.spec.tool), clean, masked=sorted(masked))
        if reports_error(clean):
            call.advance(Stage.FAILED)
        elif not call.spec.job:
            call.advance(Stage.ANSWERED)
        self.seam.hear("tools/call", call, result=result)

    def _join(self, handle: Handle) -> None:
        if handle.peer and not self.session.is_shared:
            self.session.join(Peer(**handle.peer))
