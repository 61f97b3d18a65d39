"""Answers to what a tool asks in the middle of a call (elicitation)."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from airflow_provider_mcp.client.wire import Message, as_object
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPProtocolError, MCPToolError
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.tool import Tool

log = logging.getLogger(__name__)

ELICIT = "elicitation/create"


class Unanswered(MCPToolError):
    """The tool asked something that the call has no valid answer to."""


class Questions:
    """One call's answers. Each question takes the fields that it asks for."""

    advice = "Give answers={...}."

    def __init__(self, answers: Mapping[str, Any] | None = None) -> None:
        self.answers = answers
        # A question that came as a request of its own fails the call once the server has had its "cancel".
        self.unanswered: Unanswered | None = None

    def reply(self, question: Message) -> Message:
        fields = fields_of(question)
        asks = f"the tool asks {str(question.get('message', ''))!r}"
        if question.get("mode") == "url":
            raise Unanswered(
                f"{asks} and wants a person to open {question.get('url')}, which a task cannot do."
            )
        if fields:
            asks += f" (fields: {', '.join(fields)})"
        if self.answers is None:
            raise Unanswered(f"{asks}, and has no answer. {self.advice}")
        given = {name: field["default"] for name, field in fields.items() if field.get("default") is not None}
        given |= {name: value for name, value in self.answers.items() if name in fields and value is not None}
        form = Tool("question", input_schema=as_object(question.get("requestedSchema")))
        try:
            content = ArgumentPreparer(form).prepare(given)
        except MCPArgumentError as error:
            raise Unanswered(f"{asks}, and the answers do not fit: {error}") from None
        log.info("Answered the tool's question, with the fields %s.", list(content))
        return {"action": "accept", "content": content}

    def replies(self, requests: Message) -> Message:
        """Answer the ``inputRequests`` of a 2026-07-28 result."""
        return {key: self.reply(question) for key, question in questions_in(requests).items()}


def questions_in(requests: Message) -> dict[str, Message]:
    for request in requests.values():
        if (method := as_object(request).get("method")) != ELICIT:
            raise MCPProtocolError(f"the server asks for {method!r}, which this client does not offer.")
    return {key: as_object(request.get("params")) for key, request in requests.items()}


def fields_of(question: Message) -> dict[str, Message]:
    properties = as_object(as_object(question.get("requestedSchema")).get("properties"))
    return {name: as_object(field) for name, field in properties.items()}
