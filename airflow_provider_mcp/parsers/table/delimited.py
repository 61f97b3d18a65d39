"""Tables with one character between cells: CSV, TSV, and TOON's ``rows[2]{id,city}:`` above indented rows."""

from __future__ import annotations

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

from airflow_provider_mcp.parsers.base import check_complete
from airflow_provider_mcp.parsers.table.header import is_comment, is_data
from airflow_provider_mcp.parsers.table.rows import (
    Found,
    NoTableError,
    NotATableError,
    Row,
    filled_lines,
    table_in_block,
)

DELIMITERS = "\t,;|，"
_SAMPLE_ROWS = 50
_LINE = re.compile(r".*+\n|.++")
_NUMBER = re.compile(r"-?\d[\d.,]*+")
_HEADER = re.compile(r'^[ -]*+(?:[\w.]*+|"[^"\n]*+")\[#?(\d{1,15})([|\t]?)\]\{(.*)\}: *+$', re.MULTILINE)
_WAY_OUT = "Ask the tool for CSV or JSON, or pass a TOON library's decoder as the parser."


def read_delimited(text: str, delimiter: str | None, *, has_header: bool) -> Found:
    """Return the table, with the delimiter that fits best if none is given."""
    rows = _all_rows(text, delimiter or _find_delimiter(text))
    if not has_header and rows:
        return Found(None, rows)
    if not any(row.filled for row in rows):
        raise NoTableError("no table was found.")
    header = _header([*islice((row for row in rows if row.filled), _SAMPLE_ROWS)])
    index = rows.index(header)
    is_spaced = not delimiter and any("  " in cell for row in rows[index : index + 2] for cell in row.cells)
    if is_spaced and (header.filled == 1 or any("  " in row.cells[0] for row in rows[:index])):
        raise NotATableError(
            f"line {header.line} could be a header, or a row of columns that are aligned with spaces. "
            "Pass skip_lines= to start at the header."
        )
    _check_alone(rows[max(index - 1, 0) : index], header, rows[index + 1 : index + 3], text)
    del rows[: index + 1]
    return Found(header, rows)


def _check_alone(above: list[Row], header: Row, below: list[Row], text: str) -> None:
    """Refuse a header if the line above it or the one below could as well be it."""
    holds_data = [is_data(row.cells, row.cells) for row in below]
    gaps = header.cells[1:].count("")
    if gaps and below and all(below[0].cells) and not holds_data[0] and (gaps > 1 or any(holds_data)):
        raise NotATableError(
            f"line {header.line} has gaps, so it may only group the columns that line {below[0].line} names. "
            f"If so, pass skip_lines={header.line}. If not, name the columns with columns= too."
        )
    title = (
        above[0].cells[0] if above and len(above[0].cells) == 1 and above[0].line + 1 == header.line else ""
    )
    is_prose = len(header.cells) > 1 and ", ".join(header.cells) in text
    is_name = re.fullmatch(r"[a-z_]++" if not is_prose else r"\w++(?: \w++)?", title)
    is_capitalised = title.isalpha() and all(
        cell.istitle() for row in (header, *below) for cell in (title, *row.cells)
    )
    if (is_name or is_capitalised) and not any(holds_data):
        raise NotATableError(
            f"line {above[0].line} could be a title, or the name of one column whose cells hold the "
            f"delimiter. For a title, pass skip_lines={above[0].line}. For one column, pass delimiter='\\t'."
        )


def _find_delimiter(text: str) -> str:
    """Return the delimiter that leaves the fewest rows with an unusual number of cells."""
    scores: dict[str, tuple[int, bool, int]] = {}
    for delimiter in filter(text.__contains__, DELIMITERS):
        rows = list(islice(_rows(text, delimiter, strict=False), _SAMPLE_ROWS))
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        if widths:
            width, count = widths.most_common(1)[0]
            # A tab is hardly ever part of a cell, so it wins a tie.
            scores[delimiter] = (count - len(rows), delimiter == "\t", width)
    if not scores:
        raise NoTableError(
            "no table was found: no comma, semicolon, tab, '|' or run of spaces separates cells. "
            "For one column, use Lines or pass delimiter=','."
        )
    best, *others = (delimiter for delimiter, score in scores.items() if score == max(scores.values()))
    if others:
        raise NotATableError(f"both {best!r} and {others[0]!r} could separate the cells. Pass delimiter=.")
    return best


def _all_rows(text: str, delimiter: str) -> list[Row]:
    try:
        return list(_rows(text, delimiter, strict=True))
    except NotATableError:
        if delimiter != "\t":
            raise
        # Much TSV has no quoting at all, and a quote in it is just a character.
        return list(_rows(text, delimiter, quoting=csv.QUOTE_NONE))


def _rows(text: str, delimiter: str, **dialect: Any) -> Iterator[Row]:
    last_line = ""

    def lines() -> Iterator[str]:
        nonlocal last_line
        for match in _LINE.finditer(text):
            yield (last_line := match[0])

    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, **dialect)
    line = 1
    try:
        for raw in reader:
            # A blank line is no row, but "," and '""' are rows of nulls.
            if len(raw) > 1 or last_line.strip():
                yield Row(line, [cell.strip() for cell in raw])
            line = reader.line_num + 1
    except csv.Error as error:
        raise NotATableError(f"the row on line {line} has a quote that is out of place ({error}).") from None


def _header(rows: list[Row]) -> Row:
    """
    Return the first row that is no title.

    A title is a row of one cell, a comment that does not fit the table, or a narrow row that a colon or a
    blank line sets apart. Any other narrow row may be a header whose rows have too many cells.
    """
    widths = Counter(row.filled for row in rows if not is_comment(row.cells[0]))
    width = max(widths, key=lambda filled: (filled > 1, widths[filled], filled), default=0)
    start = 0
    for index, (row, below) in enumerate(pairwise(rows)):
        if is_comment(row.cells[0]) and len(row.cells) != len(rows[-1].cells):
            start = index + 1
            continue
        if row.filled >= width:
            break
        set_apart = below.line > row.line + 1 or row.cells[row.filled - 1].endswith((":", "："))
        if set_apart or (row.filled == 1 and start == index):
            start = index + 1
    # Numbers below something that could be a header are its data.
    if any(row.filled > 1 for row in rows[:start]) and any(map(_NUMBER.fullmatch, rows[start].cells)):
        return next((row for row in rows[:start] if not is_comment(row.cells[0])), rows[start])
    return rows[start]


def read_toon(text: str) -> Found | None:
    """Return the table of a TOON text, or None if the text is not TOON."""
    # After an odd number of quotes, it is inside a cell of a CSV file.
    if not (match := _HEADER.search(text)) or text.count('"', 0, match.start()) % 2:
        return None
    lines = filled_lines(table_in_block(text))
    start = text.count("\n", 0, match.start()) + 1
    delimiter, depth = match[2] or ",", _depth(match[0])
    header = _row(start, match[3], delimiter)
    if any("{" in name for name in header.cells) or _HEADER.search(text, match.end()):
        raise NotATableError(f"the TOON on line {start} is more than one flat table. {_WAY_OUT}")
    rows = []
    for number, line in lines:
        if number > start:
            if _depth(line) <= depth:
                check_complete("\n".join([line, *(below for _, below in lines)]))
                break
            rows.append(_row(number, line, delimiter))
    if len(rows) != int(match[1]):
        raise NotATableError(
            f"the TOON header on line {start} announces {match[1]} row(s), but {len(rows)} follow. {_WAY_OUT}"
        )
    return Found(header, rows, marked=True)


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _row(number: int, line: str, delimiter: str) -> Row:
    cell = re.compile(rf' *+(?:("(?:[^"\\]|\\.)*+") *+|([^"{delimiter}]*+))[{delimiter}]')
    line += delimiter
    cells, position = [], 0
    while position < len(line):
        try:
            if not (match := cell.match(line, position)):
                raise ValueError(line)
            bare = (match[2] or "").strip()
            cells.append(json.loads(match[1]) if match[1] else "" if bare == "null" else bare)
        except ValueError:
            raise NotATableError(f"line {number} has a quote that TOON does not allow. {_WAY_OUT}") from None
        position = match.end()
    return Row(number, cells)
