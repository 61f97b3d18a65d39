"""The ``types`` option: from a field's text to the value that the user asked for."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any, TypeAlias

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.parsers.base import stable_repr
from airflow_provider_mcp.results.excerpts import cut, show
from airflow_provider_mcp.results.times import read_date, read_datetime
from airflow_provider_mcp.schema.suggestions import did_you_mean

Converter: TypeAlias = Callable[[str], Any]
Types: TypeAlias = Mapping[str, Converter | str]

_BY_NAME: dict[str, Converter] = {
    "str": str,
    "int": int,
    "float": float,
    "decimal": Decimal,
    "bool": bool,
    "date": date,  # type: ignore[dict-item]
    "datetime": datetime,  # type: ignore[dict-item]
    "json": json.loads,
}
_SIGNS = str.maketrans("−－＋．", "--+.")
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}
# How database clients and Python print a null. No number, date or boolean is spelled so.
_NULLS = ("NULL", "null", "None")
# 1,234 and 01/02/2026 mean different things in different countries, so they are refused, not guessed.
_EXPECTED: dict[Any, str] = {
    int: "a whole number such as 1234",
    float: "a number such as 1234.5",
    Decimal: "a number such as 1234.5",
    bool: "true or false, yes or no, on or off, 1 or 0",
    date: "a date that can only mean one day, such as 2026-01-31",
    datetime: "a time such as 2026-01-31T09:15:00+00:00",
}


class FieldTypes:
    """Converts the fields of a record. Those without a type stay as they are."""

    def __init__(self, types: Types | None) -> None:
        if types is not None and not isinstance(types, Mapping):
            raise MCPConfigError(f"types must map field names to types, as {{'n': int}}, got {show(types)}.")
        self.converters = {name: _converter(name, kind) for name, kind in (types or {}).items()}

    def respell(self, fields: list[str]) -> list[str]:
        """Return the fields, with each that ``types`` names in another letter case spelled as it is there."""
        fields = list(fields)
        for name in self.converters:
            alike = [field for field in fields if field.casefold() == str(name).casefold()]
            if len(alike) == 1 and alike[0] not in self.converters:
                fields[fields.index(alike[0])] = name
        return fields

    def missing_from(self, fields: Collection[str]) -> str | None:
        """Describe the first typed field that is not among these, if there is one."""
        for name in self.converters:
            if name not in fields:
                hint = did_you_mean(str(name), fields)
                return f"types names {name!r}, but the fields are {show(list(fields))}.{hint}"
        return None

    def require(self, fields: Collection[str]) -> None:
        """Fail if a typed field is not among those that the parser will give."""
        if fault := self.missing_from(fields):
            raise MCPConfigError(fault)

    def apply(self, record: dict[str, Any], unit: str, number: int) -> dict[str, Any]:
        """Convert a record in place. ``unit`` and ``number`` say where it is, as in "line 3"."""
        for name, converter in self.converters.items():
            value = record.get(name)
            if not isinstance(value, str):
                record[name] = value
                continue
            try:
                record[name] = _convert(converter, value)
            except Exception as error:
                field = f"field {name!r} in {unit} {number} is {show(value, 200)}"
                raise MCPOutputError(f"{field}, {_complaint(converter, error)}") from error
        return record

    def apply_to_matches(self, matches: Iterable[dict[str, Any]], *, many: bool) -> Any:
        """Convert the first match, or with ``many`` a list of them all. The result is empty if none came."""
        records = (self.apply(match, "match", number) for number, match in enumerate(matches, 1))
        return list(records) if many else next(records, None)


def _converter(name: str, kind: Converter | str) -> Converter:
    if callable(kind):
        return kind
    if isinstance(kind, str) and kind.lower() in _BY_NAME:
        return _BY_NAME[kind.lower()]
    raise MCPConfigError(
        f"the type of field {name!r} must be a callable or one of {', '.join(_BY_NAME)}, got {show(kind)}."
    )


def _convert(converter: Any, value: str) -> Any:
    if converter is str:
        return value
    value = value.strip()
    if not value or (value in _NULLS and isinstance(converter, type) and converter in _EXPECTED):
        return None
    if converter is bool:
        return _BOOLEANS[value.lower()]
    if converter is date or converter is datetime:
        return read_date(value) if converter is date else read_datetime(value)
    if converter is int or converter is float or converter is Decimal:
        value = value if value.isascii() else value.translate(_SIGNS)
    if converter is int:
        value = value.removesuffix(".0")  # As pandas writes a column of integers that has a gap.
    return converter(value)


def _complaint(converter: Converter, error: Exception) -> str:
    if isinstance(converter, type) and converter in _EXPECTED:
        return f"which is not {_EXPECTED[converter]}. To read another spelling, give a function in types."
    return f"on which {stable_repr(converter)} raised {type(error).__name__}: {cut(str(error), 200)}"
