"""What the readers of each form of table share: its rows, and the footer that counts them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from airflow_provider_mcp.parsers.base import LEFT_OUT, fenced_blocks
from airflow_provider_mcp.results.excerpts import show

_FILLED_LINE = re.compile(r"^[^\S\n]*+\S.*+", re.MULTILINE)
INCOMPLETE = "Ask the tool for fewer rows or columns, or for CSV or JSON."
_COUNT = re.compile(
    r"\(?(\d[\d,]{0,15}) rows?(?: in set.*| returned| selected| affected)?\)?\.?(?: ++\d++ columns?)?"
)


class NotATableError(Exception):
    """The text is no table, or no tidy one. The message says why."""


class NoTableError(NotATableError):
    """The text holds no table at all, which ``allow_empty`` may permit."""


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


class Found(NamedTuple):
    """A table. ``marked`` says that its form, such as a rule, shows the header to be one."""

    header: Row | None
    rows: list[Row]
    marked: bool = False


def filled_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank with its number, without holding them all."""
    number, position = 1, 0
    for match in _FILLED_LINE.finditer(text):
        number += text.count("\n", position, match.start())
        position = match.end()
        yield number, match[0]


def table_in_block(text: str) -> str:
    """Return the table that a code block holds, on the lines where it was, or else the text."""
    blocks = fenced_blocks(text)
    # Quotes above the block may have opened a cell that holds it.
    above = text.partition("```")[0] if blocks else ""
    if not blocks or above.count('"') % 2:
        return text
    if len(blocks) > 1:
        raise NotATableError(f"found {len(blocks)} code blocks. Pass skip_lines= to read the last.")
    return "\n" * (above.count("\n") + 1) + blocks[0][1]


def split_footer(text: str) -> tuple[str, list[str]]:
    """Take the last line off a table that has no border, if it is a footer and cannot be a row."""
    above, _, last = text.rstrip().rpartition("\n")
    last = last.strip()
    is_count = last.startswith("(") and _COUNT.fullmatch(last)
    is_note = last.startswith(("...", "…", "(", "[", "⚠")) and " " in last and LEFT_OUT.search(last)
    return (above, [last]) if is_count or is_note else (text, [])


def check_footer(lines: Iterable[str], rows: int) -> bool:
    """Refuse a table that the lines under it contradict. Return whether they count its rows."""
    counted = False
    for line in lines:
        if LEFT_OUT.search(line):
            raise NotATableError(f"the server left out part of the table: {show(line, 200)}. {INCOMPLETE}")
        if count := _COUNT.fullmatch(line):
            counted = True
            if int(count[1].replace(",", "")) != rows:
                raise NotATableError(
                    f"the footer says {show(line, 200)}, but the table has {rows} line(s) of cells. "
                    f"Rows are missing, or a cell has several lines. {INCOMPLETE}"
                )
    return counted
