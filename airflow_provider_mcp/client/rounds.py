"""Requests that a 2026-07-28 server answers with questions before it gives a result."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from airflow_provider_mcp.client.questions import Questions
from airflow_provider_mcp.client.session import Request, Session
from airflow_provider_mcp.client.wire import Message, as_object
from airflow_provider_mcp.exceptions import MCPError, MCPProtocolError

MAX_ROUNDS = 25
_BUSY_SECONDS = 0.05


async def request_to_the_end(session: Session, request: Request) -> Message:
    questions = request.questions or Questions()
    params = request.params
    for number in range(MAX_ROUNDS):
        try:
            result = await session.request(request)
        except MCPError as error:
            raise (questions.unanswered or error) from error.__cause__
        if questions.unanswered:
            raise questions.unanswered
        kind = result.get("resultType") or "complete"
        if kind == "complete":
            return result
        if kind != "input_required":
            raise MCPProtocolError(f"the server's result is of the unknown type {kind!r}.")
        continuation: Message = {}
        if asked := as_object(result.get("inputRequests")):
            continuation["inputResponses"] = questions.replies(asked)
        else:
            await asyncio.sleep(_BUSY_SECONDS * number)
        if result.get("requestState") is not None:
            continuation["requestState"] = result["requestState"]
        request = replace(request, params=params | continuation)
    raise MCPProtocolError(f"the server still asks for input after {MAX_ROUNDS} rounds.")
