"""Tables with bars between cells and a rule under the header: Markdown, boxes and psql's form."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from airflow_provider_mcp.parsers.table.header import is_data
from airflow_provider_mcp.parsers.table.rows import (
    INCOMPLETE,
    Found,
    NotATableError,
    Row,
    check_footer,
    filled_lines,
)

_RULE = re.compile(
    r"^(?:(?=.*?(?:-|==))(?=.*?[|+])[-|+:= \t]++| *+(?=.*?[─━═])(?=.*?[^─━═ \n])[\u2500-\u257f]++ *+)$",
    re.MULTILINE,
)
_BAR = re.compile(r"[│┃║┆]")
_PIPE = re.compile(r"(?<!\\)\|")
_JOINT = re.compile(r"[^-=:─━═\s]")
_TYPE = re.compile(
    r'"?(?:u?(?:tiny|small|big|huge|var)?int(?:eger|erval)?|[iuf]\d++|float|double|real|decimal|numeric|number'
    r"|bignum|n?(?:var)?char(?:acter)?|text|str(?:ing)?|bool(?:ean)?|bit|blob|bytea|(?:var)?binary|uuid|jsonb?"
    r"|date(?:time)?|time(?:stamp|delta)?(?:tz|_\w++)?|duration|list|array|dict|struct|map|union|enum|cat"
    r'|geometry|variant|null)\d*+"?(?: with.*| varying| precision|[(\[<].*)?',
    re.IGNORECASE,
)
_BOX_FOOTER = re.compile(r"\(?[\d?>][\d,]*+ (?:rows?|columns?|shown)\b")
_DOTS = {"·", "…", "...", "⋮"}
_ONE_TABLE = "Table reads one table; pass skip_lines= to read the last."


def read_ruled(text: str) -> Found | None:
    """Return the table, or None if the text has no rule under a line with bars."""
    if not _RULE.search(text):
        return None
    lines = filled_lines(text)
    head: list[tuple[int, str]] = []
    top, quotes = "", 0
    for number, line in lines:
        if not _RULE.fullmatch(line):
            # A quote that is open where the table starts means that it is inside a cell of a CSV file.
            quotes += 0 if line.lstrip().startswith("|") or _BAR.search(line) else line.count('"')
            if "|" in line or _BAR.search(line):
                head.append((number, line))
            else:
                head, top = [], ""
        elif not head:
            top = "" if line.lstrip().startswith("|") else line
        elif quotes % 2 and any('"' in below for _, below in lines):
            return None
        else:
            lines = (entry for entry in filled_lines(text) if entry[0] > number) if quotes % 2 else lines
            return _Reader(top, line, head[-1][1]).read(head, lines)
    if top and head:
        raise NotATableError(f"the box has no bottom border, so it is cut short. {INCOMPLETE}")
    return None


class _Reader:
    def __init__(self, top: str, rule: str, header: str) -> None:
        self._top, self._rule = top.strip(), rule.strip()
        self._is_unicode = not rule.isascii()
        self._is_markdown = not self._is_unicode and "+" not in rule
        self._bar = _BAR if self._is_unicode else _PIPE
        edges = header.strip()[0], header.strip()[-1]
        self._has_edges = any(map(self._bar.match, edges))
        self._bars = [match.start() for match in self._bar.finditer(header)]
        self._is_aligned = self._bars == [match.start() for match in _JOINT.finditer(rule)]
        self._width = len(self._bars) + 1 - sum(bool(self._bar.match(edge)) for edge in edges)
        self._above = header

    def read(self, head: list[tuple[int, str]], lines: Iterator[tuple[int, str]]) -> Found | None:
        above = [Row(number, self._cells(line)) for number, line in head]
        if not self._top:
            # Without a top border, a line that is set apart or has other cells is a title.
            start = len(above) - 1
            while start and (above[start - 1].line + 1, len(above[start - 1].cells)) == (
                above[start].line,
                self._width,
            ):
                start -= 1
            del above[:start]
            if not self._is_unicode and "---" not in self._rule and not self._fits_short_rule(head):
                return None
        header, *extra = above
        # DuckDB prints the types under the names, and Polars puts dashes between the two.
        has_types = 0 < len(extra) < 3 and all(
            cell == "---" or _TYPE.fullmatch(cell) or cell.endswith("…")
            for row in extra
            for cell in row.cells
        )
        rows, rules, footer = self._body(lines, has_types)
        marked = True
        if extra and not has_types:
            if rows or rules or not self._top:
                raise NotATableError(
                    f"the header on line {header.line} has {len(above)} lines, and they are not names above "
                    f"types. Pass skip_lines={above[-1].line - 1} to take the last of them."
                )
            rows, marked = above, False
        elif self._top and not has_types and len(rules) == len(rows) and not set("=═━") & set(self._rule):
            # A box with the same rule under every line need not have a header.
            is_echo = [row.cells for row in rows] == [header.cells]  # As for SELECT 1.
            if not is_echo and is_data(header.cells, rows[0].cells if rows else []):
                rows, marked = [header, *rows], False
        check_footer(footer, len(rows))
        for row in (header, *rows):
            self._check(row)
        return Found(header if marked else None, rows, marked)

    def _fits_short_rule(self, head: list[tuple[int, str]]) -> bool:
        """Tell a rule such as ``-|-`` from a row of dashes in a table that has no rule."""
        number, header = head[-1]
        if header.strip()[0] == header.strip()[-1] == "|" == self._rule[0] == self._rule[-1]:
            return True
        dashes = [cell.strip(" :") for cell in re.split("[|+]", self._rule.strip("|"))]
        follows_row = len(head) > 1 and head[-2][0] == number - 1
        return not follows_row and len(dashes) == self._width > 1 and all(set(d) == {"-"} for d in dashes)

    def _body(
        self, lines: Iterator[tuple[int, str]], has_types: bool
    ) -> tuple[list[Row], list[int], list[str]]:
        """Return the rows, how many of them stand above each further rule, and the lines under them."""
        rows: list[Row] = []
        rules: list[int] = []
        footer: list[str] = []
        ended_on = last = 0
        is_open = False
        for number, line in lines:
            bare = line.strip()
            is_rule = self._is_rule(bare)
            if is_rule and self._top and not ended_on:
                rules.append(len(rows))
            elif not self._bar.search(line):
                is_start_of_row = not self._has_edges and self._is_aligned and len(line) <= self._bars[0]
                if is_start_of_row and number == last + 1 and not bare.startswith(("(", "`")):
                    raise _cut_short(number)
                ended_on = ended_on or number
                footer.append(bare)
            elif ended_on or is_rule or rules[-2:] == [len(rows)] * 2 or (rules == [0] and not rows):
                cause = (
                    f"line {ended_on} is not a row, but more follow" if ended_on else "a second table starts"
                )
                raise NotATableError(f"{cause} on line {number}. {_ONE_TABLE}")
            else:
                cells = self._cells(line)
                under_rule = (rules[-1] if rules else 0) == len(rows)
                if has_types and under_rule and len(cells) == 1 and self._is_footer(cells[0], rows):
                    footer.append(cells[0])
                    continue
                rows.append(Row(number, cells))
                is_open = self._ends_with_bar(self._above) and not self._ends_with_bar(line)
                self._above, last = line, number
        if rows and self._has_edges and is_open:
            raise _cut_short(last)
        if self._top and rows:
            self._check_rules(rules, rows)
        return rows, rules, footer

    def _is_footer(self, cell: str, rows: list[Row]) -> bool:
        return bool(_BOX_FOOTER.match(cell)) and (bool(rows) or self._width > 1 or cell.startswith("0 "))

    def _is_rule(self, bare: str) -> bool:
        # A row of lone dashes is data: tables use them for "none".
        if self._top and self._bar.match(bare) and " " in bare:
            return False
        return bool(_RULE.fullmatch(bare)) and (
            "--" in bare or not self._bar.search(bare) or self._is_unicode
        )

    def _ends_with_bar(self, line: str) -> bool:
        line = line.rstrip()
        return bool(self._bar.match(line, len(line) - 1))

    def _cells(self, line: str) -> list[str]:
        cells = self._bar.split(line.strip())
        has_stray_bar = len(cells) > len(self._bars) + 1 or ("\\|" in line and not self._is_markdown)
        if has_stray_bar and self._is_aligned and all(self._bar.match(line, at) for at in self._bars):
            cells = [line[start + 1 : end].strip() for start, end in pairwise([-1, *self._bars, len(line)])]
        if self._is_markdown or not self._is_aligned:
            cells = [cell.replace("\\|", "|") for cell in cells]
        # In a table without outer bars, a bar at the edge of a row stands beside an empty cell.
        if self._has_edges or (self._is_markdown and len(cells) != self._width):
            cells = cells[0 if cells[0] else 1 : None if cells[-1] else -1]
        return [cell.strip() for cell in cells]

    def _check(self, row: Row) -> None:
        if len(row.cells) != self._width:
            raise NotATableError(
                f"line {row.line} has {len(row.cells)} cell(s), but the header has {self._width}. "
                "The row is cut short, or a cell holds a bar. Ask the tool for CSV or JSON."
            )
        is_cut = self._is_unicode and any(cell.endswith("…") for cell in row.cells)
        if is_cut or (row.cells and _DOTS.issuperset(row.cells)):
            raise NotATableError(f"dots on line {row.line} stand for what the server left out. {INCOMPLETE}")

    @staticmethod
    def _check_rules(rules: list[int], rows: list[Row]) -> None:
        if rules[-1:] != [len(rows)]:
            raise NotATableError(f"the box has no bottom border, so it is cut short. {INCOMPLETE}")
        if len(set(rules)) not in (1, len(rows)):
            raise NotATableError(
                "the box has rules between some lines and not between others, so a row may have several "
                "lines. Ask the tool for CSV or JSON."
            )


def _cut_short(number: int) -> NotATableError:
    return NotATableError(f"line {number} stops before the end of its row, so it is cut short. {INCOMPLETE}")
