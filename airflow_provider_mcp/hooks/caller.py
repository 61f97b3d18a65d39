"""One session as the hook and the operators use it."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from airflow_provider_mcp.client.channel import Peer
from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.client.listing import list_all
from airflow_provider_mcp.client.long_call import LongCall, job_of
from airflow_provider_mcp.client.rounds import request_to_the_end
from airflow_provider_mcp.client.session import Request, Session
from airflow_provider_mcp.client.tool_call import Call, ToolCall
from airflow_provider_mcp.client.tool_index import ToolIndex
from airflow_provider_mcp.client.trace import Trace
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.results.tool_result import ToolResult, read_resource_result
from airflow_provider_mcp.runtime.masking import Preview, masked_text
from airflow_provider_mcp.runtime.task_try import TaskTry
from airflow_provider_mcp.runtime.telemetry import Telemetry
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.tool import Tool

log = logging.getLogger(__name__)

_LOGGED_CHARACTERS = 2000
# A prompt's arguments are all strings.
_PROMPT = Tool("prompt", input_schema={"type": "object", "patternProperties": {"": {"type": "string"}}})


class Caller:
    """Adds to the client what a task needs: its log, its note of writes, and errors for Airflow."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.index = ToolIndex(session)
        self.conn_id = session.settings.conn_id
        self.secrets = session.settings.secrets
        self.telemetry = Telemetry(self.conn_id)
        self._task = TaskTry.current()
        if shared := self._task and self._task.shared_session(self.conn_id):
            session.join(Peer(**shared), shared=True)

    def about(self, name: str | None = None, noun: str = "Tool", trace: Trace | None = None) -> ErrorScope:
        return ErrorScope(self.conn_id, name, noun, self.secrets, trace or Trace())

    async def tools(self) -> list[Tool]:
        with self.about().failures():
            return [listed.tool for listed in (await self.index.refresh()).values()]

    async def entries(self, method: str, field: str) -> list[Message]:
        with self.about().failures():
            return await list_all(self.session, method, field)

    async def call(self, call: Call) -> ToolResult:
        with self.telemetry.measuring(call), self.about(call.tool, trace=call.trace).failures():
            if call.handle and call.handle.kind != "rounds":
                self._join(call.handle)
                return await LongCall(self.session, self.index, call).resume(call.handle)
            prepared = await ToolCall.prepare(self.session, self.index, call)
            if log.isEnabledFor(logging.INFO):
                shown = Preview(prepared.arguments, self.secrets, characters=_LOGGED_CHARACTERS)
                log.info("Calling tool %r on connection %r with %s", call.tool, self.conn_id, shown)
            started = time.monotonic()
            async with self._guard(call):
                result = await LongCall(self.session, self.index, call).start(prepared)
            log.info("Tool %r answered in %.2f s.", call.tool, time.monotonic() - started)
            return result

    async def cancel(self, handle: Handle) -> None:
        if handle.kind != "rounds":
            self._join(handle)
            await job_of(self.session, self.index, handle).cancel()

    def _join(self, handle: Handle) -> None:
        if handle.peer and not self.session.is_shared:
            self.session.join(Peer(**handle.peer))

    async def resource(self, uri: str, trace: Trace | None = None) -> ToolResult:
        scope = self.about(uri, "Resource", trace)
        with scope.failures():
            log.info("Reading resource %r on connection %r.", masked_text(uri, self.secrets), self.conn_id)
            return read_resource_result(await self._read("resources/read", {"uri": uri}, scope.trace))

    async def prompt(self, name: str, arguments: Mapping[str, Any] | None) -> Message:
        scope = self.about(name, "Prompt")
        with scope.failures():
            params = {"name": name, "arguments": ArgumentPreparer(_PROMPT).prepare(arguments)}
            result = await self._read("prompts/get", params, scope.trace)
            return {"description": result.get("description"), "messages": result.get("messages") or []}

    async def _read(self, method: str, params: Message, trace: Trace) -> Message:
        peer = await self.session.peer()
        trace.server, trace.protocol, trace.idempotent = peer.server, peer.protocol_version, True
        result = await request_to_the_end(self.session, Request(method, params, trace=trace))
        clean: Message = self.secrets.scrub_data(result)
        return clean

    def _guard(self, call: Call) -> AbstractAsyncContextManager[None]:
        if self._task is None or call.trace.idempotent:
            return nullcontext()
        return self._task.writing(self.conn_id, call.tool, call.trace)
