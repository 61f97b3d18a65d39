"""A schema's top-level fields, as a form, a table or a signature shows them."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from airflow_provider_mcp.schema.references import Schema, flatten

_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_MAX_BRANCHES = 64


class Field(NamedTuple):
    """``schema`` has references and a union with null resolved. ``types`` is empty if any will do."""

    name: str
    schema: Schema
    types: list[str]
    required: bool

    @property
    def description(self) -> str:
        text = self.schema.get("description")
        return text if isinstance(text, str) else ""

    @property
    def choices(self) -> list[Any]:
        listed = [self.schema["const"]] if "const" in self.schema else self.schema.get("enum")
        return [choice for choice in listed if choice is not None] if isinstance(listed, list) else []

    @property
    def type_text(self) -> str:
        if 0 < len(choices := self.choices) <= 8:
            return " | ".join(json.dumps(choice, ensure_ascii=False) for choice in choices)
        return " | ".join(self.types) or "any"


def outline(schema: Schema, root: Schema | None = None) -> list[Field]:
    """The required fields in their order, then the others, those of a top-level union included."""
    root = root or schema
    top = _flat(schema, root)
    nodes: dict[str, Any] = {}
    for part in (top, *_branches(top, root)):
        if isinstance(properties := part.get("properties"), dict):
            for name, node in properties.items():
                nodes[name] = {"anyOf": [nodes[name], node]} if name in nodes and part is not top else node
        if part is top and nodes and not ("anyOf" in top or "oneOf" in top):
            break
    listed = top.get("required")
    required = {name: True for name in listed if isinstance(name, str)} if isinstance(listed, list) else {}
    return [
        field_of(name, nodes.get(name), root, required=name in required)
        for name in required | nodes
        if nodes.get(name) is not False
    ]


def field_of(name: str, node: object, root: Schema, *, required: bool = False) -> Field:
    flat = _flat(node, root)
    types = _types(flat)
    if branches := _branches(flat, root):
        each = [_types(branch) for branch in branches]
        types = types or (list(dict.fromkeys(name for names in each for name in names)) if all(each) else [])
        solid = [branch for branch, names in zip(branches, each, strict=True) if names != ["null"]]
        if len(solid) == 1:
            flat = solid[0] | flat
        elif all(lists := [Field("", branch, [], False).choices for branch in solid]):
            flat = flat | {"enum": [choice for choices in lists for choice in choices]}
    return Field(name, flat, types, required)


def _flat(node: object, root: Schema) -> Schema:
    is_plain = isinstance(node, dict) and "$ref" not in node and "allOf" not in node
    return node if is_plain else flatten(node, root)  # type: ignore[return-value]


def _branches(node: Schema, root: Schema) -> list[Schema]:
    """The leaves of nested unions. A union too large or circular to list gives one that allows anything."""
    if "anyOf" not in node and "oneOf" not in node:
        return []
    leaves: list[Schema] = []
    pending = [node]
    for _ in range(_MAX_BRANCHES):
        if not pending:
            return leaves
        part = pending.pop(0)
        if isinstance(union := part.get("anyOf") or part.get("oneOf"), list):
            pending[:0] = [_flat(branch, root) for branch in union]
        elif part is not node:
            leaves.append(part)
    return [{}]


def _types(node: Schema) -> list[str]:
    given = node.get("type")
    if given in _TYPES:
        return [given, "null"] if node.get("nullable") is True and given != "null" else [given]
    if isinstance(given, list) and all(name in _TYPES for name in given):
        return list(dict.fromkeys(given))
    listed = [node["const"]] if "const" in node else node.get("enum")
    if given is None and isinstance(listed, list) and all(isinstance(choice, str) for choice in listed):
        return ["string"] if listed else []
    return []
