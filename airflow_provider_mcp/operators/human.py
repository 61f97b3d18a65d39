"""A tool's questions as a form on Airflow's page of required actions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from airflow_provider_mcp.client.questions import Asked, Questions, Unanswered, fields_of, secret_fields
from airflow_provider_mcp.client.wire import Message, as_object
from airflow_provider_mcp.compat.forms import post_form, wait_for_form
from airflow_provider_mcp.operators.form import is_bare_switch, param_of, without_blank_end
from airflow_provider_mcp.results.excerpts import escape_markdown, plain_text
from airflow_provider_mcp.schema.outline import Field, outline

# The protocol's three actions.
OPTIONS = ["Accept", "Decline", "Cancel"]


def ask(ti: Any, conn_id: str, tool: str, asked: dict[str, Message], mask: Callable[[str], str]) -> None:
    """Viewers see the form, so ``mask`` hides what the task's tab hides."""
    params = {}
    for key, question in asked.items():
        schema = as_object(question.get("requestedSchema"))
        if secrets := secret_fields(question):
            raise Unanswered(
                f"the tool asks for {secrets[0]!r}, which seems to be a secret, and Airflow would show a "
                "person's answer to everyone who can see the task. Give answers={...}, from a Variable."
            )
        for field in outline(schema):
            params[_name(asked, key, field.name)] = _param(field, schema, mask)
    body = "\n\n".join(escape_markdown(mask(str(question.get("message", "")))) for question in asked.values())
    # Before 3.4 Airflow cannot change a task's form, so this has to be said beforehand.
    body += "\n\n*If an answer does not fit, this form opens again, empty. The tab MCP call then says why.*"
    shown = post_form(
        ti_id=ti.id,
        options=OPTIONS,
        subject=plain_text(f"Tool {tool} on connection {conn_id} asks"),
        body=body,
        assigned_users=[],
        params=params,
    )
    # Before 3.4 the first form stays. A person must not approve one question while reading another.
    if (shown.body or "", set(shown.params or ())) != (body, set(params)):
        messages = "; ".join(repr(question.get("message")) for question in asked.values())
        raise Unanswered(
            f"the tool asks {messages}, but before 3.4 Airflow keeps one form for a task, and this one has "
            "had another question. Give answers={...}, or start a new run."
        )


def _param(field: Field, schema: Message, mask: Callable[[str], str]) -> dict[str, Any]:
    """No field is required in the form, since that would block Decline and Cancel too."""
    pattern, is_needed = field.schema.get("pattern"), field.required and field.types != ["boolean"]
    hints = [field.description, "Needed to accept." * is_needed, f"Pattern: {pattern}" * bool(pattern)]
    shown = field.schema | {"description": " ".join(hints).strip()}
    shown |= {
        name: mask(shown[name]) for name in ("description", "title") if isinstance(shown.get(name), str)
    }
    if isinstance(default := shown.get("default"), str) and mask(default) != default:
        del shown["default"]  # Masked, it would be sent back as stars.
    optional = field._replace(required=False, schema=shown)
    param = param_of(optional, schema)
    return param.serialize() | {"value": False if is_bare_switch(field) else param.value}


def wait_for_reply(task: Any, ti: Any, method_name: str, payload: str, deadline: float | None) -> NoReturn:
    wait_for_form(task, ti, OPTIONS, deadline, method_name=method_name, kwargs={"payload": payload})


def responses_in(event: dict[str, Any], asked: dict[str, Message], history: list[Asked]) -> Message | None:
    """None means that the answer does not fit. ``history`` gets what the person said."""
    action, by = event["chosen_options"][0].lower(), (event.get("responded_by_user") or {}).get("name")
    typed, responses, said = event.get("params_input") or {}, {}, []
    for key, question in asked.items():
        message = str(question.get("message", ""))
        given = {name: without_blank_end(typed.get(_name(asked, key, name))) for name in fields_of(question)}
        try:
            responses[key] = Questions(given).reply(question) if action == "accept" else {"action": action}
        except Unanswered as error:
            history.append(Asked(message, "unfit", given, by, str(error.__cause__ or error)))
            return None
        said.append(Asked(message, action, responses[key].get("content"), by))
    history += said
    return responses


def _name(asked: dict[str, Message], key: str, field: str) -> str:
    is_ambiguous = sum(field in fields_of(question) for question in asked.values()) > 1
    return plain_text(f"{key}: {field}" if is_ambiguous else field)
