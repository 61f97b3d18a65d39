"""One call of a tool. Every caller takes this path: coerce, validate, call, check."""

from __future__ import annotations

import logging
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any

from airflow_provider_mcp.client.faults import HEADER_MISMATCH, INVALID_PARAMS, RpcError
from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.client.jobs.polling import JobPolling
from airflow_provider_mcp.client.jobs.tasks import task_params
from airflow_provider_mcp.client.mirrored_headers import argument_headers
from airflow_provider_mcp.client.questions import Questions
from airflow_provider_mcp.client.rounds import request_to_the_end
from airflow_provider_mcp.client.session import Request, Session
from airflow_provider_mcp.client.tool_index import ListedTool, ToolIndex, UnknownTool
from airflow_provider_mcp.client.trace import Trace
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.results.tool_result import ToolResult
from airflow_provider_mcp.schema.drift import Expectation, drift_error

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Call:
    """What the caller wants, and the trace of what became of it."""

    tool: str
    arguments: Mapping[str, Any] | None = None
    idempotent: bool | None = None
    validate_output: bool = True
    questions: Questions = field(default_factory=Questions)
    expectation: Expectation | None = None
    meta: Message = field(default_factory=dict)
    trace: Trace = field(default_factory=Trace)
    job: JobPolling | None = None
    # For a call that outlives its process: where it stood, who notes that, and when it must end.
    handle: Handle | None = None
    keep: Callable[[Handle], Coroutine[Any, Any, None]] | None = None
    may_defer: bool = False
    deadline: float | None = None


class ToolCall:
    """A call whose arguments are valid."""

    def __init__(self, session: Session, index: ToolIndex, listed: ListedTool, call: Call) -> None:
        self._session = session
        self._index = index
        self._listed = listed
        self.call = call
        self.asks_for_task = False
        call.trace.idempotent = listed.tool.idempotent if call.idempotent is None else call.idempotent
        if call.expectation:
            call.expectation.check(
                listed.tool, listed.preparer, call.arguments, hints=call.idempotent is None
            )
        self.arguments = call.trace.arguments = listed.preparer.prepare(call.arguments)
        self._headers = argument_headers(listed.mirrored, self.arguments)

    @classmethod
    async def prepare(cls, session: Session, index: ToolIndex, call: Call) -> ToolCall:
        peer = await session.peer()
        call.trace.server, call.trace.protocol = peer.server, peer.protocol_version
        try:
            listed = await index.find(call.tool)
        except UnknownTool:
            if call.expectation:
                raise drift_error(["the tool is gone"]) from None
            raise
        return cls(session, index, listed, call)

    async def send(self) -> Message:
        try:
            return await self._send()
        except RpcError as error:
            if error.code == INVALID_PARAMS:
                raise MCPArgumentError(str(error)) from None
            if error.code != HEADER_MISMATCH or self.call.trace.may_have_run:
                raise
        # The tool's definition has changed since it was listed.
        await self._index.refresh()
        self._listed = await self._index.find(self.call.tool)
        self._headers = argument_headers(self._listed.mirrored, self.arguments)
        return await self._send()

    def read(self, raw: Message) -> ToolResult:
        return read_result(self._session, self._listed, self.call, raw)

    async def _send(self) -> Message:
        call = self.call
        as_task = task_params(await self._session.peer(), self._listed.tool)
        self.asks_for_task = bool(as_task)
        request = Request(
            "tools/call",
            {"name": call.tool, "arguments": self.arguments, "_meta": call.meta, **as_task},
            repeatable=bool(call.trace.idempotent),
            headers=self._headers,
            questions=call.questions,
            trace=call.trace,
        )
        replies = None
        if call.handle:
            replies = call.handle.details | {"inputResponses": call.questions.take_responses()}
        return await request_to_the_end(self._session, request, replies)


def read_result(session: Session, listed: ListedTool, call: Call, raw: Message) -> ToolResult:
    clean = session.settings.secrets.scrub_data(raw)
    if clean is not raw:
        log.warning("The result repeats a secret of the connection, which is replaced by ***.")
    return listed.reader.read(clean, validate_output=call.validate_output)
