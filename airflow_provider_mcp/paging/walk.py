"""From one page to the arguments of the next. A walk ends only when no row can be missing."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.paging.repeats import ReadAgain, Repeats
from airflow_provider_mcp.paging.signs import (
    cut_sign,
    error_sign,
    full_page_sign,
    next_page_sign,
    total_sign,
    unread_pages_sign,
)
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import to_json_lines
from airflow_provider_mcp.schema.argument_paths import argument_at, check_argument_name, with_argument

MAX_PAGES = 100_000
_MOVED = (
    "The list changes or has no fixed order: ask for an order that edits do not change. If the server hides "
    "rows after it has cut a page, give Offset a step. If its offset counts from 1, start it at 1."
)


@dataclass(frozen=True)
class Paging:
    """
    The base of each style in ``styles.py``: a frozen dataclass, whose fields are a stored format.

    Only ``PageWalk`` calls the methods. They are private because users hold these objects.
    """

    argument: str
    # Whether a row that leaves the list moves the later ones to other pages.
    _is_counted: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_argument_name(self.argument)
        expressions_of(self)

    def _first_position(self, walk: PageWalk, given: Any) -> Any:
        """What the first call sends, where the user has ``given`` that. None leaves the arguments alone."""
        return None

    def _next_position(self, walk: PageWalk, value: Any) -> Any:
        """What the call after the page ``value`` sends, or None at the end."""
        raise NotImplementedError

    def _later_arguments(self, walk: PageWalk) -> Mapping[str, Any]:
        """Those that go beside the position, from the second call on."""
        return walk.arguments

    def _new_rows(self, walk: PageWalk, rows: list[Any]) -> list[Any]:
        """The rows less those that the style sends twice by design."""
        return rows

    def _starts_over(self, walk: PageWalk, value: Any) -> bool:
        """Whether the page ``value`` is the first one again, because the list had ended."""
        return False

    def _rows_due(self, walk: PageWalk) -> int:
        """
        How many rows must have come in the end. A total that shrinks has moved rows to pages already read.
        """
        return max(walk.totals, default=0)

    def _position_before(self, walk: PageWalk) -> Any:
        """Where there should be nothing, if the walk may have started too late."""
        return None

    def _why_repeated(self) -> str:
        return f"Check that the tool pages by {self.argument!r}."


def expressions_of(paging: Paging | None) -> dict[str, Expression]:
    sources = {option: getattr(paging, option, None) for option in ("next", "more", "total", "key")}
    return {name: Expression(source, option=name) for name, source in sources.items() if source is not None}


def check_paging(paging: object) -> None:
    if not isinstance(paging, Paging | None):
        raise MCPConfigError(
            "paging must be paging.Cursor(...), paging.PageNumber(...), paging.Offset(...), or None for "
            f"one page, got {show(paging)}."
        )


class PageWalk:
    """Call the tool with ``arguments`` and give its value to ``take``, until ``is_over``."""

    def __init__(
        self,
        paging: Paging | None,
        rows: str | None,
        arguments: Mapping[str, Any],
        *,
        fields: Mapping[str, Mapping[str, Any]] | None = None,
        required: Collection[str] = (),
        is_checked: bool = True,
    ) -> None:
        """
        ``fields`` has the schemas of the tool's arguments. Unless ``is_checked``, only options are held to.
        """
        check_paging(paging)
        self.paging, self.arguments, self.fields = paging, arguments, fields or {}
        self.required = required
        # The tool's own defaults, among which its page size may be.
        self.defaults = {name: schema.get("default") for name, schema in self.fields.items()}
        self.pages = self.rows = self.skipped = self.empty_pages = 0
        # A scroll has one cursor, and each call with it moves the server on.
        self.is_over = self.is_scroll = self.has_same_cursor = False
        self.picker = None if rows is None else Expression(rows, option="rows")
        self._sent = self.picker.first_list() if self.picker else None
        # The last page as the server sent it, and how many rows were picked from it.
        self.page: list[Any] = []
        self.picked = 0
        self.second_position: Any = None
        self.expressions = expressions_of(paging)
        # The totals that the pages have given, by the option or of their own accord, and where.
        self.totals: set[int] = set()
        self._total: int | None = None
        self._fell: str | None = None
        self._may_count = {"page", "left", "left after"}
        self._total_name: object = self.expressions.get("total")
        self._is_checked, self._first_page = is_checked, list[Any]()
        self._repeats = Repeats(self.expressions.get("key"), is_counted=bool(paging and paging._is_counted))
        self._known_fields: dict[Any, Any] = {}
        self._positions: set[bytes] = set()
        self._page_numbers: dict[bytes | int, int] = {}
        self.given = argument_at(arguments, paging.argument) if paging else None
        if paging and (first := paging._first_position(self, self.given)) is not None:
            self.arguments = with_argument(arguments, paging.argument, first)
        self._first_arguments = self.arguments

    def take(self, value: Any) -> list[Any]:
        """Return a page's rows. Without ``rows``, the value is the only one."""
        rows, sent = self._rows_in(value)
        self.pages += 1
        if self.pages == 1 and sent and not rows:
            self._check_picker(value)
        if (paging := self.paging) is None:
            self.rows, self.is_over = len(sent), True
            return rows
        if self.pages > 1 and paging._starts_over(self, value):
            self._check_end(paging, value)
            self.is_over = True
            return []
        before = self._total
        self._note_total(value, sent)
        if self._is_checked and paging._is_counted and (fall := self._fall(before, sent)):
            raise ReadAgain(
                f"{self._total_name} fell {fall}, so a row may have moved up to a page that was already read."
            )
        if len(rows) == len(sent) and len(new := paging._new_rows(self, sent)) < len(sent):
            rows, sent = rows[len(sent) - len(new) :], new
        marks = self._repeats.marks_of(self._compared(rows, sent))
        identity = hash(tuple(marks)) if marks and len(marks) == len(sent) else _digest(sent)
        if sent and (earlier := self._page_numbers.setdefault(identity, self.pages)) != self.pages:
            if earlier == self.pages - 1 and self.skipped + self.rows == self._stated_total:
                self.is_over = True  # It was asked for only to be sure of the total.
                return []
            if earlier < self.pages - 1 or sent == self.page:  # Else only the ids are the same.
                sign = f"it is the same as page {earlier}. {paging._why_repeated()}"
                # A move explains it too, and a total that has changed shows that the list is moving.
                raise ReadAgain(sign) if len(self.totals) > 1 or len(sent) == 1 else MCPOutputError(sign)
        self._check_page(value, sent, marks)
        self._first_page = self._first_page or sent
        self.rows += len(sent)
        self.page, self.picked, self.empty_pages = sent, len(rows), 0 if sent else self.empty_pages + 1
        if (position := paging._next_position(self, value)) is None:
            self._check_end(paging, value)
            self.is_over = True
        elif self.pages >= MAX_PAGES:
            raise MCPOutputError(
                f"the list goes on past the limit of {MAX_PAGES:,} pages. Ask for larger pages or fewer rows."
            )
        else:
            self.second_position = position if self.pages == 1 else self.second_position
            self.arguments = with_argument(paging._later_arguments(self), paging.argument, position)
        return rows

    @property
    def arguments_before(self) -> Mapping[str, Any] | None:
        """Once it is over, one more call with these shows whether it started too late."""
        is_whole = self.totals and max(self.totals) > len(self.page) and self.pages > 1
        if self.paging is None or is_whole or (position := self.paging._position_before(self)) is None:
            return None
        return with_argument(self._first_arguments, self.paging.argument, position)

    def has_other_rows(self, value: Any) -> bool:
        rows, sent = self._rows_in(value)
        if not sent or _digest(sent) in self._page_numbers or _share_a_column(sent, self._first_page):
            return False
        return sent != self._first_page and not self._repeats.has_seen_any(self._compared(rows, sent))

    def have_same_rows(self, value: Any, other: Any) -> bool:
        return self._repeats.are_same(*(self._compared(*self._rows_in(one)) for one in (value, other)))

    def _compared(self, rows: list[Any], sent: list[Any]) -> list[Any]:
        """A key is written for the rows as ``rows`` has shaped them."""
        return rows if "key" in self.expressions else sent

    def _rows_in(self, value: Any) -> tuple[list[Any], list[Any]]:
        """What ``rows`` picks, and what the server sent and counts."""
        rows = self.picker.pick(value) if self.picker else [value]
        if not isinstance(rows, list):
            raise MCPOutputError(f"{self.picker} must pick a list, but picks {_not_rows(rows, value)}")
        sent = self._sent.pick(value) if self._sent else rows
        return rows, sent if isinstance(sent, list) else rows

    def _check_picker(self, value: Any) -> None:
        """JMESPath leaves out each row that lacks a field, so a wrong name would pass for an empty list."""
        if self.picker and "[?" not in self.picker.source and (name := self.picker.misspelt_in(value)):
            raise MCPOutputError(
                f"{self.picker} picks nothing, since it reads {name!r}, which the rows lack. If that field "
                f"is optional, filter by it, as in [?{name}]. The page was: {show(value)}"
            )

    def _check_page(self, value: Any, sent: list[Any], marks: list[int]) -> None:
        has_met = self._repeats.meets_page_before(marks)
        if sent and isinstance(value, dict):
            self._known_fields.update((name, item) for name, item in value.items() if item)
            if value.get("errors") and None in sent:
                raise MCPOutputError(f"a row is null, and the page has errors: {show(value['errors'])}")
        elif not sent and self.rows and (name := error_sign(value, self._known_fields)):
            raise MCPOutputError(f"it has no rows, and its field {name!r} tells of a fault: {show(value)}")
        # "Truncated" often says no more than that another page follows.
        if self._is_checked and (sign := cut_sign(value)) and "truncated" not in str(sign).lower():
            raise ReadAgain(f"it says that it lacks rows: {sign}.")
        if self._is_checked and has_met:
            raise self._moved("it has a row of the page before")

    def _moved(self, sign: str) -> ReadAgain:
        return ReadAgain(
            f"{sign}, known by {self._repeats.known_by}, so another may be missing. {_MOVED} If something "
            "else tells rows apart, give paging a key, or key='`null`' if nothing does."
        )

    def _check_end(self, paging: Paging, value: Any) -> None:
        count = self.skipped + self.rows
        if count < (due := paging._rows_due(self)):
            raise ReadAgain(
                f"the list ended after {count:,} rows, but {self._total_name} has said {due:,}. Rows were "
                "deleted meanwhile, the pages count from 0, or the server gives only so many and needs a "
                "narrower range. If that field counts something else, correct paging's total."
            )
        if self._is_checked and (sign := cut_sign(value)):
            raise ReadAgain(f"the list ended, though {sign}. Ask for a narrower range.")
        if self._is_checked and self._repeats.has_any():
            raise self._moved("a row came on two pages")

    def revisits(self, position: Any) -> bool:
        """Note a position, and say whether it came before."""
        is_known = (digest := _digest([position])) in self._positions
        self._positions.add(digest)
        return is_known

    def count_goes_on(self, value: Any, pages_read: int | None = None) -> bool:
        """Whether a list that is paged by a count has more after the page ``value``."""
        is_empty = not self.page
        count, total = self.skipped + self.rows, self._stated_total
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
        return more

    def _doubts_total(self, value: Any) -> bool:
        """It may be the page's own count, or the count may be off: one more page tells."""
        sizes = [self.arguments, self.defaults, value] if self.pages == 1 else []
        is_full = any(full_page_sign(self.rows, fields) for fields in sizes)
        return is_full or self.skipped == 1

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

    @property
    def _stated_total(self) -> int | None:
        """Only the option may end a list early. A total that was merely found is only checked."""
        return max(self.totals, default=None) if "total" in self.expressions else None

    def _note_total(self, value: Any, sent: list[Any]) -> None:
        if expression := self.expressions.get("total"):
            said = expression.pick(value)
            if (total := count_of(said)) is not None:
                self.totals.add(total)
                self._total = total
            elif said is not None or (not self.totals and sent):
                raise MCPOutputError(
                    f"{expression} must pick a number of rows, but picks {show(said, 100)}. "
                    f"The page was: {show(value)}"
                )
        elif self._is_checked and (sign := total_sign(value, sent)):
            self._total_name, self._total = sign
            if sent or self.pages == 1:
                self.totals.add(sign[1])

    def _fall(self, before: int | None, sent: list[Any]) -> str | None:
        """
        Say how a total of the whole list has fallen. Some count only the page, or the rows that are left.
        """
        if (total := self._total) is None or not (sent or total):
            return None
        fits = {"page": total == len(sent)}
        if before is not None:
            fits |= {"left": total == before - len(self.page), "left after": total == before - len(sent)}
            self._fell = self._fell or (f"from {before:,} to {total:,}" if total < before else None)
        self._may_count -= {name for name, does_fit in fits.items() if not does_fit}
        return None if self._may_count else self._fell


def count_of(said: Any) -> int | None:
    is_digits = isinstance(said, str) and said.isascii() and said.isdigit() and len(said) < 20
    is_whole = type(said) in (int, float) and said >= 0 and said % 1 == 0
    return int(said) if is_digits or is_whole else None


def _digest(rows: list[Any]) -> bytes:
    return hashlib.sha256(to_json_lines(rows)).digest()[:16]


def _share_a_column(rows: list[Any], others: list[Any]) -> bool:
    """Whether two pages have the same texts in a field that tells their rows apart."""
    is_alike = len(rows) == len(others) > 1 and all(isinstance(row, dict) for row in rows + others)
    for name in rows[0] if is_alike else ():
        ours, theirs = ([row.get(name) for row in page] for page in (rows, others))
        if ours == theirs and len({one for one in ours if isinstance(one, str)}) == len(ours):
            return True
    return False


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
