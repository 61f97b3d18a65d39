"""What the readers of each form of table share."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from airflow_provider_mcp.parsers.base import fenced_blocks

_FILLED_LINE = re.compile(r"^[^\S\n]*+\S.*+", re.MULTILINE)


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
