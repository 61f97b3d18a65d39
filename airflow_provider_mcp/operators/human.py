"""A tool's questions as a form on Airflow's page of required actions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from airflow_provider_mcp.client.questions import (
    Asked,
    NeedsPerson,
    Unanswered,
    content_of,
    defaults_of,
    fields_of,
    secret_fields,
)
from airflow_provider_mcp.client.wire import Message, as_object
from airflow_provider_mcp.compat.forms import post_form, wait_for_form
from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.operators.form import is_bare_switch, param_of, with_titles, without_blank_end
from airflow_provider_mcp.results.excerpts import escape_markdown, plain_text
from airflow_provider_mcp.schema.checker import SchemaChecker
from airflow_provider_mcp.schema.outline import Field, outline

# The protocol's three actions.
OPTIONS = ["Accept", "Decline", "Cancel"]
# A form that an earlier release has posted ends with this.
_OLD_ENDING = "\n\n*If an answer does not fit, this form opens again, empty. The tab MCP call then says why.*"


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
    shown = post_form(
        ti_id=ti.id,
        options=OPTIONS,
        subject=plain_text(f"Tool {tool} on connection {conn_id} asks"),
        body=body,
        assigned_users=[],
        params=params,
    )
    # Before 3.4 the first form stays. A person must not approve one question while reading another.
    if ((shown.body or "").removesuffix(_OLD_ENDING), set(shown.params or ())) != (body, set(params)):
        raise Unanswered(
            f"{NeedsPerson(asked)}, but nobody was asked: the task's form holds an earlier question, which "
            "Airflow cannot replace before 3.4. Answer it in a new run, or give answers={...} before you "
            "clear this task."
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


def unanswered(asked: dict[str, Message]) -> list[Asked]:
    return [Asked(str(question.get("message", ""))) for question in asked.values()]


def wait_for_reply(task: Any, ti: Any, method_name: str, payload: str, deadline: float | None) -> NoReturn:
    wait_for_form(task, ti, OPTIONS, deadline, method_name=method_name, kwargs={"payload": payload})


def responses_in(event: dict[str, Any], asked: dict[str, Message], history: list[Asked]) -> Message | None:
    """None means that the answer does not fit. ``history`` gets what the person said."""
    action, by = event["chosen_options"][0].lower(), (event.get("responded_by_user") or {}).get("name")
    typed, said = event.get("params_input") or {}, []
    responses: Message = {}
    for key, question in asked.items():
        message = str(question.get("message", ""))
        responses[key] = {"action": action}
        if action == "accept":
            names = {
                name: shown for name in fields_of(question) if (shown := _name(asked, key, name)) in typed
            }
            given = _as_seen(question, {name: typed[shown] for name, shown in names.items()})
            try:
                responses[key]["content"] = content_of(question, given)
            except MCPArgumentError as error:
                problem = with_titles(str(error), as_object(question.get("requestedSchema")))
                history.append(Asked(message, "unfit", given, by, problem))
                return None
        said.append(Asked(message, action, responses[key].get("content"), by))
    history += said
    return responses


def _as_seen(question: Message, typed: Message) -> Message:
    """A default is for a field that a program has left out, and never for one that a person has emptied."""
    given, schema = defaults_of(question), as_object(question.get("requestedSchema"))
    for field in outline(schema):
        if field.name not in typed:
            continue
        default, value = given.pop(field.name, None), without_blank_end(typed[field.name])
        if value not in (None, ""):
            given[field.name] = value
        elif isinstance(default, str | list) and not field.required:
            # If it were left out, the tool would fill in the default itself.
            empty = type(default)()
            if "format" not in field.schema and SchemaChecker(field.schema, label="Field").is_valid(empty):
                given[field.name] = empty
    return given


def _name(asked: dict[str, Message], key: str, field: str) -> str:
    is_ambiguous = sum(field in fields_of(question) for question in asked.values()) > 1
    return plain_text(f"{key}: {field}" if is_ambiguous else field)
