"""From a :class:`ToolResult` to the value that a task returns: pick the text, parse, check, select."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from airflow_provider_mcp.exceptions import MCPConfigError, MCPError, MCPOutputError, MCPToolError
from airflow_provider_mcp.results.error_sentences import is_error_message, is_only_an_error
from airflow_provider_mcp.results.excerpts import cut, show, unreadable
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.failure_signs import failure_field, seconds_in, stated_wait
from airflow_provider_mcp.results.json_text import container_or_text
from airflow_provider_mcp.results.tool_result import ToolResult, is_value_from_text, texts_of

OPTIONS = ("parser", "select", "fail_if", "parse_from", "retry_if", "retry_after", "allow_partial")
# The Python SDK puts this before the text of a tool's exception.
_SDK_PREFIX = r"^Error (?:executing|calling) tool \S+: "
_RESOURCE_ALONE = "To get the resource alone, set parse_from='resources[0]'."


class Refusal(NamedTuple):
    cause: str
    seconds: float | None


class Shaping:
    """
    How a result is read. Every caller takes all of these options, and hands them on as this one object.

    :param parser: Reads the result's text. Without one, the default value is used.
    :param select: JMESPath that picks from the value.
    :param fail_if: JMESPath that, when true of the value before ``select``, marks the call as failed.
    :param parse_from: JMESPath that picks the text to be read.
    :param retry_if: JMESPath that says that the tool refused and did nothing.
    :param retry_after: JMESPath that picks the seconds to wait from such a refusal.
    :param allow_partial: Whether one page of a longer list will do.
    """

    def __init__(
        self,
        parser: Callable[[str], Any] | None = None,
        select: str | None = None,
        fail_if: str | None = None,
        parse_from: str | None = None,
        retry_if: str | None = None,
        retry_after: str | None = None,
        allow_partial: bool | None = False,
    ) -> None:
        if parser is not None:
            _check_parser(parser)
        self._parser, self.select = parser, select
        self._select = _expression("select", select)
        self._fail_if = _expression("fail_if", fail_if)
        self._parse_from = _expression("parse_from", parse_from)
        self._retry_if = _expression("retry_if", retry_if)
        self._retry_after = _expression("retry_after", retry_after)
        if not isinstance(allow_partial, bool | None):
            raise MCPConfigError(f"allow_partial must be True or False, got {show(allow_partial)}.")
        self.allow_partial = bool(allow_partial)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Shaping:
        """From a caller's options, among which may be others."""
        return cls(*map(options.get, OPTIONS))

    @property
    def has_refusals(self) -> bool:
        return self._retry_if is not None

    @property
    def has_parser(self) -> bool:
        return self._parser is not None

    def checked(
        self, result: ToolResult, arguments: Collection[str] | None = None, until: Expression | None = None
    ) -> Any:
        """Return the parsed value, or raise if the result reports a failure. A sensor awaits ``until``."""
        if self._fail_if:
            if self._fail_if.holds(value := self._parsed(result)):
                raise MCPToolError(f"{self._fail_if} is true of the result: {show(value, 2000)}")
            return value
        self._refuse_failed_object(result.value, arguments, until)
        try:
            value = self._parsed(result)
        except MCPOutputError:
            _refuse_error_text(result, is_error_message)
            raise
        # Our other parsers tell an error from their data themselves.
        if not getattr(self._parser, "knows_errors", False):
            _refuse_error_text(result, is_only_an_error if self._parser else is_error_message)
        if value is not result.value:
            self._refuse_failed_object(value, arguments, until)
        return value

    def _refuse_failed_object(
        self, value: Any, arguments: Collection[str] | None, until: Expression | None
    ) -> None:
        # Salesforce puts its error in a list.
        is_listed = isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict)
        value = value[0] if is_listed and "errorCode" in value[0] else value
        name = failure_field(value, arguments or ()) if isinstance(value, dict) else None
        # An author who reads that very field knows of it.
        if name and not any(one and name in one.fields_read() for one in (until, self._select)):
            raise _unmarked(f"its field {name!r} says that it failed", value)

    def selected(self, value: Any) -> Any:
        return self._select.pick(value) if self._select else value

    def surprises(self, result: ToolResult) -> list[str]:
        """Where the value is right, and may not be what its reader expects another time."""
        if self._parser or self._parse_from or len(result.content) < 2 or not is_value_from_text(result):
            return []
        blocks, resources = texts_of(result)
        if blocks and resources:
            return [f"The result's text and its embedded resource were joined. {_RESOURCE_ALONE}"]
        texts = blocks or resources
        is_list = isinstance(result.value, list) and len(result.value) == len(texts) > 1
        if is_list and not isinstance(container_or_text(texts[0]), str):
            return [
                "The value is a list only because the tool sent several blocks. With one block it would not "
                "be, and with none it would be ''. parsers.Json(many=True) always gives a list."
            ]
        return []

    def refusal_in(self, said: ToolResult | str | dict[str, Any]) -> Refusal | None:
        """Say so if ``retry_if`` holds of a result, of the text of a tool's error, or of a JSON-RPC error."""
        assert self._retry_if
        if isinstance(said, dict):
            values = [*_readings(str(said.get("message"))), said, said.get("data")]
        elif isinstance(said, str):
            values = _readings(said)
        else:
            values = _readings(said.value) if isinstance(said.value, str) else [said.value]
            if self._parser or self._parse_from:
                with suppress(MCPError):  # A refusal seldom looks like the data.
                    values.append(self._parsed(said))
        if (value := _reading_that_refuses(self._retry_if, values)) is None:
            return None
        cause = f"the tool refused, since {self._retry_if} is true of {show(value, 500)}."
        return Refusal(cause, self._wait_in(values))

    def _wait_in(self, values: list[Any]) -> float | None:
        for value in values if self._retry_after else ():
            with suppress(MCPOutputError):
                if self._retry_after and (seconds := seconds_in(self._retry_after.search(value))) is not None:
                    return seconds
        # An object's fields say it more exactly than the text that spells them.
        ordered = sorted(values, key=lambda value: isinstance(value, str))
        return next((seconds for seconds in map(stated_wait, ordered) if seconds is not None), None)

    def _parsed(self, result: ToolResult) -> Any:
        if self._parse_from:
            text = _picked_text(self._parse_from, result)
            return _parse(self._parser, text) if self._parser else container_or_text(text)
        if self._parser is None:
            return result.value
        if len(result.content) > 1 and all(texts_of(result)):
            raise MCPOutputError(
                "the result has a text and an embedded resource, which the parser would read as one. "
                + _RESOURCE_ALONE
            )
        # With no rows, the SDKs send no block, and structured content that wraps the empty list.
        if getattr(self._parser, "gives_list", False) and not result.content and result.value in ([], None):
            return _parse(self._parser, "" if result.structured is not None else result.text)
        return _parse(self._parser, result.text)


def _refuse_error_text(result: ToolResult, is_error: Callable[[str], bool]) -> None:
    text = result.value
    if isinstance(text, dict) and len(text) == 1:  # An SDK has wrapped it, and no schema says so.
        text = text.get("result")
    # A resource is a file, whatever it opens with.
    if isinstance(text, str) and is_error(text) and not texts_of(result)[1]:
        raise _unmarked("it reads as an error message", text)


def _unmarked(sign: str, value: Any) -> MCPToolError:
    return MCPToolError(
        f"the tool did not mark its result as an error, but {sign}: {show(value, 2000)} "
        "If this is data, say with fail_if what a failure is. fail_if='`false`' lets every result pass."
    )


def _readings(text: str) -> list[Any]:
    bare = re.sub(_SDK_PREFIX, "", text)
    return [text, *[bare] * (bare != text), container_or_text(bare)]


def _reading_that_refuses(retry_if: Expression, values: list[Any]) -> Any:
    """``values`` are the readings of one answer."""
    verdicts = [(value, _verdict(retry_if, value)) for value in values if value is not None]
    true_of = [value for value, verdict in verdicts if verdict]
    # A test such as "!id" is true of every reading in which it finds nothing, so those prove nothing.
    if true_of and (_verdict(retry_if, {}) or _verdict(retry_if, "")):
        if any(verdict is False for _, verdict in verdicts):
            return None
        true_of = [value for value in true_of if retry_if.is_proven_by(value)]
    return true_of[0] if true_of else None


def _verdict(expression: Expression, value: Any) -> bool | None:
    # An expression that was written for the refusal need not fit the data.
    with suppress(MCPOutputError):
        return expression.holds(value)
    return None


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
