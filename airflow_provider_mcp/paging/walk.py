"""From one page to the arguments of the next. A walk ends only when no row can be missing."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.paging.signs import (
    full_page_sign,
    next_page_sign,
    unread_pages_sign,
)
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import to_json_lines
from airflow_provider_mcp.schema.argument_paths import argument_at, check_argument_name, with_argument

MAX_PAGES = 100_000


@dataclass(frozen=True)
class Paging:
    """
    The base of each style in ``styles.py``: a frozen dataclass, whose fields are a stored format.

    Only ``PageWalk`` calls the methods. They are private because users hold these objects.
    """

    argument: str

    def __post_init__(self) -> None:
        check_argument_name(self.argument)
        expressions_of(self)

    def _first_position(self, walk: PageWalk, given: Any) -> Any:
        """What the first call sends, where the user has ``given`` that. None leaves the arguments alone."""
        return None

    def _next_position(self, walk: PageWalk, value: Any) -> Any:
        """What the call after the page ``value`` sends, or None at the end."""
        raise NotImplementedError

    def _why_repeated(self) -> str:
        return f"Check that the tool pages by {self.argument!r}."


def expressions_of(paging: Paging | None) -> dict[str, Expression]:
    sources = {option: getattr(paging, option, None) for option in ("next", "more", "total")}
    return {name: Expression(source, option=name) for name, source in sources.items() if source is not None}


def check_paging(paging: object) -> None:
    if not isinstance(paging, Paging | None):
        raise MCPConfigError(
            "paging must be paging.Cursor(...), paging.PageNumber(...), paging.Offset(...), or None for "
            f"one page, got {show(paging)}."
        )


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
        self.picker = None if rows is None else Expression(rows, option="rows")
        self._sent = self.picker.first_list() if self.picker else None
        # The last page as the server sent it, and how many rows were picked from it.
        self.page: list[Any] = []
        self.picked = 0
        self.expressions = expressions_of(paging)
        self._total: int | None = None
        self._positions: set[bytes] = set()
        self._page_numbers: dict[bytes, int] = {}
        self.skipped = 0
        if (
            paging
            and (first := paging._first_position(self, argument_at(arguments, paging.argument))) is not None
        ):
            self.arguments = with_argument(arguments, paging.argument, first)

    def take(self, value: Any) -> list[Any]:
        """Return a page's rows. Without ``rows``, the value is the only one."""
        rows = self.picker.pick(value) if self.picker else [value]
        if not isinstance(rows, list):
            raise MCPOutputError(f"{self.picker} must pick a list, but picks {_not_rows(rows, value)}")
        # The server counts what it sent, whatever ``rows`` keeps of that.
        sent = self._sent.pick(value) if self._sent else rows
        sent = sent if isinstance(sent, list) else rows
        self.pages += 1
        if self.paging is None:
            self.rows, self.is_over = len(sent), True
            return rows
        if sent and (earlier := self._page_numbers.setdefault(_digest(sent), self.pages)) != self.pages:
            if earlier == self.pages - 1 and self.skipped + self.rows == self._total:
                self.is_over = True  # It was asked for only to be sure of the total.
                return []
            raise MCPOutputError(f"it is the same as page {earlier}. {self.paging._why_repeated()}")
        self.rows += len(sent)
        self.has_overlapped |= bool(sent) and isinstance(sent[0], dict) and sent[0] in self.page
        self.page, self.picked = sent, len(rows)
        position = self.paging._next_position(self, value)
        if position is None:
            self.is_over = True
        elif self.pages >= MAX_PAGES:
            raise MCPOutputError(
                f"the list goes on past the limit of {MAX_PAGES:,} pages. Ask for larger pages or fewer rows."
            )
        else:
            self.arguments = with_argument(self.arguments, self.paging.argument, position)
        return rows

    def revisits(self, position: Any) -> bool:
        """Note a position, and say whether it came before."""
        is_known = (digest := _digest([position])) in self._positions
        self._positions.add(digest)
        return is_known

    def count_goes_on(self, value: Any, pages_read: int | None = None) -> bool:
        """Whether a list that is paged by a count has more after the page ``value``."""
        is_empty = not self.page
        count, total = self.skipped + self.rows, self._highest_total(value, is_empty=is_empty)
        more = self.more(value, looks_over=is_empty or count == total)
        if more is None:
            # More rows than the total show that it counts something else.
            more = not is_empty and (count != total or self._doubts_total(value))
            if is_empty and total is None and (sign := unread_pages_sign(value, pages_read)):
                raise MCPOutputError(
                    f"it is empty, though {sign}. Check where the count starts, or say with more or total "
                    "when the list ends."
                )
            if not more and not is_empty and (sign := next_page_sign(value)):
                raise MCPOutputError(
                    f"{self.expressions['total']} says that the list ends here, though {sign}. "
                    "Correct total, or use more."
                )
        if not more and total is not None and count < total:
            raise MCPOutputError(
                f"the list ended after {count:,} rows, but {self.expressions['total']} has said "
                f"{total:,}. If rows were deleted meanwhile, run the task again. If the server gives "
                "only so many, ask for a narrower range."
            )
        return more

    def _doubts_total(self, value: Any) -> bool:
        """It may be the page's own count, or the count may be off: one more page tells."""
        sizes = [self.arguments, self.defaults, value] if self.pages == 1 else []
        is_full = any(full_page_sign(self.rows, fields) for fields in sizes)
        return is_full or self.has_overlapped or self.skipped == 1

    def more(self, value: Any, *, looks_over: bool) -> bool | None:
        """A missing flag may be a misspelt one, so it ends a list only beside another sign of the end."""
        if (expression := self.expressions.get("more")) is None:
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
        if expression := self.expressions.get("total"):
            said = expression.pick(value)
            if (total := count_of(said)) is not None:
                self._total = max(total, self._total or 0)
            elif said is not None or (self._total is None and not is_empty):
                raise MCPOutputError(
                    f"{expression} must pick a number of rows, but picks {show(said, 100)}. "
                    f"The page was: {show(value)}"
                )
        return self._total


def count_of(said: Any) -> int | None:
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
