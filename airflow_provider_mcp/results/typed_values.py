"""JMESPath for the values that parsers give and JSON lacks. Importing this module imports ``jmespath``."""

from __future__ import annotations

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from jmespath.functions import Functions
from jmespath.visitor import Options, TreeInterpreter

from airflow_provider_mcp.results.excerpts import show

TYPED = (Decimal, date, time, timedelta, UUID)

_OF_LIST: dict[str, Any] = {"min": min, "max": max, "sort": sorted, "sum": sum}
_OF_LIST["avg"] = lambda numbers: sum(numbers) / len(numbers)
_BY_KEY: dict[str, Any] = {"min_by": min, "max_by": max, "sort_by": sorted}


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
