"""Which rows are new: the watermark, and what has been delivered near it."""

from __future__ import annotations

import hashlib
import heapq
import math
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from string import Formatter
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.parsers.base import stable_repr
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import canonical_text
from airflow_provider_mcp.results.times import YEAR_FIRST, read_datetime, respelt
from airflow_provider_mcp.schema.argument_paths import check_argument_name

MAX_REMEMBERED = 100_000
# A digest opens with that of the row's key and field, so that a later version can take its place.
DIGEST_BYTES, _KEY_BYTES = 12, 6
DEFAULT_LAG_SECONDS = 300
_FARTHEST_WEST = timezone(timedelta(hours=-12))

_NUMBER = re.compile(r"-?[0-9]{1,100}(?:\.[0-9]{1,100})?")
# An id may be as large as a time, so a number is taken for one only under such a name.
_TIME_FIELD = (
    r"(?i:time|date|modified|created|changed|epoch|(?<![a-z])(?:at|ts|ms)(?![a-z]))|[a-z](?:At|Ts|Ms)\b"
)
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
    :param lag: How far below the watermark each run starts: a ``timedelta``, or a number for numbers. For
        times the default is five minutes, or twice as long as the last run read.
    :param format: What is sent for the watermark: a ``str.format`` template, or a function.
    """

    argument: str
    _: KW_ONLY
    field: str
    key: str
    start: Any = None
    lag: timedelta | float | None = None
    format: str | Callable[[Any], Any] | None = None

    def __repr__(self) -> str:
        # A function's own repr has its address, which would make a new DAG version at each parse.
        return (
            f"Incremental({', '.join(f'{name}={stable_repr(value)}' for name, value in vars(self).items())})"
        )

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
        if not (self.format is None or callable(self.format) or _has_one_field(self.format)):
            raise MCPConfigError(
                "format must be a function, or a template with one place for the watermark, as in "
                f"\"updated >= '{{:%Y-%m-%d %H:%M}}'\". Got {show(self.format)}."
            )


@dataclass(frozen=True)
class Mark:
    """The highest value of the field, as the server spelt it, and the rows that were delivered near it."""

    watermark: Any = None
    delivered: frozenset[bytes] = frozenset()
    # Where the next run starts, unless the task has a lag of its own.
    since: Any = None
    # Rows that are known by their key and field alone.
    by_key: frozenset[bytes] = frozenset()


class Window:
    """
    The rows of one run: those from ``start`` on, which no earlier run has delivered.

    :param end: The watermark that this run reached before it was cleared. Later rows are another run's.
    :param late: The rows outside that range which it delivered then. The others there are another run's too.
    :param began: When the read began. The watermark never passes that.
    """

    def __init__(
        self,
        incremental: Incremental,
        start: Mark,
        end: Any = None,
        late: frozenset[bytes] | None = None,
        *,
        began: float | None = None,
    ) -> None:
        self.start, self.is_repeated = start, end is not None
        self.watermark = end if self.is_repeated else start.watermark
        self.known = self.older = self.later = 0
        self.has_forgotten = False
        self._incremental, self._only_late, self._began = incremental, late, began or time.time()
        self._field = Expression(incremental.field, option="field")
        self._key = Expression(incremental.key, option="key")
        self._is_timed = bool(re.search(_TIME_FIELD, incremental.field))
        self._start = None if start.watermark is None else position_of(start.watermark)
        self._highest = None if self.watermark is None else position_of(self.watermark)
        # The first value that came, or else the watermark. All must be of its kind.
        self._sample, self._kind = self.watermark, None if self._highest is None else _kind(self._highest)
        # Each row near the end, with whether it is new, and the new ones that lie up to the start.
        self._near: list[tuple[Position, bytes, bool]] = []
        self._late: set[bytes] = set()
        if start.watermark is None:
            self.since = incremental.start
        elif incremental.lag is None:
            self.since = start.watermark if start.since is None else start.since
        else:
            self.since = self._lowered(start.watermark)
        self._lowest = None if start.watermark is None else position_of(self.since)

    @property
    def sent(self) -> Any:
        """What the tool gets for ``since``."""
        if (write := self._incremental.format) is None or (position := _position_or_none(self.since)) is None:
            return self.since
        try:
            if callable(write):
                return write(position if isinstance(position, datetime) else self.since)
            if "%" not in "".join(spec or "" for _, _, spec, _ in Formatter().parse(write)):
                return write.format(spelt(self.since))
            if not isinstance(position, datetime):
                position = datetime.fromtimestamp(float(position) / (_unit_of(position) or 1), UTC)
            return write.format(position)
        except Exception as error:
            raise MCPConfigError(f"format cannot write {show(self.since)}: {error}") from error

    def new_rows(self, rows: Iterable[Any]) -> list[Any]:
        new = []
        for row in rows:
            value, key = self._field.pick(row), key_of(self._key, row)
            position: Any = self._position(value, row)
            if self._lowest is not None and position < self._lowest:
                self.older += 1
                continue
            if not self.is_repeated and self._moves_watermark(position):
                self._highest, self.watermark = position, spelt(value)
            digest, is_early = (
                _digest(position, key)[:_KEY_BYTES] + _digest(position, key, row)[_KEY_BYTES:],
                self._start is not None and position <= self._start,
            )
            is_known = digest in self.start.delivered or self._is_known_by_key(position, key, value)
            is_past_end = self.is_repeated and position > self._highest
            if self._only_late is not None and (is_early or is_past_end):
                is_new = digest in self._only_late
            else:
                is_new = not is_past_end and (not is_known or self._only_late is not None)
            if is_new or is_known:
                self._near.append((position, digest, is_new))
            if is_new:
                new.append(row)
                self._late.update([digest] * is_early)
            else:
                self.later, self.known = self.later + is_past_end, self.known + (not is_past_end)
        if len(self._near) > MAX_REMEMBERED * 3 // 2:
            self._prune(self._next_since())
        return new

    def end(self) -> Mark:
        if self.watermark is None and self._sample is not None:  # Every row lies in the future.
            self.watermark = respelt(spelt(self._sample), self._now(position_of(self._sample)))
            self._highest = position_of(self.watermark)
        self._prune(since := self._next_since())
        delivered = frozenset(digest for _, digest, _ in self._near)
        if self.watermark == self.start.watermark and len(delivered | self.start.delivered) <= MAX_REMEMBERED:
            delivered = merged(self.start.delivered, delivered)
        return Mark(self.watermark, delivered, since)

    def late(self) -> set[bytes]:
        """
        The new rows outside the range from the start to the end. Those that others delivered may be many.
        """
        highest: Any = self._highest
        return self._late | {
            digest for position, digest, is_new in self._near if is_new and position > highest
        }

    def _moves_watermark(self, position: Any) -> bool:
        """A row from the future is delivered and remembered, and hides no other."""
        is_highest = self._highest is None or position > self._highest
        if isinstance(position, datetime):
            return is_highest and position <= self._now(position)
        if not self._is_timed:
            return is_highest
        # Seconds since 1970, or their thousandths, show themselves only by a value in the past.
        is_past, was_past = (
            one is not None and _unit_of(one, self._began) for one in (position, self._highest)
        )
        return (is_highest or not was_past) if is_past else (is_highest and not was_past)

    def _now(self, like: Any) -> datetime:
        """
        A time with no zone may be of any, so it is surely past only if it is so in the one farthest west.
        """
        return datetime.fromtimestamp(self._began, like.tzinfo or _FARTHEST_WEST).replace(tzinfo=like.tzinfo)

    def _is_known_by_key(self, position: Position, key: Any, value: Any) -> bool:
        if not self.start.by_key:
            return False
        finer = _BELOW_MICROSECONDS.search(value) if type(value) is str else None
        return _digest(position, [key, finer[1]] if finer else key) in self.start.by_key

    def _next_since(self) -> Any:
        if self.watermark is None:
            return None
        since = self._lowered(self.watermark)
        # The rows below this run's own start are not remembered.
        has_floor = self._incremental.lag is None and _position_or_none(self.since) is not None
        return spelt(self.since) if has_floor and is_at_least(self.since, since) else since

    def _prune(self, since: Any) -> None:
        if since is not None:
            lowest: Any = position_of(since)
            self._near = [entry for entry in self._near if entry[0] >= lowest]
        if len(self._near) > MAX_REMEMBERED:
            self._near = heapq.nlargest(MAX_REMEMBERED, self._near, key=lambda entry: entry[0])
            self.has_forgotten = True

    def _check_first(self, value: Any, position: Position) -> None:
        """A wrong lag or unit fails in this run, and not in the next."""
        self._lowered(value)
        start = _position_or_none(self._incremental.start)
        if start is None or self._incremental.format is not None:
            return
        units = {"time" if isinstance(one, datetime) else _unit_of(one) for one in (start, position)}
        if len(units) > 1 and ("time" in units or None not in units):
            raise MCPConfigError(
                f"start is {show(self._incremental.start, 100)} and {self._field} picks {show(value, 100)}, "
                "which are in different units. Give start in the field's unit, and say with format what "
                "the tool takes, as in format=lambda ms: ms // 1000."
            )

    def _position(self, value: Any, row: Any) -> Position:
        try:
            position = position_of(value)
        except ValueError:
            raise MCPOutputError(
                f"{self._field} must pick a number or a time such as 2026-01-31T08:00:00Z, but picks "
                f"{show(value, 100)}. To fall back on another field, write a || b. The row was: {show(row)}"
            ) from None
        if self._sample is None:
            self._check_first(value, position)
            self._sample, self._kind = value, _kind(position)
        elif _kind(position) != self._kind:
            raise MCPOutputError(
                f"{self._field} picks {show(value, 100)}, which is {_kind(position)}, and cannot be compared "
                f"with {show(self._sample, 100)}, which is {self._kind}."
            )
        return position

    def _default_lag(self, position: Position) -> timedelta | float | None:
        seconds = max(DEFAULT_LAG_SECONDS, 2 * (time.time() - self._began))
        if isinstance(position, datetime):
            return timedelta(seconds=seconds)
        return seconds * unit if self._is_timed and (unit := _unit_of(position, self._began)) else None

    def _lowered(self, value: Any) -> Any:
        """Take off the lag, and keep the spelling."""
        value, position = spelt(value), position_of(value)
        lag = self._default_lag(position) if self._incremental.lag is None else self._incremental.lag
        if not lag:
            return value
        if isinstance(position, datetime) and isinstance(lag, timedelta):
            return respelt(value, position - timedelta(seconds=math.ceil(lag.total_seconds())))
        if isinstance(position, datetime) or isinstance(lag, timedelta):
            needed = "a timedelta" if isinstance(position, datetime) else "a number, in the same unit"
            raise MCPConfigError(f"{self._field} picks {show(value, 100)}, so lag must be {needed}.")
        lower = position - (math.ceil(lag) if isinstance(position, int) else Decimal(repr(lag)))
        lower = max(lower, 0) if position >= 0 else lower
        return f"{Decimal(lower):f}" if isinstance(value, str) else type(value)(lower)


def merged(older: frozenset[bytes], newer: frozenset[bytes]) -> frozenset[bytes]:
    """An earlier version is forgotten, since an edit may bring it back."""
    keys = {digest[:_KEY_BYTES] for digest in newer}
    return newer | {digest for digest in older if digest[:_KEY_BYTES] not in keys}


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


def _position_or_none(value: Any) -> Position | None:
    try:
        return position_of(value)
    except ValueError:
        return None


def _unit_of(number: Any, now: float | None = None) -> int | None:
    """How many of a number make a second, if it is a time from 2001 until now, counted from 1970."""
    latest = now or time.time() + 86_400
    return next((unit for unit in (1, 10**3, 10**6, 10**9) if 10**9 * unit <= number <= latest * unit), None)


def _has_one_field(template: Any) -> bool:
    try:
        names = {name for _, name, _, _ in Formatter().parse(template)} - {None}
    except (TypeError, ValueError):
        return False
    return names in ({""}, {"0"})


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


def _digest(position: Position, *parts: Any) -> bytes:
    if isinstance(position, datetime):
        at = (position.astimezone(UTC) if position.tzinfo else position).isoformat()
    else:
        at = str(position.as_integer_ratio())
    text = canonical_text([at, *parts])
    return hashlib.sha256(text.encode()).digest()[:DIGEST_BYTES]
