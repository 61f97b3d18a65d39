"""The JMESPath expressions of ``select``, ``fail_if`` and their kin."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from operator import methodcaller
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.results.excerpts import cut, show
from airflow_provider_mcp.schema.suggestions import did_you_mean

_CONSTANTS = {"true": "true", "false": "false", "null": "null", "none": "null"}


class Expression:
    """
    A JMESPath expression that is checked when it is written, not when a tool has already run.

    :param source: The expression.
    :param option: The name of the option that holds it, for error messages.
    """

    def __init__(self, source: str, *, option: str) -> None:
        import jmespath

        self.source = source
        self.option = option
        if not isinstance(source, str):
            raise MCPConfigError(f"{option} must be a JMESPath expression in a string, got {show(source)}.")
        if re.search(r"\{\{.*\}\}|\{%.*%\}", source, re.DOTALL):
            raise MCPConfigError(
                f"{self} holds a template, but {option} is not rendered. "
                "Give the value to the tool as an argument, or filter in a task downstream."
            )
        try:
            if jmespath.__version__.startswith("0."):  # On Python 3.11 it fails once its cache is full.
                jmespath.parser.Parser.purge()
            self._compiled = jmespath.compile(source)
        except (ValueError, RecursionError) as error:
            raise MCPConfigError(f"{self} is not valid JMESPath: {cut(str(error))}") from None
        if faults := [*_call_faults(self._compiled.parsed), *_literal_faults(source)]:
            raise MCPConfigError(f"{self} {faults[0]}")
        self._shortcut = _shortcut(self._compiled.parsed)

    def __repr__(self) -> str:
        return f"{self.option}={self.source!r}"

    def search(self, value: Any) -> Any:
        """Return what JMESPath finds in the value, which is None wherever it does not fit."""
        return self._apply("Comparing", value)

    def pick(self, value: Any) -> Any:
        """Return None where a field is missing, and raise where the value has another shape."""
        if self._shortcut and type(value) is dict:
            return self._shortcut(value)
        return self._apply("Picking", value)

    def misspelt_in(self, value: Any) -> str | None:
        """Name a field that is missing from an object which plainly has the data under other names."""
        from airflow_provider_mcp.results.interpreter import Doubting

        doubting = Doubting()
        doubting.visit(self._compiled.parsed, value)
        return doubting.misspelt

    def holds(self, value: Any) -> bool:
        from airflow_provider_mcp.results.interpreter import is_true

        # Not for until: under "!", a test that is false of a missing field would end the wait.
        return is_true(self._apply("Comparing" if self.option == "until" else "Testing", value))

    def is_proven_by(self, value: Any) -> bool:
        """Whether it holds of what the value has, and not of what it lacks."""
        from airflow_provider_mcp.results.interpreter import is_true

        try:
            return is_true(value) and is_true(self._apply("Proving", value))
        except MCPOutputError:
            return False

    def fields_read(self) -> set[str | None]:
        """The value's top-level fields that the expression reads. None stands for the whole value."""
        return set(_fields_read(self._compiled.parsed))

    def fields_needed(self) -> set[str]:
        """Those of ``fields_read`` for whose absence it does not provide, as ``||`` and ``not_null`` do."""
        return {name for name in _fields_read(self._compiled.parsed, is_needed=True) if name is not None}

    def names_built(self) -> list[str] | None:
        """The fields of the object that it builds, if they are plain to see."""
        tree = self._compiled.parsed
        while tree["type"] in ("subexpression", "pipe"):
            tree = tree["children"][-1]
        return [pair["value"] for pair in tree["children"]] if tree["type"] == "multi_select_dict" else None

    def first_list(self) -> Expression | None:
        """The list that this filters, cuts or takes apart: ``items`` for ``items[?open].id``."""
        if (tree := _first_list(self._compiled.parsed)) == self._compiled.parsed:
            return None
        inner = copy.copy(self)
        inner._compiled, inner._shortcut = type(self._compiled)(self.source, tree), None
        return inner

    def _apply(self, interpreter: str, value: Any) -> Any:
        from airflow_provider_mcp.results import interpreter as interpreters

        try:
            return getattr(interpreters, interpreter)().visit(self._compiled.parsed, value)
        except interpreters.WrongShape as misfit:
            raise MCPOutputError(f"{self} {_misfit(misfit.needed, misfit.value, value)}") from None
        # jmespath lets Python's own errors out, as when it compares a string with a number.
        except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
            raise MCPOutputError(
                f"{self} cannot be applied to the result: {_cause(error)}. The value was: {show(value)}"
            ) from None


def _shortcut(node: Any) -> Callable[[dict[str, Any]], Any] | None:
    """A sync picks from every row, and for plain fields the interpreter would take most of its time."""
    kind, children = node["type"], node["children"]
    if kind == "field":
        return methodcaller("get", node["value"])
    if kind == "multi_select_dict" and all(pair["children"][0]["type"] == "field" for pair in children):
        pairs = [(pair["value"], pair["children"][0]["value"]) for pair in children]
        return lambda row: {name: row.get(field) for name, field in pairs}
    return None


def _misfit(needed: type, met: Any, whole: Any) -> str:
    said = f"needs {'an object' if needed is dict else 'a list'}, but meets {show(met)}."
    if needed is dict and isinstance(met, list):
        said += (
            " If the tool sends one array, drop many=True from the parser, or flatten with [] as in [].id."
        )
    if met is not whole:
        return f"{said} The whole value was: {show(whole)}"
    is_blank = isinstance(met, str) and not met.strip()
    if needed is list and (is_blank or isinstance(met, dict)):
        return f"{said} If the tool sends a block for each row, parsers.Json(many=True) always gives a list."
    return f"{said} If that text holds the data, give the task a parser." if isinstance(met, str) else said


def _fields_read(node: Any, *, is_needed: bool = False) -> Iterator[str | None]:
    kind, children = node["type"], node["children"]
    if is_needed and (
        kind == "or_expression" or (kind == "function_expression" and node["value"] == "not_null")
    ):
        return
    if kind == "field":
        yield node["value"]
    elif kind in ("current", "identity", "index", "slice"):
        yield None
    elif kind in ("subexpression", "index_expression", "pipe", "flatten") or kind.endswith("projection"):
        yield from _fields_read(children[0], is_needed=is_needed)  # The others read what it gives.
    elif kind != "expref":
        for child in children:
            yield from _fields_read(child, is_needed=is_needed)


def _first_list(node: Any) -> Any:
    kind, children = node["type"], node["children"]
    is_slice = kind == "index_expression" and children[-1]["type"] == "slice"
    if is_slice and len(children) > 2:
        return node | {"children": children[:-1]}
    if is_slice or kind in ("projection", "filter_projection", "flatten"):
        return _first_list(children[0])
    if kind == "function_expression" and node["value"] in ("map", "reverse", "sort", "sort_by"):
        return _first_list(children[node["value"] == "map"])
    if kind in ("or_expression", "function_expression"):
        return node | {"children": [_first_list(child) for child in children]}
    if kind in ("pipe", "subexpression"):
        last = _first_list(children[-1])
        if kind == "pipe" and last["type"] in ("current", "identity"):
            return _first_list(children[0])
        return node | {"children": [*children[:-1], last]}
    return node


def _cause(error: Exception) -> str:
    from jmespath.exceptions import JMESPathTypeError

    from airflow_provider_mcp.results.interpreter import TYPED

    if isinstance(error, JMESPathTypeError):  # Its own message holds the whole value.
        takes = f"{error.function_name}() takes {' or '.join(error.expected_types)}"
        if isinstance(met := error.current_value, TYPED):
            return f"{takes}, got a {type(met).__name__}. Convert it with to_string() or to_number()"
        return f"{takes}, got {error.actual_type}"
    return cut(str(error), 300)


def _call_faults(tree: Any) -> Iterator[str]:
    """Find unknown functions and wrong numbers of arguments, which jmespath reports only when it runs."""
    from jmespath.functions import Functions

    table: dict[str, Any] = vars(Functions)["FUNCTION_TABLE"]
    nodes = [tree]
    while nodes:
        node = nodes.pop()
        nodes.extend(child for child in node["children"] if isinstance(child, dict))
        if node["type"] != "function_expression":
            continue
        name, given = node["value"], len(node["children"])
        if name not in table:
            yield f"calls {name}(), which JMESPath does not have.{did_you_mean(name, table)}"
            continue
        signature = table[name]["signature"]
        if given < len(signature) or (given > len(signature) and not signature[-1].get("variadic")):
            yield f"gives {name}() {given} argument(s), but it takes {len(signature)}."


def _literal_faults(source: str) -> Iterator[str]:
    """Find ``ok == false`` and ``state == "failed"``: valid JMESPath that compares with a missing field."""
    from jmespath.lexer import Lexer

    tokens: list[Any] = list(Lexer().tokenize(source))
    for before, (token, after) in zip(tokens, pairwise(tokens[1:]), strict=False):
        if before["type"] not in ("eq", "ne") or after["type"] in ("dot", "lbracket", "lparen"):
            continue
        name = token["value"]
        if token["type"] == "unquoted_identifier" and name.lower() in _CONSTANTS:
            yield f"compares with a field named {name}. For the constant, write `{_CONSTANTS[name.lower()]}`."
        elif token["type"] == "quoted_identifier":
            yield (
                f"""compares with a field named "{name}". For the text, write '{name}'; """
                f"""for the field, write @."{name}"."""
            )
