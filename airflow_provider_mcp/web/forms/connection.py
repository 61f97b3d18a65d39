"""
Saving a connection of ours.

Left to itself, Airflow stores the stars of a hidden value whose name has changed and keeps a password that
was emptied. Its form passes every number through JavaScript, which changes ``1.10`` and long integers.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from airflow_provider_mcp.client.extras import STARS, Number
from airflow_provider_mcp.compat import database
from airflow_provider_mcp.compat.plugins import FORM_SHOWS_JSON_AS_TEXT
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.provider_info import FORM_FIELDS, TYPED_AS_JSON
from airflow_provider_mcp.web.access import Visitor
from airflow_provider_mcp.web.forms.submission import Submission

# The server gets their values as text, so a number's spelling matters.
_SENT_AS_TEXT = (*TYPED_AS_JSON, "headers", "env")
_RETYPE = "Nothing was saved. Type the whole value in place of the stars"


def check(visitor: Visitor, submission: Submission) -> None:
    fields, conn_id = submission.fields, submission.place.get("conn_id")
    if conn_id and not visitor.may_use_connection(conn_id, "PUT"):
        return
    password, extra = database.stored_secrets(conn_id) if conn_id else (None, None)
    if submission.changes("password"):
        typed = fields.get("password") or ""
        if (STARS in typed or _is_left_of_stars(typed, password)) and not (typed == STARS and password):
            raise MCPConfigError(f"Token or password: it holds {STARS}, which hides a value. {_RETYPE}.")
        if conn_id and password and not typed:
            submission.afterwards = partial(database.remove_password, conn_id)
    if submission.changes("extra") and (given := _object_in(fields.get("extra") or "{}")) is not None:
        fields["extra"] = json.dumps(extras_to_save(given, _object_in(extra or "{}") or {}))


def extras_to_save(given: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """Both hold their numbers as they are spelt. The result still has the stars that Airflow fills in."""
    saved, texts = dict(given), {}
    for name in _SENT_AS_TEXT:
        value, before = given.get(name), stored.get(name)
        is_text = isinstance(value, str) and value not in (STARS, before)
        if is_text:
            value = _read_text(name, str(value))
        _check_numbers(name, value, before, is_as_typed=is_text)
        if is_text and name in TYPED_AS_JSON and FORM_SHOWS_JSON_AS_TEXT:
            # Airflow hides and restores an object value by value, and a text only as a whole.
            saved[name] = _with_numbers_as_text(value)
        elif is_text:
            texts[name] = value
    for name, value in (database.with_stars_restored(saved, stored) | texts).items():
        for key, part, before in _parts(value, stored.get(name)):
            is_cut = name.startswith("secret_") and _is_left_of_stars(part, before)
            if (is_cut or (isinstance(part, str) and STARS in part)) and part != before:
                raise MCPConfigError(
                    f"{_where(name, key)} holds {STARS}, and no stored value goes with these stars. "
                    f"{_RETYPE}, or give the entry its old name back."
                )
    return saved


def _is_left_of_stars(typed: Any, stored: Any) -> bool:
    """One Backspace in a hidden value would replace it."""
    return bool(stored) and typed in ("*", "**")


def _object_in(text: str) -> dict[str, Any] | None:
    with suppress(ValueError):  # Airflow says what is wrong with it.
        if isinstance(value := json.loads(text, parse_float=Number), dict):
            return value
    return None


def _read_text(name: str, text: str) -> Any:
    is_list = name == "args"
    if not text.strip() or (is_list and not text.lstrip().startswith("[")):
        return text
    try:
        value = json.loads(text, parse_float=Number, parse_constant=str)
    except ValueError as error:
        raise MCPConfigError(f"{_where(name)} is not valid JSON: {error}. Nothing was saved.") from None
    if not (is_list or isinstance(value, dict)):
        raise MCPConfigError(f'{_where(name)} must be like {{"name": "value"}}. Nothing was saved.')
    return value


def _check_numbers(name: str, value: Any, stored: Any, *, is_as_typed: bool) -> None:
    for key, part, before in _parts(value, stored):
        if not _is_number(part) or (_is_number(before) and str(part) == str(before)):
            continue
        # Also a stored number has been through the browser, on its way into the field.
        if not is_as_typed or (_is_number(before) and float(str(part)) == float(str(before))):
            raise MCPConfigError(
                f"{_where(name, key)} is a number without quotes, and Airflow's form may have changed its "
                'digits. Nothing was saved. Type it again in quotes, as in "1.10".'
            )


def _with_numbers_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_numbers_as_text(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_with_numbers_as_text, value))
    return str(value) if _is_number(value) else value


def _parts(value: Any, stored: Any, key: str | int | None = None) -> Iterator[tuple[Any, Any, Any]]:
    """Yield each scalar with its key, and with what is stored in its place."""
    if not isinstance(value, dict | list):
        yield key, value, stored
        return
    before = _members(stored)
    for inner, part in _members(value).items():
        yield from _parts(part, before.get(inner), inner)


def _members(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else dict(enumerate(value, 1)) if isinstance(value, list) else {}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _where(name: str, key: str | int | None = None) -> str:
    label = FORM_FIELDS[name][0] if name in FORM_FIELDS else name
    return label if key is None else f"{label}: {'item ' * isinstance(key, int)}{key!r}"
