"""
Give a JSON value the types that its schema asks for.

A valid value is never changed, and nothing is changed in place. Each part is coerced once for each set
of schemas that can apply to it, which keeps recursive unions linear. What cannot be made valid comes
back as near as it got, so that the faults reported are the ones that remain.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from airflow_provider_mcp.schema.findings import total_weight
from airflow_provider_mcp.schema.json_values import (
    MAX_DEPTH,
    is_type,
    json_text,
    read_container,
    read_number,
    type_of,
)
from airflow_provider_mcp.schema.shapes import Nodes, Shape, Shapes

if TYPE_CHECKING:
    from airflow_provider_mcp.schema.validation import Validation

_BOOLEANS = {"true": True, "false": False}
_NULLS = ("null", "none")


class Coerced(NamedTuple):
    value: Any
    changes: int


class Coercion:
    """The coercion of one value. ``spelling`` writes a number as text."""

    def __init__(
        self, shapes: Shapes, validation: Validation, spelling: Callable[[float | Decimal], str]
    ) -> None:
        self._shapes = shapes
        self._validation = validation
        self._spelling = spelling
        # The value is kept so that its id is not used again.
        self._known: dict[tuple[int, ...], tuple[Coerced, object]] = {}

    def coerce(self, value: Any, nodes: Nodes, depth: int = 0) -> Coerced:
        if not self._misfit(value, nodes):
            return Coerced(value, 0)
        key = (id(value), depth, *map(id, nodes))
        if key not in self._known:
            shapes = self._shapes.of(nodes)
            if isinstance(value, list | dict):
                result = self._container(value, shapes, depth)
            else:
                result = self._scalar(value, nodes, shapes, depth)
            self._known[key] = result, value
        return self._known[key][0]

    def _misfit(self, value: Any, nodes: Nodes) -> int:
        return sum(total_weight(self._validation.check(value, node)) for node in nodes)

    def _container(self, value: list[Any] | dict[str, Any], shapes: list[Shape], depth: int) -> Coerced:
        attempts = []
        for shape in shapes:
            if type_of(value) in shape.types:
                if isinstance(value, list):
                    attempts.append((self._items(value, shape, depth), shape))
                else:
                    attempts.append((self._members(value, shape, depth), shape))
        if not attempts:
            return Coerced(json_text(value), 1) if _takes_free_text(shapes) else Coerced(value, 0)
        if len(attempts) > 1:
            attempts.sort(key=lambda pair: (self._misfit(pair[0].value, pair[1].nodes), pair[0].changes))
        return attempts[0][0]

    def _items(self, value: list[Any], shape: Shape, depth: int) -> Coerced:
        items, changes = [], 0
        for index, item in enumerate(value):
            coerced = self.coerce(item, shape.child(index), depth + 1)
            items.append(coerced.value)
            changes += coerced.changes
        return Coerced(items if changes else value, changes)

    def _members(self, value: dict[str, Any], shape: Shape, depth: int) -> Coerced:
        members, changes = {}, 0
        for name, item in value.items():
            nodes = shape.child(name)
            if name in shape.declared and name not in shape.required and self._means_unset(item, nodes):
                changes += 1
            else:
                coerced = self.coerce(item, nodes, depth + 1)
                members[name] = coerced.value
                changes += coerced.changes
        return Coerced(members if changes else value, changes)

    def _means_unset(self, value: Any, nodes: Nodes) -> bool:
        blank = isinstance(value, str) and not value.strip() and not _takes_free_text(self._shapes.of(nodes))
        return (value is None or blank) and self._misfit(value, nodes) > 0

    def _scalar(self, value: Any, nodes: Nodes, shapes: list[Shape], depth: int) -> Coerced:
        if isinstance(value, str):
            readings = list(self._read_text(value, nodes, shapes, depth))
        else:
            readings = list(self._write_text(value, shapes))
        for reading in readings:
            if not self._misfit(reading, nodes):
                return Coerced(reading, 1)
        # "50" against a maximum of 10 is too large, not of the wrong type.
        if readings and isinstance(readings[0], str) == _takes_free_text(shapes):
            return Coerced(readings[0], 1)
        return Coerced(value, 0)

    def _read_text(self, text: str, nodes: Nodes, shapes: list[Shape], depth: int) -> Iterator[Any]:
        types = frozenset[str]().union(*(shape.types for shape in shapes))
        word = text.strip().casefold()
        yield from _only_choice(word, shapes)
        if "boolean" in types and word in _BOOLEANS:
            yield _BOOLEANS[word]
        if "null" in types and word in _NULLS and not _takes_free_text(shapes):
            yield None
        if types & {"integer", "number"}:
            whole = any("integer" in shape.types and "number" not in shape.types for shape in shapes)
            number = read_number(text, as_integer=whole)
            if number is not None and type_of(number) in types:
                yield number
        if types & {"array", "object"}:
            container = read_container(text, MAX_DEPTH - depth)
            if container is not None and type_of(container) in types:
                yield self.coerce(container, nodes, depth).value

    def _write_text(self, value: Any, shapes: list[Shape]) -> Iterator[str]:
        # A number that is out of range must not slip through as a string.
        if value is None or any(type_of(value) in shape.types and not shape.choices for shape in shapes):
            return
        if not is_type(value, "number"):
            # Never free text: YAML reads a country code "NO" as false.
            yield from _only_choice(json_text(value), shapes)
        elif any("string" in shape.types for shape in shapes):
            yield self._spelling(value)


def _takes_free_text(shapes: list[Shape]) -> bool:
    return any("string" in shape.types and not shape.choices for shape in shapes)


def _only_choice(word: str, shapes: list[Shape]) -> list[str]:
    """The choice that ``word`` spells in some letter case, unless several do."""
    choices = (choice for shape in shapes for choice in shape.choices if isinstance(choice, str))
    matches = {choice for choice in choices if choice.casefold() == word}
    return list(matches) if len(matches) == 1 else []
