"""MCP Tasks, in both forms."""

from __future__ import annotations

import asyncio
from typing import Any

from airflow_provider_mcp.client.channel import Peer
from airflow_provider_mcp.client.faults import INTERNAL_ERROR, INVALID_PARAMS, JobFailed, Rejected, RpcError
from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.client.jobs.job import Job, Status
from airflow_provider_mcp.client.questions import Questions
from airflow_provider_mcp.client.session import Request
from airflow_provider_mcp.client.wire import RELATED_TASK, Message, as_object
from airflow_provider_mcp.exceptions import MCPConnectionError, MCPProtocolError
from airflow_provider_mcp.schema.tool import Tool

_ENDED = ("completed", "failed", "cancelled")
_KEEP_MILLISECONDS = 24 * 3600 * 1000


def task_params(peer: Peer, tool: Tool) -> Message:
    """In 2025-11-25 it is the client that asks for a task."""
    offered = as_object(as_object(as_object(peer.capabilities.get("tasks")).get("requests")).get("tools"))
    is_wanted = "call" in offered and tool.execution.get("taskSupport") in ("optional", "required")
    return {"task": {"ttl": _KEEP_MILLISECONDS}} if is_wanted and not peer.is_stateless else {}


def task_in(result: Message, *, was_asked_for: bool) -> Handle | None:
    is_extension = result.get("resultType") == "task"
    if not is_extension and not (was_asked_for and "task" in result):
        return None
    task_id = (result if is_extension else as_object(result["task"])).get("taskId")
    if not isinstance(task_id, str):
        raise MCPProtocolError("the server started a task, and gave no id for it.")
    return Handle(kind="task" if is_extension else "session_task", id=task_id)


class ExtensionTask(Job):
    async def status(self) -> Status:
        try:
            report = await self._ask("tasks/get")
        except (RpcError, Rejected) as error:
            # Some SDKs report an unknown task as an internal error.
            if getattr(error, "code", None) == INTERNAL_ERROR and "not found" not in str(error).lower():
                raise MCPConnectionError(str(error)) from None
            raise self.lost(error) from None
        self.set_interval(report.get("pollIntervalMs", report.get("pollInterval")))
        state, message = report.get("status"), report.get("statusMessage")
        said = f"{state}, {message}" if message else str(state)
        if state == "input_required" and self._is_asking(report):
            return Status("asking", said, report)
        return Status("ended" if state in _ENDED else "working", said, report)

    async def answer(self, status: Status, questions: Questions) -> None:
        responses = questions.replies(self._open_requests(status.report))
        await self._ask("tasks/update", inputResponses=responses)
        self.handle.answered += responses

    async def outcome(self, status: Status) -> Message:
        if status.report["status"] == "completed":
            return as_object(status.report.get("result"))
        raise self._failure(status, as_object(status.report.get("error")).get("message"))

    async def _cancel(self) -> None:
        await self._ask("tasks/cancel")

    async def _ask(self, method: str, questions: Questions | None = None, **params: Any) -> Message:
        return await self.session.request(
            Request(method, {"taskId": self.handle.id, **params}, questions=questions)
        )

    def _is_asking(self, report: Message) -> bool:
        return bool(self._open_requests(report))

    def _open_requests(self, report: Message) -> Message:
        # A server may go on listing a question for a while after its answer.
        asked = as_object(report.get("inputRequests"))
        return {key: request for key, request in asked.items() if key not in self.handle.answered}

    def _failure(self, status: Status, cause: object) -> JobFailed:
        end = "was cancelled at the server" if status.report["status"] == "cancelled" else "failed"
        cause = cause or status.report.get("statusMessage")
        return JobFailed(f"the {self.handle} {end}" + (f": {cause}" if cause else "."))


class SessionTask(ExtensionTask):
    _result: Message | None = None

    async def answer(self, status: Status, questions: Questions) -> None:
        if questions.responses:
            meta = {"_meta": {RELATED_TASK: {"taskId": self.handle.id}}}
            for request_id, response in questions.take_responses().items():
                await self.session.respond(request_id, response | meta)
            await asyncio.sleep(self.handle.interval)
            return
        # The questions arrive while tasks/result is open, which would stay so until the task ends.
        result = asyncio.create_task(self._ask("tasks/result", questions))
        try:
            while True:
                await asyncio.wait([result], timeout=self.handle.interval)
                questions.raise_if_open()
                if result.done() or (await self.status()).state != "asking":
                    break
        finally:
            result.cancel()
            (ending,) = await asyncio.gather(result, return_exceptions=True)
        self._result = ending if isinstance(ending, dict) else None

    async def status(self) -> Status:
        return await super().status() if self._result is None else Status("ended")

    async def outcome(self, status: Status) -> Message:
        if self._result is not None:
            return self._result
        if status.report["status"] == "cancelled":
            raise self._failure(status, None)
        try:
            return await self._ask("tasks/result")
        except RpcError as error:
            if error.code == INVALID_PARAMS and status.report["status"] == "completed":
                raise self.lost(error) from None
            raise self._failure(status, status.report.get("statusMessage") or error) from None

    def _is_asking(self, report: Message) -> bool:
        return True
