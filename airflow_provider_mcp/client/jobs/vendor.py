"""A job behind a vendor's own status, result and cancel tools."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from airflow_provider_mcp.client.call import Answer
from airflow_provider_mcp.client.faults import JobFailed
from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.client.jobs.job import Job, Status
from airflow_provider_mcp.client.jobs.polling import state_name
from airflow_provider_mcp.client.session import Session
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.exceptions import (
    MCPConfigError,
    MCPError,
    MCPOutputError,
    MCPProtocolError,
    MCPToolError,
)
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression

# Takes a tool's name, its arguments, and whether it may be repeated (None follows its hints).
# Gives the tool's answer and its value.
CallTool = Callable[[str, Message, bool | None], Awaitable[tuple[Answer, Any]]]

# A status tool reports a lost job and a passing fault alike, and may not know a new job at once.
MAX_REFUSALS = 4


class VendorJob(Job):
    def __init__(self, session: Session, handle: Handle, call_tool: CallTool) -> None:
        super().__init__(session, handle)
        self._call_tool = call_tool
        self._state = Expression(handle.details["state"], option="state")
        self._refusals = 0

    async def status(self) -> Status:
        details = self.handle.details
        try:
            answer, value = await self._call("status", True)
            if (state := self._state.search(value)) is None:
                raise MCPOutputError(f"{self._state} finds nothing in the job's status: {show(value)}")
        except (MCPToolError, MCPProtocolError, MCPOutputError) as error:
            self._refusals += 1
            if self._refusals < MAX_REFUSALS:
                return Status("working", str(error), is_doubtful=True)
            raise (error if isinstance(error, MCPOutputError) else self.lost(error)) from None
        self._refusals = 0
        has_ended = state_name(state) in (*details["finished"], *details["failed"])
        return Status("ended" if has_ended else "working", str(state), {"answer": answer, "value": value})

    async def outcome(self, status: Status) -> Answer:
        last: Answer = status.report["answer"]
        if state_name(status.message) in self.handle.details["failed"]:
            said = show(status.report["value"], 2000)
            raise JobFailed(f"the {self.handle} ended as {status.message!r}: {said}")
        return (await self._call("result", True))[0] if "result" in self.handle.details else last

    async def _cancel(self) -> None:
        if "cancel" not in self.handle.details:
            raise MCPConfigError("JobPolling has no cancel_tool.")
        await self._call("cancel", None)

    async def _call(self, role: str, idempotent: bool | None) -> tuple[Answer, Any]:
        step = self.handle.details[role]
        try:
            return await self._call_tool(step["tool"], step["arguments"], idempotent)
        except MCPError as error:
            error.args = (f"its {role}_tool {step['tool']!r}: {error}",)
            raise
