"""Tables whose columns are aligned with spaces, as kubectl and docker print them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

from airflow_provider_mcp.parsers.table.delimited import DELIMITERS
from airflow_provider_mcp.parsers.table.header import is_comment
from airflow_provider_mcp.parsers.table.rows import Found, NotATableError, Row, filled_lines

_RULE = re.compile(r" *+[-=─]++(?: ++[-=─]++)*+ *+")
# What stands between two columns that are aligned with spaces. A padded CSV has a delimiter beside it.
_GAP = re.compile(r"[^\s,;|]  ++[^\s,;|]")
_WORD = re.compile(r"[^ ]++")
_CELL = re.compile(r"[^ ]++(?: [^ ]++)*+")
_WAY_OUT = "Ask the tool for CSV or JSON, or read the lines with Regex."


def read_aligned(text: str, *, has_header: bool, counted: bool) -> Found | None:
    """Return the table, or None if the text does not start as one of this form."""
    top = ""
    for (number, line), (rule_number, below) in pairwise([*islice(filled_lines(text), 50), (0, "")]):
        if _RULE.fullmatch(line):
            top = line
        elif _RULE.fullmatch(below) and " " in below.strip() and _underlines(below, line):
            if _has_delimiter(line) and not _GAP.search(line):
                return None
            return _under_rule(text, Row(number, [line]), rule_number, below, closed=top == below)
        elif _RULE.fullmatch(below) and counted and line.startswith(" "):
            # psql's form for one column, in which a null is a line of spaces.
            rest = enumerate(text.split("\n")[rule_number:], rule_number + 1)
            return Found(
                Row(number, [line.strip()]), [Row(n, [cell.strip()]) for n, cell in rest if cell], True
            )
        elif (is_comment(line) and not _GAP.search(line)) or line.rstrip().endswith(":"):
            continue
        elif _has_delimiter(line):
            return None
        elif _GAP.search(line) and not re.search(r":  ", line):
            if _is_csv_under_title(line, below):
                return None
            if " " in top.strip():
                raise NotATableError(f"the table on line {number} has no header. {_WAY_OUT}")
            return _without_rule(text, number, line, has_header)
    return None


def _has_delimiter(line: str) -> bool:
    return any(delimiter in line for delimiter in DELIMITERS)


def _is_csv_under_title(line: str, below: str) -> bool:
    starts = [name.start() for name in _CELL.finditer(line)][1:]
    lines_up = all(below[start - 2 : start] in ("  ", " ", "") for start in starts) and "  " in below
    return _has_delimiter(below) and not _GAP.search(below) and not lines_up


def _underlines(rule: str, header: str) -> bool:
    """Tell a rule from a row of dashes that stand for "none"."""
    return "---" in rule or _ink([header, rule]).rstrip() == _ink([rule]).rstrip()


def _under_rule(text: str, header: Row, rule_number: int, rule: str, *, closed: bool) -> Found:
    starts = [match.start() for match in _WORD.finditer(rule)]
    if closed:
        text, _, bottom = text.rstrip().rpartition("\n")
        if bottom.rstrip() != rule.rstrip():
            raise NotATableError(f"the table has no bottom border, so it is cut short. {_WAY_OUT}")
        text += "\n" + rule
    lines = _body(text, rule_number)
    rows = [_row(number, line, starts) for number, line in lines]
    if closed:
        del rows[-1:]
    return Found(_row(header.line, header.cells[0], starts), rows, marked=True)


def _without_rule(text: str, number: int, header: str, has_header: bool) -> Found:
    names = list(_CELL.finditer(header))
    body = _ink(line for _, line in _body(text, number))
    columns = list(_CELL.finditer(_ink([header, body])))
    fits = len(columns) == len(names) and all(
        column.start() <= name.start() < column.end() and not _is_two_columns(name, column, body)
        for column, name in zip(columns, names, strict=True)
    )
    if not fits:
        raise NotATableError(f"the lines under line {number} do not line up with its columns. {_WAY_OUT}")
    starts = [column.start() for column in columns]
    first, *rows = (_row(number, line, starts) for number, line in _body(text, number - 1))
    if not has_header:
        return Found(None, [first, *rows])
    # With no rows, docker prints its header alone.
    return Found(first, rows, marked=not rows and len(names) > 2 and header.isupper() and ":" not in header)


def _body(text: str, above: int) -> Iterator[tuple[int, str]]:
    for number, line in filled_lines(text):
        if number > above + 1:
            raise NotATableError(
                f"line {above + 1} is blank, which may be a row of nulls or the end of the table. {_WAY_OUT}"
            )
        if number > above:
            above = number
            yield number, line


def _ink(lines: Iterable[str]) -> str:
    """Lay the lines over each other, so that a space is left only where they all have one."""
    ink = bytearray()
    for line in lines:
        ink.extend(b" " * (len(line) - len(ink)))
        for word in _WORD.finditer(line):
            ink[word.start() : word.end()] = b"x" * len(word[0])
    return ink.decode()


def _is_two_columns(name: re.Match[str], column: re.Match[str], body: str) -> bool:
    """Tell ``PID TTY``, with values under each word, from ``CONTAINER ID``."""
    under = body[column.start() : column.end()]
    first, last = column.start() + under.find("x"), column.start() + under.rfind("x")
    return any(
        name.string[at] == body[at] == " " for at in range(max(first, name.start()), min(last, name.end()))
    )


def _row(number: int, line: str, starts: list[int]) -> Row:
    if len(line) < starts[-1]:
        raise NotATableError(f"line {number} ends before the last column, so it may be cut short. {_WAY_OUT}")
    cells = [line[start:end].strip() for start, end in pairwise([0, *starts[1:], len(line)])]
    # Programs disagree on the width of such characters, so their place alone proves nothing.
    uneven = not line.isascii() and any(
        unicodedata.east_asian_width(c) in "WF" or unicodedata.category(c) in ("Mn", "Cf") for c in line
    )
    if any(line[start - 1] != " " for start in starts[1:]) or (uneven and cells != _CELL.findall(line)):
        raise NotATableError(f"line {number} does not line up with the columns. {_WAY_OUT}")
    return Row(number, cells)
