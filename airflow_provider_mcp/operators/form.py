"""
A schema's fields as Airflow's Params, for trigger forms and for questions to a person.

A Param gets only keywords that the form draws, with values known to be sound: Airflow validates it strictly,
and would fetch a remote ``$ref``. The task checks the whole schema before it calls the tool.
"""

from __future__ import annotations

import json
import math
import re
from itertools import dropwhile
from typing import Any

from airflow.sdk import Param

from airflow_provider_mcp.client.extras import squeezed
from airflow_provider_mcp.results.excerpts import plain_text
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.schema.json_values import is_type
from airflow_provider_mcp.schema.outline import Field, field_of, outline
from airflow_provider_mcp.schema.references import Schema

UNSET: Any = object()

_ANY_TYPE = ["string", "number", "boolean", "array", "object"]
# Airflow's "time" refuses the offset that JSON Schema's demands.
_FORMATS = ("date", "date-time", "duration", "password")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength")
_BOUND_WORDS = dict(zip(_BOUNDS, ("at least", "at most", "above", "below"), strict=False))
# For Airflow's command, which shows the pattern when it refuses a value. Forms are checked in web/forms.
_NUMBER = r"(?#a number, such as -3.7)^\s*([-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|null|[Nn]one)?\s*$"
_EXACT_IN_BROWSERS = 2**53
_CHECKED = frozenset((*_BOUNDS, "format", "items"))


def param_of(field: Field, root: Schema, preset: Any = UNSET) -> Param:
    """``preset`` takes the place of the schema's default. None makes the field optional and blank."""
    is_optional = not field.required or preset is None or "null" in (field.types or ["null"])
    types = [name for name in field.types if name != "null"] or _ANY_TYPE
    schema, taken, description = _control(field, types, root), types, field.description
    is_json = {"array", "object"}.issuperset(types) and "items" not in schema
    is_typed = is_json or (_is_typed_number(types) and "enum" not in schema)
    if is_typed:
        # Airflow's number field and its JSON editor lose keys and digits, so these are typed as text and
        # coerced. "examples" keeps Airflow from reading that text as JSON.
        taken, schema["examples"] = list(dict.fromkeys(["string", *types])), []
        if is_json:
            schema["format"], description = "multiline", f"{description} A JSON {' or '.join(types)}."
        elif "string" not in types:
            schema["pattern"], description = _NUMBER, f"{description} {_number_hint(types, schema)}"
    schema["type"] = [*taken, "null"] if is_optional else taken[0] if len(taken) == 1 else list(taken)
    if is_optional and "enum" in schema:
        schema["enum"].append(None)
        schema["values_display"] = schema.get("values_display", {}) | {"null": "(not set)"}
    help_text = plain_text(description.strip()) or None
    default = field.schema.get("default") if preset is UNSET else preset
    if default is not None and _fits(default, types, schema):
        is_long = is_typed and type(default) is int and not _is_exact_number(default)
        shown = json.dumps(default, ensure_ascii=False) if is_json or is_long else default
        return Param(shown, help_text, schema=schema)
    if is_optional:
        return Param(None, help_text, schema=schema)
    # A switch without a value shows as off, and yet blocks the form.
    return (
        Param(False, help_text, schema=schema)
        if is_bare_switch(field)
        else Param(description=help_text, schema=schema)
    )


def is_bare_switch(field: Field) -> bool:
    """Whether it is a required boolean that only the form gives a default."""
    return field.required and field.types == ["boolean"] and not isinstance(field.schema.get("default"), bool)


def without_blank_end(value: Any) -> Any:
    """Enter after a list's last line adds an empty item."""
    if isinstance(value, list) and value[-1:] == [""]:
        return list(dropwhile(lambda item: item == "", reversed(value)))[::-1]
    return value


def with_titles(problem: str, schema: Schema) -> str:
    """An error has a field's name, and the form shows its title."""
    for field in outline(schema):
        title = field.schema.get("title")
        is_other = isinstance(title, str) and title and squeezed(title) != squeezed(field.name)
        if is_other and re.search(rf"'{re.escape(field.name)}['.\[]", problem):
            problem += f" The form calls {field.name!r} {title!r}."
    return problem


def _is_exact_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < _EXACT_IN_BROWSERS


def _is_typed_number(types: list[str]) -> bool:
    return types != ["string"] and {"string", "integer", "number"}.issuperset(types)


def _number_hint(types: list[str], schema: Schema) -> str:
    bounds = [f"{words} {schema[keyword]}" for keyword, words in _BOUND_WORDS.items() if keyword in schema]
    return ", ".join(["A number" if "number" in types else "A whole number", *bounds]) + "."


def _control(field: Field, types: list[str], root: Schema) -> Schema:
    given = field.schema
    schema: Schema = {}
    if isinstance(title := given.get("title"), str) and title:
        schema["title"] = plain_text(title)
    if ("enum" in given or "const" in given) and (choices := _drawable(field.choices, types)):
        schema |= {"enum": choices, **_titles(given)}
    if _CHECKED.isdisjoint(given):
        return schema
    for keyword in _BOUNDS:
        bound, is_count = given.get(keyword, math.inf), keyword.endswith("Length")
        if _is_exact_number(bound) and not (is_count and (bound < 0 or bound % 1)):
            schema[keyword] = bound
    if given.get("format") in _FORMATS:
        schema["format"] = given["format"]
    if types == ["array"]:
        items = field_of("", given.get("items"), root)
        if items.types == ["string"] and "prefixItems" not in given:
            # It gets a line for each item, or a list of choices.
            schema["items"] = {"type": "string"}
            if choices := _drawable(items.choices, items.types):
                schema |= {"examples": choices, **_titles(items.schema)}
    return schema


def _titles(given: Schema) -> Schema:
    branches = given.get("oneOf") or given.get("anyOf")
    titles = {
        str(branch["const"]): plain_text(str(branch["title"]))
        for branch in (branches if isinstance(branches, list) else ())
        if isinstance(branch, dict) and {"const", "title"} <= branch.keys()
    }
    return {"values_display": titles} if titles else {}


def _drawable(choices: list[Any], types: list[str]) -> list[Any]:
    is_listable = {"string", "integer", "number"}.issuperset(types)
    if not is_listable or not all(type(choice) in (str, int, float) for choice in choices):
        return []
    is_exact = all(isinstance(choice, str) or _is_exact_number(choice) for choice in choices)
    return [] if not is_exact or make_storable(choices)[1] else list(dict.fromkeys(choices))


def _fits(default: Any, types: list[str], schema: Schema) -> bool:
    """Servers often give a default that their own schema forbids, and Airflow would refuse every run."""
    if not any(is_type(default, name) for name in types) or make_storable(default)[1]:
        return False
    if "enum" in schema and default not in schema["enum"]:
        return False
    if "format" in schema or ("items" in schema and default):
        return Param(default, schema=schema).resolve(suppress_exception=True) is not None
    if isinstance(default, str):
        return bool(schema.get("minLength", 0) <= len(default) <= schema.get("maxLength", len(default)))
    return type(default) not in (int, float) or (
        schema.get("minimum", default) <= default <= schema.get("maximum", default)
        and schema.get("exclusiveMinimum", -math.inf) < default < schema.get("exclusiveMaximum", math.inf)
    )
