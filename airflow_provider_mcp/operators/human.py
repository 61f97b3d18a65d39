"""A tool's questions as a form on Airflow's page of required actions."""

from __future__ import annotations

import time
from datetime import UTC, datetime, timedelta
from typing import Any, NoReturn

from airflow_provider_mcp.airflow_private import post_form
from airflow_provider_mcp.client.questions import Questions, Unanswered, fields_of
from airflow_provider_mcp.client.wire import Message, as_object
from airflow_provider_mcp.operators.form import param_of
from airflow_provider_mcp.operators.markup import escape_markdown, plain_text
from airflow_provider_mcp.schema.outline import outline
from airflow_provider_mcp.version_compat import AIRFLOW_V_3_3_PLUS

# The protocol's three actions.
OPTIONS = ["Accept", "Decline", "Cancel"]


def ask(ti: Any, conn_id: str, tool: str, asked: dict[str, Message]) -> None:
    params = {}
    for key, question in asked.items():
        schema = as_object(question.get("requestedSchema"))
        for field in outline(schema):
            param = param_of(field, schema)
            value = param.value if param.has_value else None
            params[_name(asked, key, field.name)] = param.serialize() | {"value": value}
    body = "\n\n".join(escape_markdown(str(question.get("message", ""))) for question in asked.values())
    shown = post_form(
        ti_id=ti.id,
        options=OPTIONS,
        subject=plain_text(f"Tool {tool} on connection {conn_id} asks"),
        body=body,
        assigned_users=[],
        params=params,
    )
    # Airflow keeps a task's first form. A person must not approve one question while reading another.
    if (shown.body or "", set(shown.params or ())) != (body, set(params)):
        messages = "; ".join(repr(question.get("message")) for question in asked.values())
        raise Unanswered(
            f"the tool asks {messages}, but Airflow keeps one form for a task, and this one has had another "
            "question. Give answers={...}, or start a new run."
        )


def wait_for_reply(task: Any, ti: Any, method_name: str, payload: str, deadline: float | None) -> NoReturn:
    resumption: dict[str, Any] = {"method_name": method_name, "kwargs": {"payload": payload}}
    if AIRFLOW_V_3_3_PLUS:
        from airflow.sdk.exceptions import TaskAwaitingInput

        left = None if deadline is None else timedelta(seconds=max(1, deadline - time.time()))
        raise TaskAwaitingInput(**resumption, timeout=left)
    from airflow.providers.standard.triggers.hitl import HITLTrigger

    end = None if deadline is None else datetime.fromtimestamp(deadline, UTC)
    trigger = HITLTrigger(ti_id=ti.id, options=OPTIONS, params={}, timeout_datetime=end)
    task.defer(trigger=trigger, **resumption)
    raise AssertionError


def responses_in(event: dict[str, Any], asked: dict[str, Message]) -> Message:
    if (action := event["chosen_options"][0].lower()) != "accept":
        return {key: {"action": action} for key in asked}
    typed = event.get("params_input") or {}
    return {
        key: Questions({name: typed.get(_name(asked, key, name)) for name in fields_of(question)}).reply(
            question
        )
        for key, question in asked.items()
    }


def _name(asked: dict[str, Message], key: str, field: str) -> str:
    is_ambiguous = sum(field in fields_of(question) for question in asked.values()) > 1
    return plain_text(f"{key}: {field}" if is_ambiguous else field)
