"""Tells a header from a message, a comment and a row of data, where no rule marks it."""

from __future__ import annotations

import re

from airflow_provider_mcp.parsers.table.rows import NoTableError, NotATableError, Row

_COMMENT = re.compile(r"(?:#++|//|--)[ \t]*+\S")
_ERROR = re.compile(
    r"\W*+(?:[\w.]++ ){0,3}\S{0,60}(?:error|exception|fatal|failed|denied)\b[^:]{0,80}: "
    r"|\W*+(?:(?:failed|unable) to|could not|cannot|error (?:executing|calling|while)|an error) |sorry$",
    re.IGNORECASE,
)
_DRAWING = re.compile(r"[-=+:\u2500-\u257f ]{3,}+$|[\u2500-\u257f]|[{]|\[[{(\[]")
_NUMBER = re.compile(r"[-+]?\d[\d.,]*+")
# These also name columns, as in a pivot table, so they are data only above more of their kind.
_LABELS = re.compile(
    r"(?P<year>(?:19|20)\d\d)|(?P<date>\d{4}-\d\d-\d\d.*+)|(?P<email>[^@\s]++@\w\S*+)|(?P<url>https?://\S++)"
)
_IF_HEADER = "If it is the header, name one of its columns in types=."


def is_comment(line: str) -> bool:
    """Whether a line, or its first cell, starts as a comment does. A lone ``#`` names a column."""
    return bool(_COMMENT.match(line))


def is_error(cell: str) -> bool:
    """Whether a text starts as error messages do."""
    return bool(_ERROR.match(cell))


def is_data(cells: list[str], below: list[str]) -> bool:
    """Whether these cells hold a value that would not name a column."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell) and not _label(cell)]
    # Columns that are numbered: from 0 by pandas, or from 1 after a column that has a name.
    start = 1 if numbers[:1] == ["1"] != cells[:1] else 0
    if numbers and (len(numbers) < 3 or numbers != [str(n) for n in range(start, start + len(numbers))]):
        return True
    kinds = [(_label(cell), _label(other)) for cell, other in zip(cells, below, strict=False)]
    repeated = [kind == other for kind, other in kinds if kind]
    return bool(repeated) and all(repeated)


def check_header(header: Row, rows: list[Row], text: str, *, may_be_alone: bool) -> None:
    """Refuse a line that stands where the header should, but is something else."""
    line, cells = header.line, header.cells[: header.filled]
    below = rows[0].cells if rows else []
    if is_error(cells[0]) or is_sentence(cells, text, alone=not rows):
        if rows and not is_error(cells[0]) and cells[-1].endswith(":"):
            raise NotATableError(f"line {line} reads as a title. Pass skip_lines={line}. {_IF_HEADER}")
        raise NoTableError(f"line {line} reads as a message, not as a header. {_IF_HEADER}")
    if _DRAWING.match(next(filter(None, cells))):
        raise NotATableError(
            f"line {line} is a border, JSON or code, not a header. Pass skip_lines= and columns=, "
            "or use another parser."
        )
    if is_data(cells, below):
        raise NotATableError(
            f"line {line} holds values, so the table seems to have no header. Pass columns=. {_IF_HEADER}"
        )
    if rows and is_comment(cells[0]) and not any(_NUMBER.fullmatch(cell) or _label(cell) for cell in below):
        raise NotATableError(f"line {line} may be a comment. If so, pass skip_lines={line}. {_IF_HEADER}")
    if not rows and not (may_be_alone and len(cells) > 1 and not is_comment(cells[0])):
        raise NoTableError(
            f"line {line} could be a header, but no row follows. "
            "If an empty table is a fine result, name one of its columns in types=."
        )


def _label(cell: str) -> str | None:
    return match.lastgroup if (match := _LABELS.fullmatch(cell)) else None


def is_sentence(cells: list[str], text: str, *, alone: bool) -> bool:
    first, last = cells[0], cells[-1]
    runs_on = first[:1].isupper() and last[:1].islower() and f" {last[:100]}" in text
    if alone:
        return ": " in first or (runs_on and (" " in first or " " in last))
    return runs_on and (": " in first or (" " in last and last.endswith((".", "!", ":"))))
