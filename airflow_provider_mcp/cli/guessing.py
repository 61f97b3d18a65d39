"""Guesses at a list tool's parser, rows and paging. There is no I/O here: the caller brings ``call``."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from airflow_provider_mcp import parsers
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPOutputError, MCPProtocolError, MCPToolError
from airflow_provider_mcp.paging import Cursor, Offset, PageNumber
from airflow_provider_mcp.paging.arguments import (
    arguments_of,
    cursors_in,
    last_name,
    paging_arguments,
    required_arguments,
)
from airflow_provider_mcp.paging.signs import (
    COUNTER,
    fields_of,
    full_page_sign,
    is_page_size,
    missing_rows_sign,
    next_page_sign,
)
from airflow_provider_mcp.paging.walk import PageWalk, Paging
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.names import bare_name
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.tool_result import ToolResult, is_value_from_text
from airflow_provider_mcp.schema.argument_paths import argument_at, with_argument
from airflow_provider_mcp.schema.outline import Field
from airflow_provider_mcp.schema.tool import Tool

MAX_CALLS = 16
_MAX_WALK = 5
_FAR = 10_000

_ID = re.compile(r"id|uuid|key|sha|gid")
_ROWS = re.compile(r".*(items|results|rows|records)|data|values|entries|nodes|edges|hits")
_NOT_ROWS = re.compile(r"errors|warnings|columns|.*cursors|links")
_TOTAL = re.compile(r"total(?!.*page).*|count")
_NOTHING = re.compile(r"No (\w+ )?(results|rows|items|records|data|matches)( found)?\.?")
# How a server turns down a wrong guess.
_REFUSALS = (MCPArgumentError, MCPOutputError, MCPProtocolError, MCPToolError)

Arguments = Mapping[str, Any]
Parser = Callable[[str], Any]


class Guess:
    """The options of an extract. ``doubts`` says what is not proven, and ``notes`` what else to know."""

    def __init__(
        self,
        tool: Tool,
        arguments: Arguments,
        call: Callable[[Arguments], ToolResult],
        parser: Parser | None = None,
        parse_from: str | None = None,
    ) -> None:
        self.arguments, self.parser, self.parse_from = arguments, parser, parse_from
        self.paging: Paging | None = None
        self.doubts: list[str] = []
        self.notes: list[str] = []
        self._call, self._fields = call, arguments_of(tool)
        self._required = required_arguments(tool)
        self._results: dict[str, ToolResult | Exception] = {}
        self._refusal, self._is_parser_ours = "", parser is None
        self._unrefuted: list[Paging] = []
        if parser is None:
            self.parser = _parser_for(self._result(arguments), parse_from)
        self.value = self._value(arguments)
        path = _rows_in(self.value)
        self.rows = path or "@"
        self.sample = self._page(arguments) if path else []
        if path:
            self._find_paging()
            self._doubt_rows()
        else:
            self.doubts.append(
                "no list of rows was found. If the text holds them, name a parser. "
                "If it is one row, add --parser json --many."
            )

    def _result(self, arguments: Arguments) -> ToolResult:
        if (key := json.dumps(arguments, sort_keys=True)) not in self._results:
            if len(self._results) >= MAX_CALLS:
                raise MCPOutputError(f"the limit of {MAX_CALLS} calls is reached.")
            try:
                self._results[key] = self._call(arguments)
            except _REFUSALS as error:
                self._results[key] = error
        if isinstance(result := self._results[key], Exception):
            raise result
        return result

    def _value(self, arguments: Arguments) -> Any:
        return Shaping(self.parser, parse_from=self.parse_from).checked(self._result(arguments))

    def _page(self, arguments: Arguments) -> list[Any]:
        return PageWalk(None, self.rows, arguments).take(self._value(arguments))

    def _doubt_rows(self) -> None:
        lengths = [len(item) for _, item in fields_of(self.value) if isinstance(item, list)]
        if self.sample and not isinstance(self.sample[0], dict) and lengths.count(len(self.sample)) > 1:
            self.doubts.append("the result seems to have a list for each column, and rows picks only one.")
        if self.paging is None and _has_id(self.value) and not _ROWS.fullmatch(bare_name(self.rows)):
            self.doubts.append("the result may itself be one row. If so, add --parser json --many.")

    def _find_paging(self) -> None:
        pagers = paging_arguments(self._fields)
        for arguments in (self.arguments, *self._smaller()):
            for field in pagers:
                with suppress(*_REFUSALS):
                    for paging in self._candidates(field, arguments):
                        if self._is_proven(paging, arguments):
                            self._adopt(self._with_end(paging, field, arguments))
                            self.notes.append("A second page came, with other rows.")
                            return
        defaults = {field.name: field.schema.get("default") for field in self._fields}
        sign = missing_rows_sign(self.value) or full_page_sign(
            len(self.sample), {**defaults, **self.arguments}
        )
        if pagers:
            names = ", ".join(repr(field.name) for field in pagers)
            if self._unrefuted:
                self._adopt(self._unrefuted[0])
            is_short = self._unrefuted or not self._refusal
            why = "Try arguments that match more rows." if is_short else self._refusal
            self.doubts.append(f"the tool seems to page by {names}, but no second page was seen. {why}")
        elif sign:
            self.doubts.append(f"no argument for paging was found, but more rows may follow: {sign}.")
        elif not self.sample:
            self.doubts.append("no rows came. Try arguments that match some.")
        else:
            self.notes.append("No argument for paging was found, and the result shows no sign of more rows.")

    def _smaller(self) -> Iterator[Arguments]:
        """A list that fits into one page shows its paging only on smaller ones."""
        for field in self._fields:
            if is_page_size(last_name(field)) and len(self.sample) > 1:
                least = field.schema.get("minimum")
                size = max(min(2, len(self.sample) - 1), least if type(least) is int else 1)
                yield with_argument(self.arguments, field.name, size)

    def _candidates(self, field: Field, arguments: Arguments) -> Iterator[Paging]:
        value, rows = self._value(arguments), self._page(arguments)
        more = next(_more_flags(value), None)
        is_counter = COUNTER.fullmatch(last_name(field))
        if not is_counter or not {"integer", "number"} & set(field.types):
            for path, item in cursors_in(value, field):
                # Redis ends on the cursor with which it starts.
                end = (
                    f"{_path(path)} != `0`"
                    if type(item) is int and "next" not in bare_name(path[-1])
                    else None
                )
                yield (cursor := Cursor(field.name, next=_path(path), more=more or end))
                if any(not is_page_size(name) and name not in self._required for name in arguments):
                    yield replace(cursor, alone=True)
            for key, item in rows[-1].items() if rows and isinstance(rows[-1], dict) else ():
                if item and (_ID.fullmatch(bare_name(key)) or bare_name(key) == "cursor") and not is_counter:
                    yield Cursor(field.name, next=f"{self.rows.lstrip('@')}[-1].{_path([key])}", more=more)
        given = argument_at(arguments, field.name)
        if not rows or type(given or 0) is not int or not (is_counter or last_name(field) == "cursor"):
            return
        # The name does not tell rows from pages, nor where the count starts. One step does.
        start = given or 0
        old, new = _ids(rows), _ids(self._page(with_argument(arguments, field.name, start + 1)))
        sizes = [one for one in self._fields if is_page_size(last_name(one))]
        size = argument_at(arguments, sizes[0].name) or sizes[0].schema.get("default") if sizes else None
        if (
            type(size) is int
            and size > len(rows)
            and "page" not in last_name(field)
            and self._hides_rows(field, arguments)
        ):
            yield Offset(field.name, more=more, step=size)
        elif new == old:
            yield PageNumber(field.name, first=start + 1, more=more)
        elif new[: len(old) - 1] == old[1:] and (len(old) > 1 or "page" not in last_name(field)):
            yield Offset(field.name, more=more)
        else:
            yield PageNumber(field.name, first=start, more=more)

    def _hides_rows(self, field: Field, arguments: Arguments) -> bool:
        """Whether a page that starts after as many rows as came has some of them again."""
        rows = self._page(arguments)
        after = with_argument(arguments, field.name, (argument_at(arguments, field.name) or 0) + len(rows))
        return bool(set(_ids(rows)) & set(_ids(self._page(after))))

    def _is_proven(self, paging: Paging, arguments: Arguments) -> bool:
        """Whether a second page has only new rows, and the two agree with the call that asked for none."""
        walk = self._walk(paging, arguments)
        pages: list[list[str]] = []
        try:
            while len(pages) < 2 and walk.pages < _MAX_WALK and not walk.is_over:
                if rows := walk.take(self._value(walk.arguments)):
                    pages.append(_ids(rows))
        except _REFUSALS as error:
            self._refusal = self._refusal or f"A try ended with: {error}"
        if walk.is_over and len(pages) < 2 and not missing_rows_sign(self.value):
            self._unrefuted.append(paging)
        if len(pages) < 2 or set(pages[0]) & set(pages[1]):
            return False
        return all(
            ours == theirs for ours, theirs in zip(pages[0] + pages[1], _ids(self.sample), strict=False)
        )

    def _walk(self, paging: Paging, arguments: Arguments) -> PageWalk:
        if isinstance(paging, PageNumber):
            arguments = _without(arguments, paging.argument)
        # It stops after two pages, and its own comparison of them is the proof.
        return PageWalk(paging, self.rows, arguments, required=self._required, is_checked=False)

    def _adopt(self, paging: Paging) -> None:
        if given := argument_at(self.arguments, paging.argument):
            self.notes.append(f"The list starts at the {paging.argument!r} that you gave.")
        if given == 1 and not isinstance(paging, Cursor):
            with suppress(*_REFUSALS):
                before = self._page(with_argument(self.arguments, paging.argument, 0))
                if before and _ids(before) != _ids(self.sample):
                    self.doubts.append(
                        f"{paging.argument}=0 gives other rows. For the whole list, start there."
                    )
        if isinstance(paging, PageNumber):
            self.arguments = _without(self.arguments, paging.argument)
        self.paging = paging

    def _with_end(self, paging: Paging, field: Field, arguments: Arguments) -> Paging:
        """Look at the far end: a total may count something else, and an empty page may be no list."""
        if not isinstance(paging, PageNumber | Offset) or getattr(paging, "step", None):
            return paging
        value, size = self._value(arguments), len(self._page(arguments))

        def position(row: int) -> int:
            return row if isinstance(paging, Offset) else paging.first + row // size

        # A total counts from the list's start, and PageWalk from the first page that it reads.
        starts_later = isinstance(paging, PageNumber) and paging.first > 1
        for path, total in () if starts_later else fields_of(value):
            if type(total) is int and total > size and _TOTAL.fullmatch(bare_name(path[-1])):
                came, due = 0, 1 if isinstance(paging, Offset) else (total - 1) % size + 1
                with suppress(*_REFUSALS):
                    came = len(self._page(with_argument(arguments, field.name, position(total - 1))))
                if came < due and (sign := missing_rows_sign(value)) and sign.path == path:
                    self.doubts.append(f"the last of {total:,} rows did not come. Ask for a narrower range.")
                elif came != due:
                    continue
                return replace(paging, total=_path(path))
        if not paging.more:
            most, far = field.schema.get("maximum"), position(_FAR * size)
            self._read_end(with_argument(arguments, field.name, min(far, most) if type(most) is int else far))
        return paging

    def _read_end(self, arguments: Arguments) -> None:
        try:
            text = self._result(arguments).text.strip()
            if self._is_parser_ours and isinstance(self.parser, parsers.Table) and _NOTHING.fullmatch(text):
                self.parser = parsers.Table(allow_empty=f"^{re.escape(text)}$")
            value = self._value(arguments)
            # With a field that the full pages lack, it may be an error in the place of the rows.
            is_bare = isinstance(value, dict) and self.rows != "@" and value.keys() <= self.value.keys()
            if is_bare and Expression(self.rows, option="rows").search(value) is None:
                self.rows += " || `[]`"
            if self._page(arguments):
                self.doubts.append("a far page still has rows. If the list has no end there, the task fails.")
        except _REFUSALS as error:
            self.doubts.append(f"a page past the end is no empty list, so the task may fail there: {error}")


def _parser_for(result: ToolResult, parse_from: str | None) -> Parser | None:
    value = Shaping(parse_from=parse_from).checked(result)
    if not parse_from and is_value_from_text(result):
        has_blocks = isinstance(value, list) and len(value) == len(result.content) > 1
        is_one_row = _has_id(value) and _rows_in(value) is None
        if has_blocks or is_one_row or not result.content:
            return parsers.Json(many=True)
    if isinstance(value, str):
        for parser in (
            parsers.Python(),
            parsers.Json(),
            parsers.Json(many=True),
            parsers.Yaml(),
            parsers.Table(),
        ):
            with suppress(MCPOutputError):
                if _rows_in(parser(value)):
                    return parser
    return None


def _rows_in(value: Any) -> str | None:
    if isinstance(value, list):
        return "@"
    lists = {
        path: (
            bool(item) and isinstance(item[0], dict),
            bool(_ROWS.fullmatch(bare_name(path[-1]))),
            len(item),
        )
        for path, item in fields_of(value)
        if isinstance(item, list) and not _NOT_ROWS.fullmatch(bare_name(path[-1]))
    }
    return _path(max(lists, key=lists.__getitem__)) if lists else None


def _more_flags(value: Any) -> Iterator[str]:
    for path, flag in fields_of(value):
        if isinstance(flag, bool) and next_page_sign({"": [], path[-1]: flag}):
            yield _path(path) if flag else f"{_path(path)} == `false`"


def _ids(rows: list[Any]) -> list[str]:
    """By id where there is one: a score or an age would make the same row look new."""
    return [
        repr([row[k] for k in row if _ID.fullmatch(bare_name(k))] if _has_id(row) else row) for row in rows
    ]


def _has_id(row: Any) -> bool:
    return isinstance(row, dict) and any(_ID.fullmatch(bare_name(key)) for key in row)


def _path(keys: tuple[str, ...] | list[str]) -> str:
    # An expression that holds "{{" is refused as a template.
    quoted = (k if k.isascii() and k.isidentifier() else json.dumps(k).replace("{", r"\u007b") for k in keys)
    return ".".join(quoted)


def _without(arguments: Arguments, name: str) -> Arguments:
    top, _, rest = name.partition(".")
    if rest and isinstance(arguments.get(top), Mapping):
        return {**arguments, top: _without(arguments[top], rest)}
    return {key: value for key, value in arguments.items() if key != name}
