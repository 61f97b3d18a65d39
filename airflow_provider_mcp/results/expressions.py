"""The JMESPath expressions of ``select``, ``fail_if`` and ``until``."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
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
        try:
            self._compiled = jmespath.compile(source)
        except (ValueError, RecursionError) as error:
            raise MCPConfigError(f"{self} is not valid JMESPath: {cut(str(error))}") from None
        if faults := [*_call_faults(self._compiled.parsed), *_literal_faults(source)]:
            raise MCPConfigError(f"{self} {faults[0]}")

    def __repr__(self) -> str:
        return f"{self.option}={self.source!r}"

    def search(self, value: Any) -> Any:
        """Return what the expression picks from the value: None where a field is missing."""
        try:
            return self._compiled.search(value)
        # jmespath lets Python's own errors out, as when it compares a string with a number.
        except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
            raise MCPOutputError(
                f"{self} cannot be applied to the result: {_cause(error)}. The value was: {show(value)}"
            ) from None

    def holds(self, value: Any) -> bool:
        """Say whether the expression is true. As in JMESPath, 0 is true and an empty string is false."""
        found = self.search(value)
        if isinstance(found, str | list | dict):
            return bool(found)
        return found is not None and found is not False


def _cause(error: Exception) -> str:
    from jmespath.exceptions import JMESPathTypeError

    if isinstance(error, JMESPathTypeError):  # Its own message holds the whole value.
        return f"{error.function_name}() takes {' or '.join(error.expected_types)}, got {error.actual_type}"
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
