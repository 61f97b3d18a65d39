"""Where our options depart from JMESPath. Importing this module imports ``jmespath``, so do it late."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from jmespath.functions import Functions
from jmespath.visitor import Options, TreeInterpreter

from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.schema.suggestions import nearest

TYPED = (Decimal, date, time, timedelta, UUID)

_OF_LIST: dict[str, Any] = {"min": min, "max": max, "sort": sorted, "sum": sum}
_OF_LIST["avg"] = lambda numbers: sum(numbers) / len(numbers)
_BY_KEY: dict[str, Any] = {"min_by": min, "max_by": max, "sort_by": sorted}

Node = Any

_STRING_TESTS = {"starts_with": (str,), "ends_with": (str,), "contains": (str, list)}


class Comparing(TreeInterpreter):
    """To JMESPath a date is neither before nor after anything, and ``Decimal('0.1')`` is not 0.1."""

    def __init__(self) -> None:
        super().__init__(Options(custom_functions=_Functions()))

    def visit_comparator(self, node: Any, value: Any) -> Any:
        left, right = (self.visit(child, value) for child in node["children"])
        if left is not None and right is not None and (isinstance(left, TYPED) or isinstance(right, TYPED)):
            return self.COMPARATOR_FUNC[node["value"]](_like(right, left), _like(left, right))
        literals = [{"type": "literal", "value": side} for side in (left, right)]
        return super().visit_comparator(node | {"children": literals}, value)


class _Functions(Functions):
    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        first, last = resolved_args[0], resolved_args[-1]
        items = first if isinstance(first, list) else []
        if function_name == "to_number" and isinstance(first, Decimal):
            resolved_args = [str(first)]  # JMESPath would cut off the fraction.
        elif function_name == "contains" and items:
            return any(_like(last, item) == _like(item, last) for item in items)
        elif function_name in _OF_LIST and any(isinstance(item, TYPED) for item in items):
            return _OF_LIST[function_name]([_digits(item) for item in items])
        elif function_name in _BY_KEY and items and hasattr(last, "expression"):
            keys = [last.visit(last.expression, item) for item in items]
            if any(isinstance(key, TYPED) for key in keys):
                at = _BY_KEY[function_name](range(len(items)), key=lambda index: _digits(keys[index]))
                return [items[index] for index in at] if isinstance(at, list) else items[at]
        return super().call_function(function_name, resolved_args)


def _digits(value: Any) -> Any:
    return Decimal(repr(value)) if isinstance(value, float) else value


def _like(model: Any, value: Any) -> Any:
    """Return ``value`` in the type of ``model``, which it is compared with."""
    if isinstance(model, Decimal):
        with suppress(ArithmeticError):
            return Decimal(value) if isinstance(value, str) else _digits(value)
        return value
    if not isinstance(model, TYPED):
        return value
    if isinstance(value, str):
        read = UUID if isinstance(model, UUID) else getattr(model, "fromisoformat", None)
        with suppress(ValueError):
            value = read(value) if read else value
        if isinstance(value, str):
            raise ValueError(
                f"{show(value, 100)} cannot be read as a {type(model).__name__}, to be compared with "
                f"'{model}'. Write it in that form, or compare texts with to_string()"
            )
    if isinstance(model, date | time) and isinstance(value, date | time) and _form(model) != _form(value):
        raise ValueError(
            f"'{value}' cannot be compared with '{model}'. Give a time, and an offset, to both or to neither"
        )
    return value


def _form(moment: date | time) -> tuple[bool, bool]:
    return isinstance(moment, datetime), getattr(moment, "tzinfo", None) is None


class WrongShape(ValueError):
    def __init__(self, needed: type, value: Any) -> None:
        self.needed, self.value = needed, value


class Picking(Comparing):
    """
    JMESPath gives null for a field of a string or an index of an object, which would pass for "missing".

    Here that is an error, except where the expression itself provides for values of several shapes.
    """

    def visit_field(self, node: Node, value: Any) -> Any:
        return super().visit_field(node, _shaped(dict, value))

    def visit_index(self, node: Node, value: Any) -> Any:
        return super().visit_index(node, _shaped(list, value))

    def visit_slice(self, node: Node, value: Any) -> Any:
        return super().visit_slice(node, _shaped(list, value))

    def visit_projection(self, node: Node, value: Any) -> Any:
        return super().visit_projection(*self._on_base(node, value, list))

    def visit_flatten(self, node: Node, value: Any) -> Any:
        return super().visit_flatten(*self._on_base(node, value, list))

    def visit_filter_projection(self, node: Node, value: Any) -> Any:
        source, pick, condition = node["children"]
        if (items := _shaped(list, self.visit(source, value))) is None:
            return None
        matches = [item for item, found in self._of_those_that_fit(condition, items) if is_true(found)]
        return [found for item in matches if (found := self.visit(pick, item)) is not None]

    def visit_value_projection(self, node: Node, value: Any) -> Any:
        source, pick = node["children"]
        if (members := _shaped(dict, self.visit(source, value))) is None:
            return None
        return [found for _, found in self._of_those_that_fit(pick, members.values()) if found is not None]

    def visit_or_expression(self, node: Node, value: Any) -> Any:
        first, second = node["children"]
        found = self._or_null(first, second, value)
        return found if is_true(found) else self.visit(second, value)

    def visit_function_expression(self, node: Node, value: Any) -> Any:
        if node["value"] != "not_null":
            return super().visit_function_expression(node, value)
        *firsts, last = node["children"]
        for first, following in zip(firsts, node["children"][1:], strict=True):
            if (found := self._or_null(first, following, value)) is not None:
                return found
        return self.visit(last, value)

    def _on_base(self, node: Node, value: Any, needed: type) -> tuple[Node, Any]:
        source, *rest = node["children"]
        return {"children": [{"type": "identity"}, *rest]}, _shaped(needed, self.visit(source, value))

    def _or_null(self, node: Node, fallback: Node, value: Any) -> Any:
        """``error.message || error`` provides for a string. A constant would only hide it."""
        try:
            return self.visit(node, value)
        except WrongShape:
            if fallback["type"] == "literal":
                raise
            return None

    def _of_those_that_fit(self, node: Node, items: Any) -> list[tuple[Any, Any]]:
        """A filter or ``*`` may choose among items of several shapes, but some must fit."""
        found, misfits = [], []
        for item in items:
            try:
                found.append((item, self.visit(node, item)))
            except WrongShape as misfit:
                misfits.append(misfit)
                found.append((item, Comparing().visit(node, item)))
        if misfits and len(misfits) == len(found):
            raise misfits[0]
        return found


class Doubting(Comparing):
    """Tells a null that means "no such record" from one that a wrong name gives."""

    misspelt: str | None = None
    _is_in_list = False

    def visit_field(self, node: Node, value: Any) -> Any:
        name = node["value"]
        if isinstance(value, dict) and name not in value and not self.misspelt:
            has_records = any(item and isinstance(item, list | dict) for item in value.values())
            if has_records or nearest(name, map(str, value)) or (value and self._is_in_list):
                self.misspelt = name
        found = super().visit_field(node, value)
        self._is_in_list |= isinstance(found, list)
        return found

    def visit_index(self, node: Node, value: Any) -> Any:
        self._is_in_list = True
        return super().visit_index(node, value)


class Testing(Comparing):
    """An error is often text where a success is JSON, so a test for a text is false of anything else."""

    def visit_function_expression(self, node: Node, value: Any) -> Any:
        kinds = _STRING_TESTS.get(node["value"])
        if kinds and not isinstance(self.visit(node["children"][0], value), kinds):
            return False
        return super().visit_function_expression(node, value)


class Proving(Comparing):
    """Raises where JMESPath would go on with a missing field, or compare a text with what is none."""

    def visit_field(self, node: Node, value: Any) -> Any:
        if not isinstance(value, Mapping) or node["value"] not in value:
            raise WrongShape(dict, value)
        return value[node["value"]]

    def visit_comparator(self, node: Node, value: Any) -> Any:
        sides = [self.visit(child, value) for child in node["children"]]
        if any(isinstance(side, str) for side in sides) and any(
            isinstance(side, list | Mapping) for side in sides
        ):
            raise WrongShape(str, value)
        return super().visit_comparator(node, value)

    def visit_or_expression(self, node: Node, value: Any) -> Any:
        with suppress(ValueError):  # One side is proof enough.
            if is_true(found := self.visit(node["children"][1], value)):
                return found
        return super().visit_or_expression(node, value)


def is_true(value: Any) -> bool:
    """As in JMESPath, 0 is true and an empty string is false."""
    if isinstance(value, str | list | dict):
        return bool(value)
    return value is not None and value is not False


def _shaped(needed: type, value: Any) -> Any:
    # A parser of the user's may give any mapping.
    if value is None or isinstance(value, needed) or (needed is dict and hasattr(value, "get")):
        return value
    raise WrongShape(needed, value)
