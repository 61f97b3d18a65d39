"""A schema's fields at every depth, as the rows that ``tools CONN TOOL`` shows."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from airflow_provider_mcp.schema.outline import Field, field_of, outline
from airflow_provider_mcp.schema.references import Schema

Row = tuple[str, str, str, str]

# References can make a small schema describe millions of fields.
_MAX_ROWS, _MAX_DEPTH = 500, 8


def field_rows(schema: Schema) -> list[Row]:
    """Each row is a path such as ``entities[].name``, the type, the default and the description."""
    rows = list(islice(_rows(outline(schema), schema, "", [schema.get("properties")]), _MAX_ROWS + 1))
    if len(rows) > _MAX_ROWS:
        rows[-1] = ("...", "", "", "There are more fields. --json shows them all.")
    return rows


def default_of(field: Field) -> str | None:
    return _json(field.schema["default"]) if "default" in field.schema else None


def _rows(fields: list[Field], root: Schema, prefix: str, above: list[Any]) -> Iterator[Row]:
    for field in fields:
        path, kind, inner = prefix + field.name, field.type_text, field
        members_path = path
        for _ in range(_MAX_DEPTH):
            if "array" not in inner.types or not isinstance(items := inner.schema.get("items"), dict):
                break
            inner, members_path = field_of("", items, root), f"{members_path}[]"
            item_kind = f"({inner.type_text})" if " | " in inner.type_text else inner.type_text
            kind = f"array of {item_kind}".join(kind.rsplit("array", 1))
        notes = [field.description or inner.description]
        if inner.choices and _json(inner.choices[0]) not in inner.type_text:
            notes.append(f"One of: {', '.join(map(_json, inner.choices))}.")
        members, shape = _members(inner, root), inner.schema.get("properties") or inner.schema
        if members and (shape in above or len(above) >= _MAX_DEPTH):
            notes.append("Its fields are as above." if shape in above else "--json shows its fields.")
            members = []
        default = "required" if field.required else default_of(field) or "optional"
        yield path, kind, default, " ".join(filter(None, notes))
        yield from _rows(members, root, f"{members_path}.", [*above, shape])


def _members(field: Field, root: Schema) -> list[Field]:
    schema = field.schema
    if "properties" in schema and "null" in field.types:  # Its union with null is already merged in.
        schema = {key: rule for key, rule in schema.items() if key not in ("anyOf", "oneOf")}
    return outline(schema, root)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
