"""Each way of paging: where it starts, which position comes next, and what to advise."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.paging.signs import (
    fields_of,
    is_page_size,
    next_page_sign,
    other_cursor_sign,
    unread_pages_sign,
)
from airflow_provider_mcp.paging.walk import PageWalk, Paging, count_of
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.schema.argument_paths import argument_at, with_argument

# With a step, so many empty pages in a row end a list that has no other sign of its end.
EMPTY_STEPS = 3
# The cursors that stand for the start of a list.
_STARTS = (None, "", "0", 0, "*")


@dataclass(frozen=True)
class Cursor(Paging):
    """
    Each page names the next. The list ends on a null or empty cursor, on one that comes back, or when
    ``more`` is false.

    :param argument: The tool's argument that takes the cursor. A dot reaches into an object.
    :param next: JMESPath that picks the next cursor from a page's value.
    :param more: JMESPath that is true while more pages follow.
    :param total: JMESPath that picks the number of rows in the whole list.
    :param key: JMESPath that picks what tells one row from another, to find a row that comes twice.
    :param alone: Whether later pages get only the cursor, the page's size and the required arguments.
    """

    _: KW_ONLY
    next: str
    more: str | None = None
    total: str | None = None
    key: str | None = None
    alone: bool = False
    _is_counted: ClassVar[bool] = False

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
        if cursor == argument_at(walk.arguments, self.argument) and walk.pages > 1:
            walk.has_same_cursor, walk.is_scroll = True, walk.is_scroll or bool(walk.page)
            if walk.page or not more:
                return cursor if walk.page else None
        # As with Redis, the cursor with which the list starts may mark its end.
        start = walk.defaults.get(self.argument) if walk.given is None else walk.given
        is_a_mark = walk.given in _STARTS or not walk.page  # Any other may be a scroll's.
        is_back = more is None and cursor == start and is_a_mark and not self._is_of_last_row
        if is_back and not unread_pages_sign(value, None):
            return None
        if walk.revisits(cursor):
            raise MCPOutputError(f"the cursor {show(cursor, 100)} comes again. {self._why_repeated()}")
        return cursor

    def _starts_over(self, walk: PageWalk, value: Any) -> bool:
        # A 0 may be the end or a place like any other, and only the page that it gives tells which.
        is_zero = argument_at(walk.arguments, self.argument) in (0, "0")
        return is_zero and self.more is None and walk.expressions["next"].pick(value) == walk.second_position

    @property
    def _is_of_last_row(self) -> bool:
        return "[-1]" in self.next

    def _later_arguments(self, walk: PageWalk) -> Mapping[str, Any]:
        if not self.alone:
            return walk.arguments
        kept: Mapping[str, Any] = {
            name: item for name, item in walk.arguments.items() if name in walk.required
        }
        for path, size in fields_of(walk.arguments):
            if is_page_size(path[-1]) and count_of(size) is not None:
                kept = with_argument(kept, ".".join(path), size)
        return kept

    def _new_rows(self, walk: PageWalk, rows: list[Any]) -> list[Any]:
        # A cursor that names the last row may have the next page start with it.
        return rows[1:] if self._is_of_last_row and rows and rows[:1] == walk.page[-1:] else rows

    def _rows_due(self, walk: PageWalk) -> int:
        # Rows that come or go during the read do not move a cursor. One that the caller gave has rows before
        # it.
        return min(walk.totals, default=0) if walk.given in _STARTS else 0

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
    :param key: JMESPath that picks what tells one row from another, to find a row that comes twice.
    """

    _: KW_ONLY
    first: int = 1
    more: str | None = None
    total: str | None = None
    key: str | None = None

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

    def _rows_due(self, walk: PageWalk) -> int:
        return super()._rows_due(walk) if self.first <= 1 or self.total else 0

    def _position_before(self, walk: PageWalk) -> int | None:
        schema = walk.fields.get(self.argument, {})
        return 0 if self.first == 1 and 1 not in (schema.get("default"), schema.get("minimum")) else None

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
    :param key: JMESPath that picks what tells one row from another, to find a row that comes twice.
    :param step: How far the offset grows with each page, for a server that hides rows after it has cut the
        page. Without it, the offset grows by the rows that came.
    """

    _: KW_ONLY
    more: str | None = None
    total: str | None = None
    key: str | None = None
    step: int | None = None

    def __post_init__(self) -> None:
        if self.step is not None and (type(self.step) is not int or self.step < 1):
            raise MCPConfigError(f"step must be a whole number above zero, got {show(self.step)}.")
        super().__post_init__()

    def _rows_due(self, walk: PageWalk) -> int:
        # A total that was merely found may count the hidden rows.
        return 0 if self.step and not self.total else super()._rows_due(walk)

    def _next_step(self, walk: PageWalk, value: Any, step: int) -> int | None:
        sizes = (
            count_of(size)
            for path, size in fields_of({**walk.defaults, **walk.arguments})
            if is_page_size(path[-1])
        )
        if (size := next(filter(None, sizes), step)) < step or len(walk.page) > step:
            raise MCPConfigError(
                f"step is {step:,}, and must be the page's size, which is {max(size, len(walk.page)):,}."
            )
        offset = walk.skipped + walk.pages * step
        if (more := walk.more(value, looks_over=not walk.page)) is None:
            # A page whose rows are all hidden is empty too.
            is_counted = bool(walk.totals) and walk.rows >= max(walk.totals) > len(walk.page)
            more = not is_counted and (offset < max(walk.totals, default=0) or walk.empty_pages < EMPTY_STEPS)
        return offset if more else None

    def _first_position(self, walk: PageWalk, given: Any) -> int:
        if (skipped := count_of(0 if given is None else given)) is None:
            raise MCPConfigError(f"{self.argument!r} must be a number of rows, got {show(given)}.")
        walk.skipped = skipped
        return skipped

    def _next_position(self, walk: PageWalk, value: Any) -> int | None:
        if self.step:
            return self._next_step(walk, value, self.step)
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


def with_key(paging: Paging | None, key: str | None, rows: str | None) -> Paging | None:
    """An increment or a watch has already said what tells its rows apart, unless a filter hides some."""
    is_open = (
        isinstance(paging, Cursor | PageNumber | Offset) and paging.key is None and "[?" not in (rows or "")
    )
    return replace(paging, key=key) if paging and is_open else paging  # type: ignore[call-arg]
