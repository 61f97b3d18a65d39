"""From a :class:`ToolResult` to the value that a task returns: pick the text, parse, check, select."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError, MCPError, MCPOutputError, MCPToolError
from airflow_provider_mcp.results.error_sentences import is_error_message, is_only_an_error
from airflow_provider_mcp.results.excerpts import cut, show, unreadable
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import container_or_text
from airflow_provider_mcp.results.tool_result import ToolResult, is_value_from_text, texts_of

OPTIONS = ("parser", "select", "fail_if", "parse_from", "retry_if")
_SEEMS_AN_ERROR = "The result reads as an error message, though the tool did not mark it as one."


class Shaping:
    """
    How a result is read. Every caller takes all of these options, and hands them on as this one object.

    :param parser: Reads the result's text. Without one, the default value is used.
    :param select: JMESPath that picks from the value.
    :param fail_if: JMESPath that, when true of the value before ``select``, marks the call as failed.
    :param parse_from: JMESPath that picks the text to be read.
    :param retry_if: JMESPath that says that the tool refused and did nothing.
    """

    def __init__(
        self,
        parser: Callable[[str], Any] | None = None,
        select: str | None = None,
        fail_if: str | None = None,
        parse_from: str | None = None,
        retry_if: str | None = None,
    ) -> None:
        if parser is not None:
            _check_parser(parser)
        self._parser, self.select = parser, select
        self._select = _expression("select", select)
        self._fail_if = _expression("fail_if", fail_if)
        self._parse_from = _expression("parse_from", parse_from)
        self._retry_if = _expression("retry_if", retry_if)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Shaping:
        """From a caller's options, among which may be others."""
        return cls(*map(options.get, OPTIONS))

    @property
    def has_refusals(self) -> bool:
        return self._retry_if is not None

    def apply(self, result: ToolResult) -> Any:
        """Return the shaped value, or raise if it cannot be parsed or ``fail_if`` holds."""
        return self.selected(self.checked(result))

    def checked(self, result: ToolResult) -> Any:
        value = self._parsed(result)
        if self._fail_if and self._fail_if.holds(value):
            raise MCPToolError(f"{self._fail_if} is true of the result: {show(value, 2000)}")
        return value

    def selected(self, value: Any) -> Any:
        return self._select.pick(value) if self._select else value

    def surprises(self, result: ToolResult) -> list[str]:
        found = [] if self._parse_from else _surprises_in(result, has_parser=self._parser is not None)
        if getattr(self._parser, "takes_errors_for_lines", False):
            text = _picked_text(self._parse_from, result) if self._parse_from else result.text
            if is_only_an_error(text):
                found.append(f"""{_SEEMS_AN_ERROR} To fail on it, set fail_if="starts_with([0], '...')".""")
        return found

    def refusal_in(self, said: ToolResult | str) -> str | None:
        """Say so if ``retry_if`` holds of a result, or of the text of a tool's error."""
        assert self._retry_if
        values = [said, container_or_text(said)] if isinstance(said, str) else [said.value]
        if not isinstance(said, str) and (self._parser or self._parse_from):
            with suppress(MCPError):  # A refusal seldom looks like the data.
                values.append(self._parsed(said))
        for value in values:
            # An expression that was written for the refusal need not fit the data.
            with suppress(MCPOutputError):
                if self._retry_if.holds(value):
                    return f"the tool refused, since {self._retry_if} is true of {show(value, 500)}."
        return None

    def _parsed(self, result: ToolResult) -> Any:
        if self._parse_from:
            text = _picked_text(self._parse_from, result)
            return _parse(self._parser, text) if self._parser else container_or_text(text)
        if self._parser is None:
            return result.value
        # With no rows, the SDKs send no block, and structured content that wraps the empty list.
        if getattr(self._parser, "gives_list", False) and not result.content and result.value in ([], None):
            return _parse(self._parser, "" if result.structured is not None else result.text)
        return _parse(self._parser, result.text)


def _surprises_in(result: ToolResult, *, has_parser: bool) -> list[str]:
    """Warn where the value may not be what it seems."""
    if not has_parser and isinstance(result.value, str) and is_error_message(result.value):
        return [f"""{_SEEMS_AN_ERROR} To fail on it, set fail_if="starts_with(@, '...')"."""]
    if len(result.content) < 2 or not (has_parser or is_value_from_text(result)):
        return []
    blocks, resources = texts_of(result)
    if blocks and resources:
        return [
            "The result's text and its embedded resource were joined. "
            "To get the resource alone, set parse_from='resources[0]'."
        ]
    texts = blocks or resources
    is_list = not has_parser and isinstance(result.value, list) and len(result.value) == len(texts) > 1
    if is_list and not isinstance(container_or_text(texts[0]), str):
        return [
            "The value is a list only because the tool sent several blocks. With one block it would not be, "
            "and with none it would be ''. parsers.Json(many=True) always gives a list."
        ]
    return []


def _expression(option: str, source: str | None) -> Expression | None:
    return None if source is None else Expression(source, option=option)


def _picked_text(expression: Expression, result: ToolResult) -> str:
    blocks, resources = texts_of(result)
    parts = {"value": result.value, "text": "\n".join(blocks), "resources": resources}
    picked = expression.pick(parts)
    if isinstance(picked, list) and all(isinstance(item, str) for item in picked):
        picked = "\n".join(picked)
    if not isinstance(picked, str):
        raise MCPOutputError(f"{expression} must pick a text, but picks {show(picked)} from {show(parts)}.")
    absent = {name for name, texts in (("text", blocks), ("resources", resources)) if not texts}
    if not picked and expression.fields_read() <= absent and not _is_empty(result):
        raise MCPOutputError(
            f"{expression} picks a part that the result lacks, so the tool may be reporting an error: "
            f"{show(parts)}. To read whichever part is there, write parse_from='resources || text'."
        )
    return picked


def _is_empty(result: ToolResult) -> bool:
    value = result.value.strip() if isinstance(result.value, str) else result.value
    is_blank = all(block.get("type", "text") == "text" for block in result.content)
    return is_blank and not "".join(texts_of(result)[0]).strip() and value in ("", [], {}, None)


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
