"""From one page to the arguments of the next. A walk ends only when no row can be missing."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.paging.signs import (
    full_page_sign,
    next_page_sign,
    other_cursor_sign,
    unread_pages_sign,
)
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import to_json_lines
from airflow_provider_mcp.schema.argument_paths import argument_at, check_argument_name, with_argument

MAX_PAGES = 100_000


@dataclass(frozen=True)
class Cursor:
    """
    Each page names the next. The list ends on a null or empty cursor, or when ``more`` is false.

    :param argument: The tool's argument that takes the cursor. A dot reaches into an object.
    :param next: JMESPath that picks the next cursor from a page's value.
    :param more: JMESPath that is true while more pages follow.
    """

    argument: str
    _: KW_ONLY
    next: str
    more: str | None = None

    def __post_init__(self) -> None:
        Expression(self.next, option="next")
        _check(self)


@dataclass(frozen=True)
class PageNumber:
    """
    Pages are counted. With neither ``more`` nor ``total``, the list ends at an empty page.

    :param argument: The tool's argument that takes the number. A dot reaches into an object.
    :param first: The number of the first page.
    :param more: JMESPath that is true while more pages follow.
    :param total: JMESPath that picks the number of rows in the whole list.
    """

    argument: str
    _: KW_ONLY
    first: int = 1
    more: str | None = None
    total: str | None = None

    def __post_init__(self) -> None:
        if type(self.first) is not int:
            raise MCPConfigError(f"first must be a whole number, got {show(self.first)}.")
        _check(self)


@dataclass(frozen=True)
class Offset:
    """
    Rows are counted. With neither ``more`` nor ``total``, the list ends at an empty page.

    :param argument: The tool's argument that takes the number of rows to skip. A dot reaches into an object.
    :param more: JMESPath that is true while more pages follow.
    :param total: JMESPath that picks the number of rows in the whole list.
    """

    argument: str
    _: KW_ONLY
    more: str | None = None
    total: str | None = None

    def __post_init__(self) -> None:
        _check(self)


Paging = Cursor | PageNumber | Offset


def expressions_of(paging: Paging | None) -> dict[str, Expression]:
    sources = {option: getattr(paging, option, None) for option in ("next", "more", "total")}
    return {name: Expression(source, option=name) for name, source in sources.items() if source is not None}


def check_paging(paging: object) -> None:
    if not isinstance(paging, Paging | None):
        raise MCPConfigError(
            "paging must be paging.Cursor(...), paging.PageNumber(...), paging.Offset(...), or None for "
            f"one page, got {show(paging)}."
        )


def _check(paging: Paging) -> None:
    check_argument_name(paging.argument)
    expressions_of(paging)


class PageWalk:
    """Call the tool with ``arguments`` and give its value to ``take``, until ``is_over``."""

    def __init__(self, paging: Paging | None, rows: str | None, arguments: Mapping[str, Any]) -> None:
        check_paging(paging)
        self.paging = paging
        self.arguments = arguments
        self.pages = self.rows = 0
        self.is_over = self.has_overlapped = False
        # The tool's own defaults, among which its page size may be.
        self.defaults: Mapping[str, Any] = {}
        self._rows = None if rows is None else Expression(rows, option="rows")
        self._sent = self._rows.first_list() if self._rows else None
        self._last_page: list[Any] = []
        self._expressions = expressions_of(paging)
        self._total: int | None = None
        self._cursors: set[bytes] = set()
        self._page_numbers: dict[bytes, int] = {}
        self._skipped = 0
        if paging:
            self._start(paging, argument_at(arguments, paging.argument))

    def take(self, value: Any) -> list[Any]:
        """Return a page's rows. Without ``rows``, the value is the only one."""
        rows = self._rows.pick(value) if self._rows else [value]
        if not isinstance(rows, list):
            raise MCPOutputError(f"{self._rows} must pick a list, but picks {_not_rows(rows, value)}")
        # The server counts what it sent, whatever ``rows`` keeps of that.
        sent = self._sent.pick(value) if self._sent else rows
        sent = sent if isinstance(sent, list) else rows
        self.pages += 1
        if self.paging is None:
            self.rows, self.is_over = len(sent), True
            return rows
        if sent and (earlier := self._page_numbers.setdefault(_digest(sent), self.pages)) != self.pages:
            if earlier == self.pages - 1 and self._skipped + self.rows == self._total:
                self.is_over = True  # It was asked for only to be sure of the total.
                return []
            raise MCPOutputError(f"it is the same as page {earlier}. {self._why_repeated(self.paging)}")
        if isinstance(self.paging, Offset) and len(rows) > len(sent):
            raise MCPOutputError(
                f"{self._rows} makes {len(rows):,} rows of {len(sent):,} entries, so it is not certain "
                "what the offset counts. Pick the list that the server pages, and take it apart later."
            )
        self.rows += len(sent)
        self.has_overlapped |= bool(sent) and isinstance(sent[0], dict) and sent[0] in self._last_page
        self._last_page = sent
        if isinstance(self.paging, Cursor):
            position = self._next_cursor(self.paging, value)
        else:
            position = self._next_number(self.paging, value, is_empty=not sent)
        if position is None:
            self.is_over = True
        elif self.pages >= MAX_PAGES:
            raise MCPOutputError(
                f"the list goes on past the limit of {MAX_PAGES:,} pages. Ask for larger pages or fewer rows."
            )
        else:
            self.arguments = with_argument(self.arguments, self.paging.argument, position)
        return rows

    def _start(self, paging: Paging, given: Any) -> None:
        if isinstance(paging, Cursor):
            return
        if isinstance(paging, PageNumber) and given is not None:
            raise MCPConfigError(
                f"paging sets {paging.argument!r}, so leave it out. To start later, set first."
            )
        if (skipped := _count(0 if given is None else given)) is None:
            raise MCPConfigError(f"{paging.argument!r} must be a number of rows, got {show(given)}.")
        self._skipped = skipped
        first = paging.first if isinstance(paging, PageNumber) else skipped
        self.arguments = with_argument(self.arguments, paging.argument, first)

    def _next_cursor(self, paging: Cursor, value: Any) -> Any:
        expression = self._expressions["next"]
        cursor = expression.pick(value)
        has_cursor = cursor is not None and cursor != ""
        more = self._more(value, looks_over=not has_cursor)
        if more is False:
            return None
        if not has_cursor:
            sign = f"{self._expressions['more']} is true" if more else next_page_sign(value)
            if not sign and self.pages == 1 and argument_at(self.arguments, paging.argument) is None:
                sign = other_cursor_sign(value, paging.argument, paging.next)
            if sign:
                raise MCPOutputError(
                    f"{expression} picks no cursor, though {sign}. Correct next, or say with more when the "
                    f"list ends. The page was: {show(value)}"
                )
            return None
        if (digest := _digest([cursor])) in self._cursors:
            raise MCPOutputError(f"the cursor {show(cursor, 100)} comes again. {self._why_repeated(paging)}")
        self._cursors.add(digest)
        return cursor

    def _next_number(self, paging: PageNumber | Offset, value: Any, *, is_empty: bool) -> int | None:
        count, total = self._skipped + self.rows, self._highest_total(value, is_empty=is_empty)
        more = self._more(value, looks_over=is_empty or count == total)
        if more is None:
            # More rows than the total show that it counts something else.
            more = not is_empty and (count != total or self._doubts_total(value))
            if is_empty and total is None and (sign := unread_pages_sign(value, self._pages_read(paging))):
                raise MCPOutputError(
                    f"it is empty, though {sign}. Check where the count starts, or say with more or total "
                    "when the list ends."
                )
            if not more and not is_empty and (sign := next_page_sign(value)):
                raise MCPOutputError(
                    f"{self._expressions['total']} says that the list ends here, though {sign}. "
                    "Correct total, or use more."
                )
        if not more:
            if total is not None and count < total:
                raise MCPOutputError(
                    f"the list ended after {count:,} rows, but {self._expressions['total']} has said "
                    f"{total:,}. If rows were deleted meanwhile, run the task again. If the server gives "
                    "only so many, ask for a narrower range."
                )
            return None
        if isinstance(paging, PageNumber):
            return paging.first + self.pages
        if is_empty:
            raise MCPOutputError(
                f"it is empty, so the offset cannot advance, but {self._expressions['more']} is true."
            )
        return count

    def _doubts_total(self, value: Any) -> bool:
        """It may be the page's own count, or the count may be off: one more page tells."""
        sizes = [self.arguments, self.defaults, value] if self.pages == 1 else []
        is_full = any(full_page_sign(self.rows, fields) for fields in sizes)
        return is_full or self.has_overlapped or self._skipped == 1

    def _pages_read(self, paging: PageNumber | Offset) -> int | None:
        return self.pages - 1 + max(paging.first - 1, 0) if isinstance(paging, PageNumber) else None

    def _more(self, value: Any, *, looks_over: bool) -> bool | None:
        """A missing flag may be a misspelt one, so it ends a list only beside another sign of the end."""
        if (expression := self._expressions.get("more")) is None:
            return None
        more = expression.pick(value)
        if isinstance(more, bool) or (more is None and looks_over):
            return more
        raise MCPOutputError(
            f"{expression} must be true or false, but is {show(more, 100)}. Write a comparison, such as "
            f"has_more == `true` or next_page != `null`. The page was: {show(value)}"
        )

    def _highest_total(self, value: Any, *, is_empty: bool) -> int | None:
        """A total that shrinks means that rows have moved to pages which were already read."""
        if expression := self._expressions.get("total"):
            said = expression.pick(value)
            if (total := _count(said)) is not None:
                self._total = max(total, self._total or 0)
            elif said is not None or (self._total is None and not is_empty):
                raise MCPOutputError(
                    f"{expression} must pick a number of rows, but picks {show(said, 100)}. "
                    f"The page was: {show(value)}"
                )
        return self._total

    @staticmethod
    def _why_repeated(paging: Paging) -> str:
        ending = {
            Cursor: "If a certain cursor marks the end, say so, as with more='cursor != `0`'.",
            PageNumber: "Check first, and if the server repeats its last page, set more or total.",
            Offset: "If the server repeats its last page, set more or total.",
        }[type(paging)]
        return f"Check that the tool pages by {paging.argument!r}. {ending}"


def _count(said: Any) -> int | None:
    is_digits = isinstance(said, str) and said.isascii() and said.isdigit() and len(said) < 20
    is_whole = type(said) in (int, float) and said >= 0 and said % 1 == 0
    return int(said) if is_digits or is_whole else None


def _digest(rows: list[Any]) -> bytes:
    return hashlib.sha256(to_json_lines(rows)).digest()[:16]


def _not_rows(picked: Any, value: Any) -> str:
    if picked is None:
        way_out = "If the server leaves out an empty list, add || `[]` to rows."
        return f"null. {way_out} The page was: {show(value)}"
    way_out = "If the text holds the rows, set a parser."
    if isinstance(picked, dict) and (
        lists := [key for key, item in picked.items() if isinstance(item, list)]
    ):
        way_out = f"It has a list under {show(lists[0], 100)}."
    return f"{show(picked)}. {way_out} If the tool sends a block for each row, use parsers.Json(many=True)."
