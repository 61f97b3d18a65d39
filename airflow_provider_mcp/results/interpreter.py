"""JMESPath with two departures. Importing this module imports ``jmespath``, so do it late."""

from __future__ import annotations

from typing import Any

from airflow_provider_mcp.results.typed_values import Comparing

__all__ = ["Comparing", "Picking", "Testing", "WrongShape", "is_true"]

Node = Any

_STRING_TESTS = {"starts_with": (str,), "ends_with": (str,), "contains": (str, list)}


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


class Testing(Comparing):
    """An error is often text where a success is JSON, so a test for a text is false of anything else."""

    def visit_function_expression(self, node: Node, value: Any) -> Any:
        kinds = _STRING_TESTS.get(node["value"])
        if kinds and not isinstance(self.visit(node["children"][0], value), kinds):
            return False
        return super().visit_function_expression(node, value)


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
