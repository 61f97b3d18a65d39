"""Which Parquet type holds a column's values exactly. Importing this module imports ``pyarrow``."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from airflow_provider_mcp.results.json_text import text_of, to_json_lines
from airflow_provider_mcp.results.times import from_iso

_DECIMAL_DIGITS = 38
# Of a declared decimal, so that a night with one more digit rewrites no file.
_USUAL_SCALE = 9
PLAIN = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    date: pa.date32(),
    bytes: pa.binary(),
}


@dataclass
class Column:
    """What a column's values have been so far."""

    kinds: set[type] = field(default_factory=set)
    largest: int = 0
    scale: int = 0
    has_zone: set[bool] = field(default_factory=set)

    def see(self, values: list[Any]) -> set[type]:
        """Return the types of these values."""
        kinds = set(map(type, values)) - {type(None)}
        self.kinds |= kinds
        if int in kinds:
            numbers = filter(None, values) if len(kinds) == 1 else (n for n in values if type(n) is int)
            self.largest = max(self.largest, max(map(abs, numbers), default=0))
        if datetime in kinds:
            self.has_zone |= {value.tzinfo is not None for value in values if type(value) is datetime}
        for value in (value for value in values if type(value) is Decimal) if Decimal in kinds else ():
            if value.is_finite() and value.adjusted() < _DECIMAL_DIGITS:
                self.largest = max(self.largest, abs(int(value)))
                self.scale = max(self.scale, -int(value.as_tuple().exponent))
            else:
                self.kinds.add(str)
        return kinds

    def narrowest(self) -> Any:
        decimal = pa.decimal128(_DECIMAL_DIGITS, min(self.scale, _DECIMAL_DIGITS))
        kinds = (*map(self.type_for, (bool, int, float, date, datetime, bytes)), decimal)
        return next(filter(self.fits, kinds), pa.string())

    def type_for(self, declared: type, earlier: Any = None) -> Any:
        """The type that ``columns`` asks for. It leaves a decimal's scale and a time's zone open."""
        if declared is Decimal:
            usual = _USUAL_SCALE if self.largest < 10 ** (_DECIMAL_DIGITS - _USUAL_SCALE) else 0
            least = getattr(earlier, "scale", usual)
            return pa.decimal128(_DECIMAL_DIGITS, min(max(self.scale, least), _DECIMAL_DIGITS))
        if declared is datetime:
            if earlier is not None and pa.types.is_timestamp(earlier):
                return earlier
            return pa.timestamp("us", None if self.has_zone == {False} else "UTC")
        return PLAIN[declared]

    def fits(self, kind: Any) -> bool:
        if kind == pa.string():
            return True
        if kind == pa.float64():
            return self.kinds <= {int, float} and self.largest <= 2**53
        if pa.types.is_decimal(kind):
            is_short = self.scale <= kind.scale and self.largest < 10 ** (_DECIMAL_DIGITS - kind.scale)
            return self.kinds <= {int, Decimal} and bool(is_short)
        if pa.types.is_timestamp(kind):
            return self.kinds <= {datetime} and self.has_zone <= {kind.tz is not None}
        return all(one in PLAIN and PLAIN[one] == kind for one in self.kinds) and self.largest < 2**63


def declared_as(kind: Any) -> type:
    """What ``columns`` calls a type."""
    if pa.types.is_decimal(kind):
        return Decimal
    return next((name for name, plain in PLAIN.items() if plain == kind), datetime)


def converted(values: list[Any], declared: type | None) -> list[Any]:
    """JSON spells some types as others. A value that spells no such type stays, and then does not fit."""
    if declared not in (int, float, Decimal, date, datetime):
        return values
    return [
        value if value is None or type(value) is declared else _convert(value, declared) for value in values
    ]


def _convert(value: Any, declared: Any) -> Any:
    with suppress(ValueError, ArithmeticError):
        if declared in (date, datetime):
            return from_iso(declared, value) if type(value) is str else value
        if type(value) in (int, float, str, Decimal):
            number = Decimal(str(value))
            if number.is_finite() and number.adjusted() < _DECIMAL_DIGITS:
                return exact if Decimal(str(exact := declared(number))) == number else value
    return value


def array_of(values: list[Any], kind: Any, *, is_text: bool = False) -> Any:
    """The values must fit the type."""
    if kind == pa.string() and not is_text:
        values = [value if value is None or type(value) is str else as_text(value) for value in values]
    elif pa.types.is_decimal(kind):
        values = [None if value is None else Decimal(value) for value in values]
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:  # A lone surrogate, as in XCom.
        return pa.array([text and text.encode(errors="backslashreplace").decode() for text in values], kind)


def as_text(value: Any) -> str:
    return (
        text_of(value) if isinstance(value, date | time | Decimal) else to_json_lines([value]).decode()[:-1]
    )
