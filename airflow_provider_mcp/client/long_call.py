"""A call from its request to its result, through the job that it may start."""

from __future__ import annotations

import asyncio
import logging
import time
from dataclasses import asdict

from airflow_provider_mcp.client.faults import JobLost, JobUnreachable, Overdue, SharedSessionLost
from airflow_provider_mcp.client.jobs.handle import Handle, Suspended
from airflow_provider_mcp.client.jobs.job import Job
from airflow_provider_mcp.client.jobs.polling import handle_of, tools_of
from airflow_provider_mcp.client.jobs.tasks import ExtensionTask, SessionTask, task_in
from airflow_provider_mcp.client.jobs.vendor import VendorJob
from airflow_provider_mcp.client.questions import NeedsPerson, Unanswered
from airflow_provider_mcp.client.session import Session
from airflow_provider_mcp.client.tool_call import Call, ToolCall, read_result
from airflow_provider_mcp.client.tool_index import ToolIndex
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.exceptions import MCPConnectionError, MCPOutcomeUnknownError
from airflow_provider_mcp.results.tool_result import ToolResult

log = logging.getLogger(__name__)


def job_of(session: Session, index: ToolIndex, handle: Handle, *, validate_output: bool = True) -> Job:
    async def call_tool(tool: str, arguments: Message, idempotent: bool | None) -> ToolResult:
        call = Call(tool=tool, arguments=arguments, idempotent=idempotent, validate_output=validate_output)
        return await LongCall(session, index, call).start(await ToolCall.prepare(session, index, call))

    if handle.kind == "vendor":
        return VendorJob(session, handle, call_tool)
    return (SessionTask if handle.kind == "session_task" else ExtensionTask)(session, handle)


class LongCall:
    def __init__(self, session: Session, index: ToolIndex, call: Call) -> None:
        self._session = session
        self._index = index
        self._call = call

    async def start(self, prepared: ToolCall) -> ToolResult:
        call = self._call
        for tool in tools_of(call.job).values() if call.job else ():
            await self._index.find(tool)  # A misspelt name must fail before the job is started.
        try:
            raw = await prepared.send()
        except NeedsPerson as need:
            waiting = Handle(kind="rounds", idempotent=bool(call.trace.idempotent), details=need.continuation)
            raise self._for_person(waiting, need) from None
        if handle := task_in(raw, was_asked_for=prepared.asks_for_task):
            return await self._follow(handle, is_new=True)
        result = prepared.read(raw)
        if call.may_defer and not call.job:
            log.info("The tool answered at once, so there was nothing to defer: it ran in the worker.")
        return await self._with_job(result)

    async def resume(self, handle: Handle) -> ToolResult:
        trace = self._call.trace
        trace.may_have_run, trace.idempotent, trace.job = True, handle.idempotent, str(handle)
        log.info("Attached to the %s.", handle)
        return await self._follow(handle)

    async def _with_job(self, result: ToolResult) -> ToolResult:
        if self._call.job is None:
            return result
        return await self._follow(handle_of(self._call.job, result.value), is_new=True)

    async def _begin(self, handle: Handle) -> None:
        session, peer = self._session, await self._session.peer()
        handle.idempotent, self._call.trace.job = bool(self._call.trace.idempotent), str(handle)
        if peer.session_id and (handle.kind == "session_task" or session.is_shared):
            handle.peer = asdict(peer)
        log.info("The server started the %s.", handle)
        if obstacle := self._obstacle(handle):
            if self._call.may_defer:
                log.info("The call cannot be deferred, so it runs in the worker: %s.", obstacle)
            self._call.may_defer = False
        elif self._call.keep:
            await asyncio.shield(self._call.keep(handle))

    def _obstacle(self, handle: Handle) -> str | None:
        """Say why no other process can go on with the call."""
        transport = self._session.transport
        if transport == "stdio" or (transport == "sse" and handle.kind != "vendor"):
            return f"the {transport} session ends with the worker"
        return None if handle.is_small else "its state is too large to store"

    async def _follow(self, handle: Handle, *, is_new: bool = False) -> ToolResult:
        call = self._call
        job = job_of(self._session, self._index, handle, validate_output=call.validate_output)
        try:
            if is_new:
                await self._begin(handle)
            outcome = await self._wait(job)
            if isinstance(outcome, ToolResult):
                return outcome
            listed = await self._index.find(call.tool)
        except (asyncio.CancelledError, Unanswered, Overdue):
            await job.cancel()
            raise
        except (Suspended, JobUnreachable):
            self._session.stays_open |= handle.peer is not None
            raise
        except (JobLost, SharedSessionLost):
            raise
        except (MCPConnectionError, MCPOutcomeUnknownError) as error:
            self._session.stays_open |= handle.peer is not None
            raise JobUnreachable(f"the {handle} cannot be reached: {error}") from None
        return await self._with_job(read_result(self._session, listed, call, outcome))

    async def _wait(self, job: Job) -> Message | ToolResult:
        call = self._call
        while True:
            status = await job.poll(call.deadline, once=call.may_defer)
            if status.state == "ended":
                return await job.outcome(status)
            if call.deadline is not None and time.time() >= call.deadline:
                raise Overdue(
                    f"the task ran past its execution_timeout while it waited for the {job.handle}."
                )
            if status.state == "working":
                raise Suspended(job.handle)
            try:
                await job.answer(status, call.questions)
            except NeedsPerson as need:
                raise self._for_person(job.handle, need) from None

    def _for_person(self, handle: Handle, need: NeedsPerson) -> Exception:
        handle.asked = self._session.settings.secrets.scrub_data(need.questions)
        if obstacle := self._obstacle(handle):
            return Unanswered(f"{need}, and cannot wait for a person: {obstacle}. Give answers={{...}}.")
        return Suspended(handle)
