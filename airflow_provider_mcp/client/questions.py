"""Answers to what a tool asks in the middle of a call (elicitation)."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from airflow_provider_mcp.client.wire import Message, as_object
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError, MCPProtocolError, MCPToolError
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.tool import Tool
from airflow_provider_mcp.secrets.names import names_a_secret

log = logging.getLogger(__name__)

_SECRET = r"(?i)\b(pass(word|phrase|code)|secret|(api|private) key|(access|api) token)\b"

ELICIT = "elicitation/create"


class Declined(Exception):
    """A person has rejected the plan of a task."""


class Unanswered(MCPToolError):
    """The tool asked something that the call has no valid answer to."""


class NeedsPerson(Unanswered):
    """Questions, by their keys, that can wait for a person."""

    def __init__(self, questions: dict[str, Message]) -> None:
        super().__init__("; ".join(map(_asks, questions.values())))
        self.questions = questions
        self.continuation: Message = {}


class Asked(NamedTuple):
    """A question and what became of it, for the call's record."""

    message: str
    # One of the protocol's three, or "unfit". None waits for a person.
    action: str | None = None
    answer: Any = None
    by: str | None = None
    problem: str | None = None


class Questions:
    """One call's answers. Each question takes the fields that it asks for."""

    def __init__(self, answers: Mapping[str, Any] | None = None, *, asks_person: bool = False) -> None:
        if not isinstance(answers, Mapping | None):
            raise MCPConfigError(f"answers must be an object, or for an operator 'human', got {answers!r}.")
        self.answers = answers
        self.asks_person = asks_person
        # What a person has replied, by the keys of the questions.
        self.responses: Message = {}
        # A question that came as a request of its own fails the call once the server has had its "cancel".
        self.unanswered: Unanswered | None = None
        self.history: list[Asked] = []

    def reply(self, question: Message) -> Message:
        fields = fields_of(question)
        asks = _asks(question)
        if question.get("mode") == "url":
            raise Unanswered(
                f"{asks} and wants a person to open {question.get('url')}, which a task cannot do."
            )
        if self.answers is None:
            lack = "cannot wait for a person in an open request" if self.asks_person else "has no answer"
            raise Unanswered(f"{asks}, and {lack}. Give answers={{...}}.")
        given = {name: value for name, value in self.answers.items() if name in fields and value is not None}
        try:
            content = content_of(question, defaults_of(question) | given)
        except MCPArgumentError as error:
            raise Unanswered(f"{asks}, and the answers do not fit: {error}") from error
        log.info("Answered the tool's question, with the fields %s.", list(content))
        shown = content | dict.fromkeys(content.keys() & secret_fields(question), "***")
        self.history.append(Asked(str(question.get("message", "")), "accept", shown))
        return {"action": "accept", "content": content}

    def replies(self, requests: Message) -> Message:
        """Answer the ``inputRequests`` of a 2026-07-28 result."""
        asked = questions_in(requests)
        if self.responses.keys() & asked.keys():
            return self.take_responses()
        if self.asks_person and all(question.get("mode") != "url" for question in asked.values()):
            raise NeedsPerson(asked)
        return {key: self.reply(question) for key, question in asked.items()}

    def take_responses(self) -> Message:
        responses, self.responses = self.responses, {}
        return responses

    def raise_if_open(self) -> None:
        if self.unanswered:
            raise self.unanswered


def defaults_of(question: Message) -> Message:
    fields = fields_of(question)
    return {name: field["default"] for name, field in fields.items() if field.get("default") is not None}


def content_of(question: Message, given: Message) -> Message:
    """The answer, coerced. One that does not fit is an ``MCPArgumentError``."""
    form = Tool("question", input_schema=as_object(question.get("requestedSchema")))
    return ArgumentPreparer(form).prepare(given)


def _asks(question: Message) -> str:
    fields = ", ".join(fields_of(question))
    return f"the tool asks {str(question.get('message', ''))!r}" + (f" (fields: {fields})" if fields else "")


def questions_in(requests: Message) -> dict[str, Message]:
    for request in requests.values():
        if (method := as_object(request).get("method")) != ELICIT:
            raise MCPProtocolError(f"the server asks for {method!r}, which this client does not offer.")
    return {key: as_object(request.get("params")) for key, request in requests.items()}


def secret_fields(question: Message) -> list[str]:
    """Those that are marked or named so, and the one field of text of a question that speaks of a secret."""
    fields = fields_of(question)
    texts = [name for name, field in fields.items() if _is_free_text(field)]

    def is_secret(name: str, field: Message) -> bool:
        words = f"{field.get('description', '')} {question.get('message', '') if texts == [name] else ''}"
        is_called_so = names_a_secret(name) or names_a_secret(str(field.get("title", "")))
        is_marked = field.get("format") == "password" or field.get("writeOnly")
        return bool(is_marked or (name in texts and (is_called_so or re.search(_SECRET, words))))

    return [name for name, field in fields.items() if is_secret(name, field)]


def _is_free_text(field: Message) -> bool:
    return field.get("type", "string") == "string" and not {"enum", "oneOf"} & field.keys()


def fields_of(question: Message) -> dict[str, Message]:
    properties = as_object(as_object(question.get("requestedSchema")).get("properties"))
    return {name: as_object(field) for name, field in properties.items()}
