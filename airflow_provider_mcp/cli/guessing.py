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
from airflow_provider_mcp.results.page_signs import (
    fields_of,
    full_page_sign,
    is_page_size,
    missing_rows_sign,
    next_page_sign,
    plain,
)
from airflow_provider_mcp.results.paging import Cursor, Offset, PageNumber, PageWalk, Paging
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.tool_result import ToolResult, is_value_from_text
from airflow_provider_mcp.schema.argument_paths import argument_at, with_argument
from airflow_provider_mcp.schema.outline import Field, outline
from airflow_provider_mcp.schema.tool import Tool

MAX_CALLS = 16
_MAX_WALK = 5
_FAR = 10_000

_COUNTER = re.compile(r"(current)?(page(no|num|number|index)?|offset)|skip|start(at|index|row)?")
_CURSOR = re.compile(r".*(cursor|after|marker|(page|next|continuation|pagination)token)|continue|next(page)?")
_ID = re.compile(r"id|uuid|key|sha|gid")
_ROWS = re.compile(r".*(items|results|rows|records)|data|values|entries|nodes|edges|hits")
_NOT_ROWS = re.compile(r"errors|warnings|columns|.*cursors|links")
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
        self._call, self._fields = call, list(_leaves(tool.input_schema, tool.input_schema))
        self._results: dict[str, ToolResult | Exception] = {}
        self._refusal = ""
        if parser is None:
            self.parser = _parser_for(self._result(arguments), parse_from)
        self.value = self._value(arguments)
        path = _rows_in(self.value)
        self.rows = path or "@"
        self.sample = self._page(arguments) if path else []
        if path:
            self._find_paging()
        else:
            self.doubts.append("no list of rows was found. If the text holds them, name a parser.")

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

    def _find_paging(self) -> None:
        cursors = [field for field in self._fields if _CURSOR.fullmatch(_name(field))]
        pagers = cursors + [field for field in self._fields if _COUNTER.fullmatch(_name(field))]
        for arguments in (self.arguments, *self._smaller()):
            for field in pagers:
                with suppress(*_REFUSALS):
                    for paging in self._candidates(field, arguments):
                        if self._is_proven(paging, arguments):
                            self._settle(paging, arguments)
                            return
        defaults = {field.name: field.schema.get("default") for field in self._fields}
        sign = missing_rows_sign(self.value) or full_page_sign(
            len(self.sample), {**defaults, **self.arguments}
        )
        if pagers:
            names = ", ".join(repr(field.name) for field in pagers)
            why = self._refusal if len(self.sample) > 1 else "Try arguments that match more rows."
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
            if is_page_size(_name(field)) and len(self.sample) > 1:
                least = field.schema.get("minimum")
                size = max(min(2, len(self.sample) - 1), least if type(least) is int else 1)
                yield with_argument(self.arguments, field.name, size)

    def _candidates(self, field: Field, arguments: Arguments) -> Iterator[Paging]:
        value, rows = self._value(arguments), self._page(arguments)
        more = next(_more_flags(value), None)
        is_counter = _COUNTER.fullmatch(_name(field))
        if not is_counter or not {"integer", "number"} & set(field.types):
            for path, item in fields_of(value):
                name, source = plain(path[-1]), _path(path)
                is_next = _CURSOR.fullmatch(name) or name == _name(field) or name.startswith("next")
                is_back = re.search("prev|start|before", name)
                if is_next and not is_back and type(item) in (str, int) and item:
                    # Redis ends on the cursor with which it starts.
                    end = f"{source} != `0`" if type(item) is int and "next" not in name else None
                    yield Cursor(field.name, next=source, more=more or end)
            for key, item in rows[-1].items() if rows and isinstance(rows[-1], dict) else ():
                if item and (_ID.fullmatch(plain(key)) or plain(key) == "cursor") and not is_counter:
                    yield Cursor(field.name, next=f"{self.rows.lstrip('@')}[-1].{_path([key])}", more=more)
        given = argument_at(arguments, field.name)
        if not rows or type(given or 0) is not int or not (is_counter or _name(field) == "cursor"):
            return
        # The name does not tell rows from pages, nor where the count starts. One step does.
        start = given or 0
        old, new = _ids(rows), _ids(self._page(with_argument(arguments, field.name, start + 1)))
        if new == old:
            yield PageNumber(field.name, first=start + 1, more=more)
        elif new[: len(old) - 1] == old[1:] and (len(old) > 1 or "page" not in _name(field)):
            yield Offset(field.name, more=more)
        else:
            yield PageNumber(field.name, first=start, more=more)

    def _is_proven(self, paging: Paging, arguments: Arguments) -> bool:
        """Whether a second page has only new rows, and the two agree with the call that asked for none."""
        walk, pages = self._walk(paging, arguments), []
        try:
            while len(pages) < 2 and walk.pages < _MAX_WALK and not walk.is_over:
                if rows := walk.take(self._value(walk.arguments)):
                    pages.append(_ids(rows))
        except _REFUSALS as error:
            self._refusal = self._refusal or f"A try ended with: {error}"
        if len(pages) < 2 or set(pages[0]) & set(pages[1]):
            return False
        return all(
            ours == theirs for ours, theirs in zip(pages[0] + pages[1], _ids(self.sample), strict=False)
        )

    def _walk(self, paging: Paging, arguments: Arguments) -> PageWalk:
        if isinstance(paging, PageNumber):
            arguments = _without(arguments, paging.argument)
        return PageWalk(paging, self.rows, arguments)

    def _settle(self, paging: Paging, arguments: Arguments) -> None:
        if argument_at(self.arguments, paging.argument):
            self.notes.append(f"The list starts at the {paging.argument!r} that you gave.")
        if not isinstance(paging, Cursor):
            paging = self._with_end(paging, arguments)
        if isinstance(paging, PageNumber):
            self.arguments = _without(self.arguments, paging.argument)
        self.paging = paging
        self.notes.append("Proven: a second page came, with other rows.")

    def _with_end(self, paging: PageNumber | Offset, arguments: Arguments) -> Paging:
        """Look at the far end: a total may count something else, and an empty page may be no list."""
        size = len(self._page(arguments))

        def at(row: int) -> Arguments:
            position = row if isinstance(paging, Offset) else paging.first + row // size
            return with_argument(arguments, paging.argument, position)

        for path, total in fields_of(self._value(arguments)):
            if (
                type(total) is int
                and total > size
                and re.fullmatch("total(?!.*page).*|count", plain(path[-1]))
            ):
                with suppress(*_REFUSALS):
                    last = len(self._page(at(total - 1)))
                    if last == (1 if isinstance(paging, Offset) else (total - 1) % size + 1):
                        return replace(paging, total=_path(path))
        if not paging.more:
            try:
                self._page(at(_FAR * size))
            except _REFUSALS as error:
                self.doubts.append(
                    f"a page past the end is no empty list, so the task may fail there: {error}"
                )
        return paging


def _parser_for(result: ToolResult, parse_from: str | None) -> Parser | None:
    value = Shaping(parse_from=parse_from).checked(result)
    if not parse_from and is_value_from_text(result):
        has_blocks = isinstance(value, list) and len(value) == len(result.content) > 1
        is_one_row = isinstance(value, dict) and _rows_in(value) is None and _ids([value]) != [repr(value)]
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
        path: (bool(item) and isinstance(item[0], dict), bool(_ROWS.fullmatch(plain(path[-1]))), len(item))
        for path, item in fields_of(value)
        if isinstance(item, list) and not _NOT_ROWS.fullmatch(plain(path[-1]))
    }
    return _path(max(lists, key=lists.__getitem__)) if lists else None


def _more_flags(value: Any) -> Iterator[str]:
    for path, flag in fields_of(value):
        if isinstance(flag, bool) and next_page_sign({"": [], path[-1]: flag}):
            yield _path(path) if flag else f"{_path(path)} == `false`"


def _ids(rows: list[Any]) -> list[str]:
    """By id where there is one: a score or an age would make the same row look new."""
    keys = [
        [key for key in row if _ID.fullmatch(plain(key))] if isinstance(row, dict) else [] for row in rows
    ]
    return [repr([row[k] for k in own] if own else row) for row, own in zip(rows, keys, strict=True)]


def _leaves(schema: dict[str, Any], root: dict[str, Any], prefix: str = "") -> Iterator[Field]:
    for field in outline({**root, "properties": schema["properties"], "required": []} if prefix else root):
        if field.name and "." not in field.name:
            yield (named := field._replace(name=prefix + field.name))
            if "properties" in field.schema and prefix.count(".") < 2:
                yield from _leaves(field.schema, root, f"{named.name}.")


def _name(field: Field) -> str:
    return plain(field.name.rpartition(".")[2])


def _path(keys: tuple[str, ...] | list[str]) -> str:
    # An expression that holds "{{" is refused as a template.
    quoted = (k if k.isascii() and k.isidentifier() else json.dumps(k).replace("{", r"\u007b") for k in keys)
    return ".".join(quoted)


def _without(arguments: Arguments, name: str) -> Arguments:
    top, _, rest = name.partition(".")
    if rest and isinstance(arguments.get(top), Mapping):
        return {**arguments, top: _without(arguments[top], rest)}
    return {key: value for key, value in arguments.items() if key != name}
