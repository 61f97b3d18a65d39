"""Finds a table in a clean text, and cuts it into rows of cells."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple

from airflow_provider_mcp.results.parsers.base import fenced_blocks

_DELIMITERS = "\t,;|，"
_SAMPLE_ROWS = 50
# The line under a Markdown header, or a border as psql and mysql draw it.
_RULE = re.compile(r"^(?=[^\n]*?-)(?=[^\n]*?[|+])[-|+:= \t]++$", re.MULTILINE)
_NUMBER = re.compile(r"-?\d[\d.,]*+")
_PIPE = re.compile(r"(?<!\\)\|")


class NotATableError(Exception):
    """The text is no table, or no tidy one. The message says why."""


class Row(NamedTuple):
    """The cells of a row, and the line on which it starts."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """The number of cells, not counting empty ones at the end."""
        count = len(self.cells)
        while count and not self.cells[count - 1]:
            count -= 1
        return count


def markdown_rows(text: str) -> list[Row]:
    """Return the header and the rows of a Markdown table, or nothing if the text has none."""
    if "|" not in text or not _RULE.search(text):
        return []
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    for index in range(1, len(lines)):
        (number, header), (_, rule) = lines[index - 1 : index + 1]
        if "|" in header and _RULE.fullmatch(rule):
            # An odd number of quotes above means that this table is inside a cell of a CSV file.
            quotes = sum(line.count('"') for _, line in lines[:index])
            if quotes % 2 and any('"' in line for _, line in lines[index:]):
                return []
            names = _markdown_cells(header)
            bare_width = None if header.startswith("|") or header.endswith("|") else len(names)
            return [Row(number, names), *_markdown_body(lines[index + 1 :], bare_width)]
    return []


def _markdown_body(lines: list[tuple[int, str]], bare_width: int | None) -> Iterator[Row]:
    ended_on = None
    for number, line in lines:
        # A row of lone dashes is data: tables use them for "none".
        is_rule = "--" in line and _RULE.fullmatch(line)
        if "|" not in line:
            ended_on = ended_on or number
        elif ended_on or is_rule:
            cause = f"line {ended_on} is not a row, but more follow" if ended_on else "a second table starts"
            raise NotATableError(
                f"{cause} on line {number}. Table reads one table; pass skip_lines= to read the last."
            )
        elif any(cells := _markdown_cells(line, bare_width)):
            yield Row(number, cells)


def _markdown_cells(line: str, bare_width: int | None = None) -> list[str]:
    cells = _PIPE.split(line)
    # In a table without outer pipes, a pipe at the edge of a row stands beside an empty cell.
    if len(cells) != bare_width:
        cells = cells[0 if cells[0] else 1 : None if cells[-1] else -1]
    return [cell.strip().replace("\\|", "|") for cell in cells]


def unfenced(text: str) -> str:
    """Return the table that a code block holds, on the lines where it was, or else the text."""
    blocks = fenced_blocks(text)
    # Quotes above the block may have opened a cell that holds it.
    above = text.partition("```")[0] if blocks else ""
    if not blocks or above.count('"') % 2:
        return text
    if len(blocks) > 1:
        raise NotATableError(f"found {len(blocks)} code blocks. Pass skip_lines= to read the last.")
    return "\n" * (above.count("\n") + 1) + blocks[0][1]


def find_delimiter(text: str) -> str:
    """Return the delimiter that leaves the fewest rows with an unusual number of cells."""
    scores: dict[str, tuple[int, bool, int]] = {}
    for delimiter in filter(text.__contains__, _DELIMITERS):
        rows = list(islice(_rows(text, delimiter, strict=False), _SAMPLE_ROWS))
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        if widths:
            width, count = widths.most_common(1)[0]
            # A tab is hardly ever part of a cell, so it wins a tie.
            scores[delimiter] = (count - len(rows), delimiter == "\t", width)
    if not scores:
        raise NotATableError(
            "no table was found: no comma, semicolon, tab or '|' separates cells. "
            "For one column, use Lines or pass delimiter=','."
        )
    best, *others = (delimiter for delimiter, score in scores.items() if score == max(scores.values()))
    if others:
        raise NotATableError(f"both {best!r} and {others[0]!r} could separate the cells. Pass delimiter=.")
    return best


def delimited_rows(text: str, delimiter: str) -> list[Row]:
    """Return the rows that are not blank."""
    try:
        return list(_rows(text, delimiter, strict=True))
    except NotATableError:
        if delimiter != "\t":
            raise
        # Much TSV has no quoting at all, and a quote in it is just a character.
        return list(_rows(text, delimiter, quoting=csv.QUOTE_NONE))


def _rows(text: str, delimiter: str, **dialect: Any) -> Iterator[Row]:
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, **dialect)
    line = 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if any(cells):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise NotATableError(f"the row on line {line} has a quote that is out of place ({error}).") from None


def without_title(rows: list[Row]) -> list[Row]:
    """
    Drop what stands above the header.

    That is a row of one cell, or a narrow row that a colon or a blank line sets apart from the table. Any
    other narrow row stays: it may be a header whose rows have too many cells.
    """
    widths = Counter(row.filled for row in rows[:_SAMPLE_ROWS])
    width = max(widths, key=lambda filled: (filled > 1, widths[filled], filled))
    start = 0
    for index, (row, below) in enumerate(pairwise(rows)):
        if row.filled >= width:
            break
        set_apart = below.line > row.line + 1 or row.cells[row.filled - 1].endswith((":", "："))
        if set_apart or (row.filled == 1 and start == index):
            start = index + 1
    # Numbers below something that could be a header are its data.
    if any(row.filled > 1 for row in rows[:start]) and any(map(_NUMBER.fullmatch, rows[start].cells)):
        return rows
    return rows[start:]
