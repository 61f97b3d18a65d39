"""
A schema's fields as Airflow's Params, for trigger forms and for questions to a person.

A Param gets only keywords that the form draws, with values known to be sound: Airflow validates it strictly,
and would fetch a remote ``$ref``. The task checks the whole schema before it calls the tool.
"""

from __future__ import annotations

from typing import Any

from airflow.sdk import Param

from airflow_provider_mcp.operators.markup import plain_text
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.schema.json_values import is_type
from airflow_provider_mcp.schema.outline import Field, field_of
from airflow_provider_mcp.schema.references import Schema

UNSET: Any = object()

_ANY_TYPE = ["string", "number", "boolean", "array", "object"]
# Airflow's "time" refuses the offset that JSON Schema's demands.
_FORMATS = ("date", "date-time", "duration", "password")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength")
_CHECKED = frozenset((*_BOUNDS, "format", "items"))


def param_of(field: Field, root: Schema, preset: Any = UNSET) -> Param:
    """``preset`` takes the place of the schema's default. None makes the field optional and blank."""
    is_optional = not field.required or preset is None or "null" in (field.types or ["null"])
    types = [name for name in field.types if name != "null"] or _ANY_TYPE
    schema = _control(field, types, root)
    schema["type"] = [*types, "null"] if is_optional else types[0] if len(types) == 1 else list(types)
    if is_optional and "enum" in schema:
        schema["enum"].append(None)
        schema["values_display"] = {"null": "(not set)"}
    description = plain_text(field.description) or None
    default = field.schema.get("default") if preset is UNSET else preset
    if default is not None and _fits(default, types, schema):
        return Param(default, description, schema=schema)
    return (
        Param(None, description, schema=schema)
        if is_optional
        else Param(description=description, schema=schema)
    )


def _control(field: Field, types: list[str], root: Schema) -> Schema:
    given = field.schema
    schema: Schema = {}
    if isinstance(title := given.get("title"), str) and title:
        schema["title"] = plain_text(title)
    if ("enum" in given or "const" in given) and (choices := _drawable(field.choices, types)):
        schema["enum"] = choices
    if _CHECKED.isdisjoint(given):
        return schema
    for keyword in _BOUNDS:
        bound, is_count = given.get(keyword), keyword.endswith("Length")
        if type(bound) in (int, float) and abs(bound) < 2**53 and not (is_count and (bound < 0 or bound % 1)):  # type: ignore[arg-type,operator]
            schema[keyword] = bound
    if given.get("format") in _FORMATS:
        schema["format"] = given["format"]
    if types == ["array"]:
        items = field_of("", given.get("items"), root)
        if items.types and "prefixItems" not in given:
            # Text gets a line for each item, or a list of choices. Other items get a JSON editor.
            schema["items"] = {"type": items.types[0] if len(items.types) == 1 else items.types}
        if items.types == ["string"] and (choices := _drawable(items.choices, items.types)):
            schema["examples"] = choices
    return schema


def _drawable(choices: list[Any], types: list[str]) -> list[Any]:
    is_listable = {"string", "integer", "number"}.issuperset(types)
    if not is_listable or not all(type(choice) in (str, int, float) for choice in choices):
        return []
    return [] if make_storable(choices)[1] else list(dict.fromkeys(choices))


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
        and schema.get("exclusiveMinimum", default - 1)
        < default
        < schema.get("exclusiveMaximum", default + 1)
    )
