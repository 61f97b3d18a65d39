"""Each way of paging: where it starts, which position comes next, and what to advise."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.paging.signs import next_page_sign, other_cursor_sign
from airflow_provider_mcp.paging.walk import PageWalk, Paging, count_of
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.schema.argument_paths import argument_at


@dataclass(frozen=True)
class Cursor(Paging):
    """
    Each page names the next. The list ends on a null or empty cursor, or when ``more`` is false.

    :param argument: The tool's argument that takes the cursor. A dot reaches into an object.
    :param next: JMESPath that picks the next cursor from a page's value.
    :param more: JMESPath that is true while more pages follow.
    """

    _: KW_ONLY
    next: str
    more: str | None = None

    def __post_init__(self) -> None:
        Expression(self.next, option="next")
        super().__post_init__()

    def _next_position(self, walk: PageWalk, value: Any) -> Any:
        expression = walk.expressions["next"]
        cursor = expression.pick(value)
        has_cursor = cursor is not None and cursor != ""
        more = walk.more(value, looks_over=not has_cursor)
        if more is False:
            return None
        if not has_cursor:
            sign = f"{walk.expressions['more']} is true" if more else next_page_sign(value)
            if not sign and walk.pages == 1 and argument_at(walk.arguments, self.argument) is None:
                sign = other_cursor_sign(value, self.argument, self.next)
            if sign:
                raise MCPOutputError(
                    f"{expression} picks no cursor, though {sign}. Correct next, or say with more when the "
                    f"list ends. The page was: {show(value)}"
                )
            return None
        if walk.revisits(cursor):
            raise MCPOutputError(f"the cursor {show(cursor, 100)} comes again. {self._why_repeated()}")
        return cursor

    def _why_repeated(self) -> str:
        advice = "If a certain cursor marks the end, say so, as with more='cursor != `0`'."
        return f"{super()._why_repeated()} {advice}"


@dataclass(frozen=True)
class PageNumber(Paging):
    """
    Pages are counted. With neither ``more`` nor ``total``, the list ends at an empty page.

    :param argument: The tool's argument that takes the number. A dot reaches into an object.
    :param first: The number of the first page.
    :param more: JMESPath that is true while more pages follow.
    :param total: JMESPath that picks the number of rows in the whole list.
    """

    _: KW_ONLY
    first: int = 1
    more: str | None = None
    total: str | None = None

    def __post_init__(self) -> None:
        if type(self.first) is not int:
            raise MCPConfigError(f"first must be a whole number, got {show(self.first)}.")
        super().__post_init__()

    def _first_position(self, walk: PageWalk, given: Any) -> int:
        if given is not None:
            raise MCPConfigError(
                f"paging sets {self.argument!r}, so leave it out. To start later, set first."
            )
        return self.first

    def _next_position(self, walk: PageWalk, value: Any) -> int | None:
        pages_read = walk.pages - 1 + max(self.first - 1, 0)
        return self.first + walk.pages if walk.count_goes_on(value, pages_read) else None

    def _why_repeated(self) -> str:
        advice = "Check first, and if the server repeats its last page, set more or total."
        return f"{super()._why_repeated()} {advice}"


@dataclass(frozen=True)
class Offset(Paging):
    """
    Rows are counted. With neither ``more`` nor ``total``, the list ends at an empty page.

    :param argument: The tool's argument that takes the number of rows to skip. A dot reaches into an object.
    :param more: JMESPath that is true while more pages follow.
    :param total: JMESPath that picks the number of rows in the whole list.
    """

    _: KW_ONLY
    more: str | None = None
    total: str | None = None

    def _first_position(self, walk: PageWalk, given: Any) -> int:
        if (skipped := count_of(0 if given is None else given)) is None:
            raise MCPConfigError(f"{self.argument!r} must be a number of rows, got {show(given)}.")
        walk.skipped = skipped
        return skipped

    def _next_position(self, walk: PageWalk, value: Any) -> int | None:
        if walk.picked > len(walk.page):
            raise MCPOutputError(
                f"{walk.picker} makes {walk.picked:,} rows of {len(walk.page):,} entries, so it is not "
                "certain what the offset counts. Pick the list that the server pages, and take it apart "
                "later."
            )
        if not walk.count_goes_on(value):
            return None
        if not walk.page:
            raise MCPOutputError(
                f"it is empty, so the offset cannot advance, but {walk.expressions['more']} is true."
            )
        return walk.skipped + walk.rows

    def _why_repeated(self) -> str:
        return f"{super()._why_repeated()} If the server repeats its last page, set more or total."
