"""TOON's form of a table: ``rows[2]{id,city}:`` above indented rows."""

from __future__ import annotations

import json
import re

from airflow_provider_mcp.parsers.table.rows import Found, NotATableError, Row, filled_lines, unfenced

_HEADER = re.compile(r'^[ -]*+(?:[\w.]*+|"[^"\n]*+")\[#?(\d{1,15})([|\t]?)\]\{(.*)\}: *+$', re.MULTILINE)
_WAY_OUT = "Ask the tool for CSV or JSON, or pass a TOON library's decoder as the parser."


def read_toon(text: str) -> Found | None:
    """Return the table of a TOON text, or None if the text is not TOON."""
    # After an odd number of quotes, it is inside a cell of a CSV file.
    if not (match := _HEADER.search(text)) or text.count('"', 0, match.start()) % 2:
        return None
    lines = filled_lines(unfenced(text))
    start = text.count("\n", 0, match.start()) + 1
    delimiter, depth = match[2] or ",", _depth(match[0])
    header = _row(start, match[3], delimiter)
    if any("{" in name for name in header.cells) or _HEADER.search(text, match.end()):
        raise NotATableError(f"the TOON on line {start} is more than one flat table. {_WAY_OUT}")
    rows = []
    for number, line in lines:
        if number > start:
            if _depth(line) <= depth:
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
