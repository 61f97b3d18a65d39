"""What a server says under a table: how many rows it has, or that some are left out."""

from __future__ import annotations

import re
from collections.abc import Iterable

from airflow_provider_mcp.parsers.omissions import LEFT_OUT
from airflow_provider_mcp.parsers.table.rows import NotATableError
from airflow_provider_mcp.results.excerpts import show

INCOMPLETE = "Ask the tool for fewer rows or columns, or for CSV or JSON."
_COUNT = re.compile(
    r"\(?(\d[\d,]{0,15}) rows?(?: in set.*| returned| selected| affected)?\)?\.?(?: ++\d++ columns?)?"
)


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
