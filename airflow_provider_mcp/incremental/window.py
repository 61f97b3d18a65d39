"""Which rows are new: the watermark, and what has been delivered near it."""

from __future__ import annotations

import hashlib
import heapq
import json
import math
import re
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.times import YEAR_FIRST, read_datetime, respelt
from airflow_provider_mcp.schema.argument_paths import check_argument_name

MAX_REMEMBERED = 100_000
DIGEST_BYTES = 12

_NUMBER = re.compile(r"-?[0-9]{1,100}(?:\.[0-9]{1,100})?")
_BELOW_MICROSECONDS = re.compile(r":\d\d[.,]\d{6}(\d*[1-9])")

# Where a value of the field stands among the others.
Position = int | Decimal | datetime


@dataclass(frozen=True)
class Incremental:
    """
    Asks only for the rows that are new since the last run.

    :param argument: The tool's argument that takes the lowest value wanted. A dot reaches into an object.
    :param field: JMESPath that picks a row's time or number, which grows when the row is added or changed.
    :param key: JMESPath that picks what tells one row from another.
    :param start: What the first run sends. With None it leaves the argument out.
    :param lag: How far below the watermark each run starts: a ``timedelta``, or a number for numbers.
    """

    argument: str
    _: KW_ONLY
    field: str
    key: str
    start: Any = None
    lag: timedelta | float | None = None

    def __post_init__(self) -> None:
        check_argument_name(self.argument)
        Expression(self.field, option="field")
        Expression(self.key, option="key")
        lag = self.lag.total_seconds() if isinstance(self.lag, timedelta) else self.lag
        if lag is not None and not (type(lag) in (int, float) and 0 <= lag < math.inf):
            raise MCPConfigError(
                f"lag must be a timedelta or a number, not below zero, got {show(self.lag)}."
            )
        if hasattr(self.start, "resolve") or (isinstance(self.start, str) and "{{" in self.start):
            raise MCPConfigError("start is not rendered, so it must be a fixed value.")


@dataclass(frozen=True)
class Mark:
    """The highest value of the field, as the server spelt it, and the rows that were delivered near it."""

    watermark: Any = None
    delivered: frozenset[bytes] = frozenset()


class Window:
    """
    The rows of one run: those from ``start`` on, which no earlier run has delivered.

    :param end: The watermark that this run reached before it was cleared. Later rows are another run's.
    :param late: The rows up to ``start`` that it delivered then. The others there are another run's too.
    """

    def __init__(
        self, incremental: Incremental, start: Mark, end: Any = None, late: frozenset[bytes] | None = None
    ) -> None:
        self.start = start
        # These are few, where those that earlier runs have delivered may be many.
        self.late: set[bytes] = set()
        self._only_late = late
        self._start = None if start.watermark is None else position_of(start.watermark)
        self.is_repeated = end is not None
        self.watermark = end if self.is_repeated else start.watermark
        self.known = self.older = self.later = 0
        self.has_forgotten = False
        self._lag = incremental.lag
        self._field = Expression(incremental.field, option="field")
        self._key = Expression(incremental.key, option="key")
        self._highest = None if self.watermark is None else position_of(self.watermark)
        self._near: list[tuple[Position, Any]] = []
        self.since = incremental.start if start.watermark is None else self._lowered(start.watermark)
        self._lowest = None if start.watermark is None else position_of(self.since)

    def new_rows(self, rows: Iterable[Any]) -> list[Any]:
        new = []
        for row in rows:
            value, key = self._field.pick(row), key_of(self._key, row)
            position = self._position(value, row)
            if self._lowest is not None and position < self._lowest:  # type: ignore[operator]
                self.older += 1
                continue
            if self._highest is None or position > self._highest:  # type: ignore[operator]
                if self.is_repeated:
                    self.later += 1
                    continue
                if self._highest is None:
                    self._lowered(value)  # A lag of the wrong kind fails in this run, and not in the next.
                self._highest, self.watermark = position, spelt(value)
            if type(value) is str and (finer := _BELOW_MICROSECONDS.search(value)):
                key = [key, finer[1]]  # A datetime drops these digits, and an edit may change only them.
            if self._start is not None and position <= self._start:  # type: ignore[operator]
                is_known = (digest := _digest(position, key)) in self.start.delivered
                if not is_known if self._only_late is None else digest in self._only_late:
                    self.late.add(digest)
                else:
                    self._near += [(position, key)] * is_known
                    self.known += 1
                    continue
            self._near.append((position, key))
            new.append(row)
        if len(self._near) > MAX_REMEMBERED * 3 // 2:
            self._prune()
        return new

    def end(self) -> Mark:
        self._prune()
        delivered = frozenset(_digest(position, key) for position, key in self._near)
        if self.watermark == self.start.watermark and len(delivered | self.start.delivered) <= MAX_REMEMBERED:
            delivered |= self.start.delivered
        return Mark(self.watermark, delivered)

    def _prune(self) -> None:
        if self._near:
            lowest: Any = position_of(self._lowered(self.watermark))
            self._near = [entry for entry in self._near if entry[0] >= lowest]
        if len(self._near) > MAX_REMEMBERED:
            self._near = heapq.nlargest(MAX_REMEMBERED, self._near, key=lambda entry: entry[0])
            self.has_forgotten = True

    def _position(self, value: Any, row: Any) -> Position:
        try:
            position = position_of(value)
        except ValueError:
            raise MCPOutputError(
                f"{self._field} must pick a number or a time such as 2026-01-31T08:00:00Z, but picks "
                f"{show(value, 100)}. To fall back on another field, write a || b. The row was: {show(row)}"
            ) from None
        if self._highest is not None and _kind(position) != _kind(self._highest):
            raise MCPOutputError(
                f"{self._field} picks {show(value, 100)}, which is {_kind(position)}, and cannot be compared "
                f"with {show(self.watermark, 100)}, which is {_kind(self._highest)}."
            )
        return position

    def _lowered(self, value: Any) -> Any:
        """Take off the lag, and keep the spelling."""
        value, position = spelt(value), position_of(value)
        if not self._lag:
            return value
        if isinstance(position, datetime) and isinstance(self._lag, timedelta):
            return respelt(value, position - timedelta(seconds=math.ceil(self._lag.total_seconds())))
        if isinstance(position, datetime) or isinstance(self._lag, timedelta):
            needed = "a timedelta" if isinstance(position, datetime) else "a number, in the same unit"
            raise MCPConfigError(f"{self._field} picks {show(value, 100)}, so lag must be {needed}.")
        lower = position - (math.ceil(self._lag) if isinstance(position, int) else Decimal(repr(self._lag)))
        lower = max(lower, 0) if position >= 0 else lower
        return f"{Decimal(lower):f}" if isinstance(value, str) else type(value)(lower)


def key_of(expression: Expression, row: Any) -> Any:
    key = expression.pick(row)
    if key is None or (isinstance(key, list) and all(part is None for part in key)):
        raise MCPOutputError(f"{expression} picks nothing from the row {show(row)}")
    return key


def spelt(value: Any) -> Any:
    """A parser's dates and decimals, as JSON can hold them."""
    if isinstance(value, date):
        return value.isoformat()
    return f"{value:f}" if isinstance(value, Decimal) else value


def position_of(value: Any) -> Position:
    """Raise ``ValueError`` for what has no certain order."""
    if type(value) is int:
        return value
    if type(value) is float and math.isfinite(value):
        return Decimal(repr(value))
    if isinstance(text := value if type(value) is str else spelt(value), str):
        if YEAR_FIRST.fullmatch(text):
            return read_datetime(text)
        if _NUMBER.fullmatch(text):
            return Decimal(text) if "." in text else int(text)
    raise ValueError(value)


def is_in_future(watermark: Any) -> bool:
    """By over a day, which no zone explains."""
    position = position_of(watermark)
    return isinstance(position, datetime) and position.date() > datetime.now(UTC).date() + timedelta(days=1)


def is_at_least(watermark: Any, other: Any) -> bool:
    first, second = position_of(watermark), position_of(other)
    return _kind(first) == _kind(second) and first >= second  # type: ignore[operator]


def _kind(position: Position) -> str:
    if isinstance(position, datetime):
        return "a time with a zone" if position.tzinfo else "a time with no zone"
    return "a number"


def _digest(position: Position, key: Any) -> bytes:
    if isinstance(position, datetime):
        at = (position.astimezone(UTC) if position.tzinfo else position).isoformat()
    else:
        at = str(position.as_integer_ratio())
    text = json.dumps([at, key], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).digest()[:DIGEST_BYTES]
