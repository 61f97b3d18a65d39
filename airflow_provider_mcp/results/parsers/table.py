"""Records from a table: CSV, TSV or Markdown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.results.excerpts import show, unreadable
from airflow_provider_mcp.results.parsers.base import Parser, clean, names
from airflow_provider_mcp.results.parsers.field_types import FieldTypes, Types
from airflow_provider_mcp.results.parsers.table_rows import (
    NotATableError,
    Row,
    delimited_rows,
    find_delimiter,
    markdown_rows,
    unfenced,
    without_title,
)


class Table(Parser):
    """
    Gives a list with one object for each row of a CSV, TSV or Markdown table.

    A title above the header and blank rows are skipped, and so are the spaces around a cell. A row with
    too many or too few cells is an error.

    :param delimiter: The character between cells. By default it is found: a comma, semicolon, tab or ``|``.
    :param columns: The names of the columns, for a table that has no header. They replace the header of
        a Markdown table.
    :param skip_lines: How many lines at the top are no part of the table.
    :param types: Maps a column to ``int``, ``float``, ``bool``, ``date``, their names, or any callable.
    """

    def __init__(
        self,
        *,
        delimiter: str | None = None,
        columns: Sequence[str] | None = None,
        skip_lines: int = 0,
        types: Types | None = None,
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
        super().__init__(
            delimiter=delimiter, columns=self._columns, skip_lines=skip_lines, types=self._types.converters
        )

    def __call__(self, text: str) -> list[dict[str, Any]]:
        # Skipped lines are blanked, not removed, so that errors give the line numbers that the user sees.
        *skipped, rest = clean(text).split("\n", self._skip_lines)
        try:
            header, rows = self._read("\n" * len(skipped) + rest if len(skipped) == self._skip_lines else "")
            columns = self._columns or _column_names(header, rows)
            if fault := self._types.missing_from(columns):
                raise NotATableError(fault)
            return [self._types.apply(_record(columns, row), "line", row.line) for row in rows]
        except NotATableError as error:
            raise unreadable(str(error), text) from None

    def _read(self, text: str) -> tuple[Row, list[Row]]:
        if self._delimiter in (None, "|") and (rows := markdown_rows(text)):
            return rows[0], rows[1:]
        text = unfenced(text)
        delimiter = self._delimiter or ("," if len(self._columns) == 1 else find_delimiter(text))
        rows = delimited_rows(text, delimiter)
        if not rows:
            raise NotATableError("no table was found.")
        if self._columns:
            return Row(0, self._columns), rows
        header, *body = without_title(rows)
        # "Sorry, nothing found" is a header without rows too, unless the user said what to expect.
        expected = self._types.converters or (self._delimiter and len(rows) == 1 and header.filled > 1)
        if not body and not expected:
            raise NotATableError(
                f"line {header.line} could be a header, but no row follows. "
                "If an empty table is a fine result, name a column in types=."
            )
        return header, body


def _column_names(header: Row, rows: list[Row]) -> list[str]:
    cells = list(header.cells)
    # Spreadsheets pad every row with empty cells.
    used = max((row.filled for row in rows), default=0)
    del cells[max(header.filled, used) :]
    columns = [name or f"column_{number}" for number, name in enumerate(cells, 1)]
    for name, count in Counter(columns).items():
        if count > 1:
            raise NotATableError(
                f"the header on line {header.line} has the column {show(name, 100)} {count} times. "
                f"Name the columns yourself, with columns= and skip_lines={header.line}."
            )
    return columns


def _record(columns: list[str], row: Row) -> dict[str, Any]:
    if len(row.cells) < len(columns) or any(row.cells[len(columns) :]):
        raise NotATableError(
            f"line {row.line} has {len(row.cells)} cell(s), {show(row.cells, 200)}, but the table has "
            f"{len(columns)} column(s), {show(columns, 200)}. "
            "If those are not the columns, pass skip_lines= or delimiter=."
        )
    return dict(zip(columns, row.cells, strict=False))
