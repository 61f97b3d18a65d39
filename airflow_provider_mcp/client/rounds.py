"""Requests that a 2026-07-28 server answers with questions before it gives a result."""

from __future__ import annotations

import asyncio

from msgspec.structs import replace

from airflow_provider_mcp.client.questions import NeedsPerson, Questions
from airflow_provider_mcp.client.session import Request, Session
from airflow_provider_mcp.client.wire import Message, as_object
from airflow_provider_mcp.exceptions import MCPError, MCPProtocolError

MAX_ROUNDS = 25
_BUSY_SECONDS = 0.05


async def request_to_the_end(
    session: Session, request: Request, continuation: Message | None = None
) -> Message:
    questions = request.questions or Questions()
    params = request.params
    request = replace(request, params=params | (continuation or {}))
    for number in range(MAX_ROUNDS):
        try:
            result = await session.request(request)
        except MCPError as error:
            raise (questions.unanswered or error) from error.__cause__
        questions.raise_if_open()
        kind = result.get("resultType") or "complete"
        if kind == "complete" or (kind == "task" and request.method == "tools/call"):
            return result
        if kind != "input_required":
            raise MCPProtocolError(f"the server's result is of the unknown type {kind!r}.")
        continuation = {} if result.get("requestState") is None else {"requestState": result["requestState"]}
        if asked := as_object(result.get("inputRequests")):
            try:
                continuation["inputResponses"] = questions.replies(asked)
            except NeedsPerson as need:
                need.continuation = continuation
                raise
        else:
            await asyncio.sleep(_BUSY_SECONDS * number)
        request = replace(request, params=params | continuation)
    raise MCPProtocolError(f"the server still asks for input after {MAX_ROUNDS} rounds.")
