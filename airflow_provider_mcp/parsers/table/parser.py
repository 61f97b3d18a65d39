"""Records from a table, in whichever form it is written."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.parsers.base import (
    AllowEmpty,
    Parser,
    check_complete,
    check_not_announced_as_part,
    clean,
    lines,
    names,
)
from airflow_provider_mcp.parsers.field_types import FieldTypes, Types
from airflow_provider_mcp.parsers.table.aligned import read_aligned
from airflow_provider_mcp.parsers.table.delimited import read_delimited, read_toon
from airflow_provider_mcp.parsers.table.header import check_header, is_error, is_sentence
from airflow_provider_mcp.parsers.table.rows import (
    Found,
    NoTableError,
    NotATableError,
    Row,
    check_footer,
    split_footer,
    table_in_block,
)
from airflow_provider_mcp.parsers.table.ruled import read_ruled
from airflow_provider_mcp.results.error_sentences import is_error_message
from airflow_provider_mcp.results.excerpts import show, unreadable

_EXPANDED = re.compile(r"^[+┌├]?[-─]\[ RECORD \d++ \]", re.MULTILINE)


class Table(Parser):
    """
    Gives a list with one object for each row of a table.

    It reads CSV, TSV, Markdown, boxes, ``psql``'s form, columns aligned with spaces, and TOON. A title above
    the header is skipped, and so are the spaces around a cell. A table that shows signs of being
    incomplete is an error.

    :param delimiter: The character between cells. By default it is found: a comma, semicolon, tab or ``|``.
    :param columns: The names of the columns, for a table that has no header. They replace a header that
        has a rule under it.
    :param skip_lines: How many lines at the top are no part of the table.
    :param types: Maps a column to ``int``, ``float``, ``bool``, ``date``, their names, or any callable.
        The header may have the name in another letter case; the rows have it as it is written here.
    :param allow_empty: ``True``, or a regex that the text must match, makes a text with no table ``[]``.
    """

    gives_list = True

    def __init__(
        self,
        *,
        delimiter: str | None = None,
        columns: Sequence[str] | None = None,
        skip_lines: int = 0,
        types: Types | None = None,
        allow_empty: bool | str | re.Pattern[str] = False,
    ) -> None:
        is_character = isinstance(delimiter, str) and len(delimiter) == 1 and delimiter not in '"\r\n'
        if delimiter is not None and not is_character:
            raise MCPConfigError(f"delimiter must be one character, such as ';', got {show(delimiter)}.")
        if not isinstance(skip_lines, int) or skip_lines < 0:
            raise MCPConfigError(f"skip_lines must be a number of lines, got {show(skip_lines)}.")
        self._delimiter = delimiter
        self._columns = names(columns, option="columns")
        self._skip_lines = skip_lines
        self._types = FieldTypes(types)
        if self._columns:
            self._types.require(self._columns)
        self._empty = AllowEmpty(allow_empty, gives_list=True)
        super().__init__(
            delimiter=delimiter,
            columns=self._columns,
            skip_lines=skip_lines,
            types=self._types.converters,
            allow_empty=allow_empty,
        )

    def __call__(self, text: str) -> list[dict[str, Any]]:
        # Skipped lines are blanked, not removed, so that errors give the line numbers that the user sees.
        *skipped, rest = clean(text).split("\n", self._skip_lines)
        try:
            table = self._read("\n" * len(skipped) + rest if len(skipped) == self._skip_lines else "")
            # With no header to miss, "Nothing found" would pass for a row.
            if not table.header and len(table.rows) == 1 and self.options.get("allow_empty") is not True:
                with suppress(MCPOutputError):
                    return self._empty.no_match("", text)
            if top := table.header or next(iter(table.rows), None):
                check_not_announced_as_part("\n".join(islice(lines(rest), top.line - len(skipped) - 1)))
            columns = self._names(table, text)
            if len(columns) == 1 and not table.marked:
                _check_no_gaps(table, text)
            return self._records(columns, table.rows)
        except NoTableError as error:
            return self._empty.no_match(str(error), text)
        except NotATableError as error:
            raise unreadable(str(error), text) from None

    def _read(self, text: str) -> Found:
        if _EXPANDED.search(text):
            raise NotATableError(
                "the text is psql's expanded display, with a line for each cell. Turn off -x or \\x, "
                "or read it with Regex(many=True)."
            )
        if table := read_toon(text) or (self._delimiter in (None, "|") and read_ruled(text)):
            return table
        if (body := table_in_block(text)) is not text:
            check_complete(text.rpartition("```")[2])
        text, footer = split_footer(body)
        _check_edges(text)
        delimiter = self._delimiter or ("," if len(self._columns) == 1 else None)
        table = None if delimiter else read_aligned(text, has_header=not self._columns, counted=bool(footer))
        table = table or read_delimited(text, delimiter, has_header=not self._columns)
        counted = check_footer(footer, len(table.rows))
        return table._replace(marked=table.marked or (counted and not table.rows))

    def _names(self, table: Found, text: str) -> list[str]:
        header, rows, marked = table
        if self._columns:
            first = rows[0].cells if rows and not header else None
            is_lone_cell = first and len(rows) == len(first) == 1 < len(self._columns)
            is_apology = (
                first and len(rows) == 1 and is_error_message(text) and is_sentence(first, text, alone=True)
            )
            if first and (
                is_lone_cell or ((is_error(first[0]) or is_apology) and not self._types.converters)
            ):
                raise NoTableError(f"line {rows[0].line} reads as a message, not as a row.")
            return self._columns
        if not header:
            raise NotATableError("the table has no header. Name its columns with columns=.")
        columns = self._types.respell(_column_names(header, rows))
        fault = self._types.missing_from(columns)
        # A line that has the names in types is the header, however it looks.
        if not marked and (fault or not self._types.converters):
            check_header(header, rows, text, may_be_alone=bool(self._delimiter))
        if fault:
            raise NotATableError(fault)
        for name, count in Counter(columns).items():
            if count > 1:
                skip = "" if marked else f" and skip_lines={header.line}"
                raise NotATableError(
                    f"the header on line {header.line} has the column {show(name, 100)} {count} times. "
                    f"Name the columns yourself, with columns={skip}."
                )
        return columns

    def _records(self, columns: list[str], rows: list[Row]) -> list[dict[str, Any]]:
        # Each row is let go as its record is made, so that the table is never held twice.
        rows.reverse()
        records = []
        while rows:
            row = rows.pop()
            records.append(self._types.apply(_record(columns, row), "line", row.line))
        return records


def _column_names(header: Row, rows: list[Row]) -> list[str]:
    # Spreadsheets pad every row with empty cells.
    used = max(row.filled for row in (header, *rows))
    return [name or f"column_{number}" for number, name in enumerate(header.cells[:used], 1)]


def _check_edges(text: str) -> None:
    """With no border, a note that has a comma in it would pass for the header or a row."""
    text = text.strip()
    first, last = text.partition("\n")[0], text.rpartition("\n")[2]
    is_apart = text.startswith("\n\n", len(first)), text.endswith(f"\n\n{last}")
    for line, apart in zip((first, last), is_apart, strict=True):
        if apart or line.startswith("Showing "):
            check_not_announced_as_part(line)


def _check_no_gaps(table: Found, text: str) -> None:
    """With one column, a row of nulls is written as a blank line."""
    if not table.rows:
        return
    first, last = (table.header or table.rows[0]).line, table.rows[-1].line
    starts = {row.line for row in table.rows}
    for number, line in enumerate(lines(clean(text)), 1):
        # A blank line inside a quoted cell is not followed by the start of a row.
        if first < number < last and number + 1 in starts and not line.strip():
            raise NotATableError(
                f"line {number} is blank, which in a table of one column may be a null or no row. "
                "Ask the tool for a second column, or use Lines(), with keep_blank=True if it is a null."
            )


def _record(columns: list[str], row: Row) -> dict[str, Any]:
    if len(row.cells) < len(columns) or any(row.cells[len(columns) :]):
        raise NotATableError(
            f"line {row.line} has {len(row.cells)} cell(s), {show(row.cells, 200)}, but the table has "
            f"{len(columns)} column(s), {show(columns, 200)}. "
            "If those are not the columns, pass skip_lines= or delimiter=."
        )
    return dict(zip(columns, row.cells, strict=False))
