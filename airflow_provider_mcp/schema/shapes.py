"""The forms that a repaired schema lets a value take, with references and combinations worked out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from airflow_provider_mcp.schema.findings import Path
from airflow_provider_mcp.schema.json_values import TYPE_NAMES, type_of
from airflow_provider_mcp.schema.patterns import matches
from airflow_provider_mcp.schema.references import Schema
from airflow_provider_mcp.schema.repair import NOTHING, RepairedSchema

Nodes = tuple[Schema, ...]
"""Schemas that all apply to one value."""

# Unions side by side multiply. Past this many forms a value is still checked, but may not be coerced.
_MAX_SHAPES = 256


def choices_of(node: Schema) -> list[Any] | None:
    """The only values that ``node`` allows, if it lists them."""
    return [node["const"]] if "const" in node else node.get("enum")


class Shape:
    """One form of a value: ``nodes`` holds one branch of every union, and all that is unconditional."""

    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes

    @cached_property
    def choices(self) -> list[Any]:
        return [choice for node in self.nodes for choice in choices_of(node) or ()]

    @cached_property
    def types(self) -> frozenset[str]:
        """The types it allows. "number" comes with "integer"."""
        allowed = TYPE_NAMES
        for node in self.nodes:
            if node is NOTHING:
                return frozenset()
            if names := node.get("type"):
                allowed &= {*names, "integer"} if "number" in names else set(names)
            if choices := choices_of(node):
                allowed &= set(map(type_of, choices))
        return allowed

    @cached_property
    def declared(self) -> dict[str, None]:
        """The names under ``properties``, in order."""
        return dict.fromkeys(name for node in self.nodes for name in node.get("properties", ()))

    @cached_property
    def required(self) -> frozenset[str]:
        return frozenset(name for node in self.nodes for name in node.get("required", ()))

    def mentions(self, name: str) -> bool:
        """Whether the schema expects a member of this name, rather than just allowing it."""
        patterns = (pattern for node in self.nodes for pattern in node.get("patternProperties", ()))
        return name in self.declared or name in self.required or any(matches(p, name) for p in patterns)

    def child(self, step: str | int) -> Nodes:
        """What applies to one member of an object or one item of a list."""
        return _distinct(part for node in self.nodes for part in _children(node, step))


class Shapes:
    """Works out the shapes within one schema, each once."""

    def __init__(self, schema: RepairedSchema) -> None:
        self._targets = schema.targets
        self._root = schema.root
        self._known: dict[tuple[int, ...], list[Shape]] = {}

    def of(self, nodes: Nodes) -> list[Shape]:
        key = tuple(map(id, nodes))
        if key not in self._known:
            self._known[key] = list(islice(self._expand(nodes), _MAX_SHAPES))
        return self._known[key]

    def unconditional(self, nodes: Iterable[Schema]) -> Nodes:
        """``nodes`` and all that they pull in through ``$ref`` and ``allOf``."""
        found: dict[int, Schema] = {}
        pending = list(nodes)[::-1]
        while pending:
            node = pending.pop()
            if id(node) not in found:
                found[id(node)] = node
                pending.extend(reversed(node.get("allOf", ())))
                if "$ref" in node:
                    pending.append(self._targets[node["$ref"]])
        return tuple(found.values())

    def is_write_only(self, path: Path) -> bool:
        """Whether any form of the schema marks the value at ``path``, or one above it, as secret."""
        nodes: Nodes = (self._root,)
        for step in (*path, None):
            shapes = [shape for node in nodes for shape in self.of((node,))]
            if any("writeOnly" in node for shape in shapes for node in shape.nodes):
                return True
            if step is not None:
                nodes = _distinct(node for shape in shapes for node in shape.child(step))
        return False

    def _expand(self, nodes: Nodes) -> Iterator[Shape]:
        pending = [(self.unconditional(nodes), 0)]
        while pending:
            chosen, decided = pending.pop()
            # New nodes join at the end, so the unions decided so far keep their places.
            union = next(islice(_unions(chosen), decided, None), None)
            if union is None:
                yield Shape(chosen)
            else:
                pending.extend(
                    (self.unconditional(chosen + branch), decided + 1) for branch in reversed(union)
                )


def _unions(nodes: Nodes) -> Iterator[list[Nodes]]:
    for node in nodes:
        for keyword in ("anyOf", "oneOf"):
            if keyword in node:
                yield [(branch,) for branch in node[keyword]]
        if "if" in node:
            yield [tuple(node[k] for k in keywords if k in node) for keywords in (("if", "then"), ("else",))]
        for dependent in node.get("dependentSchemas", {}).values():
            yield [(), (dependent,)]


def _children(node: Schema, step: str | int) -> list[Schema]:
    if isinstance(step, int):
        prefix = node.get("prefixItems", ())
        if step < len(prefix):
            return [prefix[step]]
        return [node["items"]] if "items" in node else []
    found = [part for pattern, part in node.get("patternProperties", {}).items() if matches(pattern, step)]
    if step in node.get("properties", ()):
        found.append(node["properties"][step])
    return [node["additionalProperties"]] if not found and "additionalProperties" in node else found


def _distinct(nodes: Iterable[Schema]) -> Nodes:
    return tuple({id(node): node for node in nodes}.values())
