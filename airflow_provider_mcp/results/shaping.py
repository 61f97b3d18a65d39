"""From a :class:`ToolResult` to the value that a task returns: parse, check, select."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.exceptions import MCPConfigError, MCPError, MCPToolError
from airflow_provider_mcp.results.excerpts import cut, show, unreadable
from airflow_provider_mcp.results.expressions import Expression

if TYPE_CHECKING:
    from airflow_provider_mcp.results.tool_result import ToolResult


class Shaping:
    """
    The options that shape a result, checked when the DAG is parsed.

    :param parser: Reads the result's text. Without one, the default value is used.
    :param select: JMESPath that picks from the value.
    :param fail_if: JMESPath that, when true of the value before ``select``, marks the call as failed.
    """

    def __init__(
        self,
        parser: Callable[[str], Any] | None = None,
        select: str | None = None,
        fail_if: str | None = None,
    ) -> None:
        if parser is not None:
            _check_parser(parser)
        self._parser = parser
        self._select = None if select is None else Expression(select, option="select")
        self._fail_if = None if fail_if is None else Expression(fail_if, option="fail_if")

    def apply(self, result: ToolResult) -> Any:
        """Return the shaped value, or raise if it cannot be parsed or ``fail_if`` holds."""
        return self.selected(self.checked(result))

    def checked(self, result: ToolResult) -> Any:
        value = result.value if self._parser is None else _parse(self._parser, result.text)
        if self._fail_if and self._fail_if.holds(value):
            raise MCPToolError(f"{self._fail_if} is true of the result: {show(value, 2000)}")
        return value

    def selected(self, value: Any) -> Any:
        return self._select.search(value) if self._select else value


def _check_parser(parser: object) -> None:
    if not callable(parser):
        raise MCPConfigError(
            f"parser must be a callable that takes the text, such as parsers.Json(), got {show(parser)}."
        )
    # A class such as int is a fine parser; one whose instances are callable was meant to be built first.
    if isinstance(parser, type) and any("__call__" in vars(base) for base in parser.__mro__):
        raise MCPConfigError(f"parser is the class {parser.__name__}. Write {parser.__name__}(...).")
    if inspect.iscoroutinefunction(parser):
        raise MCPConfigError("parser must be a plain function, not an async one.")


def _parse(parser: Callable[[str], Any], text: str) -> Any:
    try:
        value = parser(text)
        # A generator does its work, and fails, only when it is read.
        return list(value) if isinstance(value, Iterator) else value
    except MCPError:
        raise
    except Exception as error:
        name = getattr(parser, "__name__", type(parser).__name__)
        cause = f"parser {name} raised {type(error).__name__}: {cut(str(error), 300).rstrip('.')}."
        raise unreadable(cause, text) from error
