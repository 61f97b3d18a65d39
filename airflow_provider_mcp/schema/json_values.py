"""Python objects and literals as JSON values. A ``Decimal`` stays one where a float would lose digits."""

from __future__ import annotations

import ast
import dataclasses
import json
import math
import os
import re
from collections.abc import Mapping, Sequence, Set, ValuesView
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from airflow_provider_mcp.schema.findings import UNSENDABLE, Finding, Path

MAX_DEPTH = 100
# Python refuses to write or read an integer of more than 4,300 digits.
MAX_DIGITS = 4000
_TOO_LARGE = 10**MAX_DIGITS
_SURROGATE = "[\ud800-\udfff]"

_CLASSES: dict[str, type | tuple[type, ...]] = {
    "null": type(None),
    "boolean": bool,
    "integer": int,
    "number": (int, float, Decimal),
    "string": str,
    "array": list,
    "object": dict,
}
TYPE_NAMES = frozenset(_CLASSES)
# Narrower than Decimal(), which also takes "1_000", "NaN" and the digits of every script.
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,6})?")
_JSON_WORDS = {"true": True, "false": False, "null": None}


def is_type(value: Any, name: str) -> bool:
    """Whether ``value`` is of a JSON Schema type. Any whole number is an integer; a boolean is no number."""
    if isinstance(value, bool):
        return name == "boolean"
    if name == "integer" and isinstance(value, float):
        return value.is_integer()
    if name == "integer" and isinstance(value, Decimal):
        return value.is_finite() and value == value.to_integral_value()
    return isinstance(value, _CLASSES[name])


def type_of(value: Any) -> str:
    """The narrowest JSON Schema type of a JSON value."""
    return next((name for name in _CLASSES if is_type(value, name)), "object")


def plain_number(number: Decimal) -> int | float | Decimal:
    """A finite ``number`` as an int if it is written as one, else as a float if that keeps every digit."""
    if number.as_tuple().exponent == 0:
        return int(number)
    rounded = float(number)
    return rounded if Decimal(repr(rounded)) == number else number


def json_text(value: Any) -> str:
    """Compact JSON text. Unlike ``json.dumps`` it writes a ``Decimal`` as a number."""
    try:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    except TypeError:
        if isinstance(value, dict):
            return "{" + ",".join(f"{json_text(key)}:{json_text(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(json_text, value)) + "]"
        return str(value)


class TooDeepError(ValueError):
    """Ends a conversion at once: a value that contains itself twice has endless paths."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path


class JsonConverter:
    """Copies values as JSON. What has no JSON form becomes None and adds to ``findings``."""

    def __init__(self, max_depth: int = MAX_DEPTH) -> None:
        self.findings: list[Finding] = []
        self._max_depth = max_depth
        self._decimals: dict[int, tuple[object, Decimal]] = {}

    def spelling(self, number: float | Decimal) -> str:
        """A converted number as text, written as it was given: ``Decimal("1.50")`` keeps its zero."""
        _, given = self._decimals.get(id(number), (None, number))
        return format(given if isinstance(given, Decimal) else Decimal(repr(given)), "f")

    def convert(self, value: Any, path: Path = ()) -> Any:
        if len(path) > self._max_depth:
            raise TooDeepError(path)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, Enum):
            return self.convert(value.value, path)
        if isinstance(value, str):
            if not value.isascii() and re.search(_SURROGATE, str(value)):
                return self._refuse(path, "is not valid Unicode text: it holds a lone surrogate")
            # str() alone can give a subclass back, and the encoder takes none.
            return str.__str__(str(value))
        if isinstance(value, int | float | Decimal):
            return self._number(value, path)
        if isinstance(value, Mapping):
            return self._object(value, path)
        if isinstance(value, bytes | bytearray | memoryview):
            return self._refuse(path, "is bytes, which JSON cannot hold; decode it, or encode it as base64")
        if isinstance(value, Sequence | Set | ValuesView):
            items = [self.convert(item, (*path, index)) for index, item in enumerate(value)]
            # A set's order differs between processes, and a retry should send the same call.
            return sorted(items, key=_sort_key) if isinstance(value, set | frozenset) else items
        simpler = _simplify(value)
        if type(simpler) is type(value):
            return self._refuse(path, f"is of type {type(value).__name__}, which has no JSON form")
        return self.convert(simpler, path)

    def _number(self, value: float | Decimal, path: Path) -> Any:
        too_long = f"has more than {MAX_DIGITS} digits"
        if isinstance(value, int):
            return int(value) if abs(value) < _TOO_LARGE else self._refuse(path, too_long)
        if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
            return self._refuse(path, "is NaN or infinite, which JSON cannot hold")
        if isinstance(value, float):
            return float(value)
        if abs(value.adjusted()) >= MAX_DIGITS:
            return self._refuse(path, too_long)
        number = plain_number(value)
        if isinstance(number, float):
            self._decimals[id(number)] = number, value
        return number

    def _object(self, value: Mapping[Any, Any], path: Path) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, item in value.items():
            name = key if type(key) is str and key.isascii() else self._key(key)
            if name is None:
                self._refuse(path, f"has a key of type {type(key).__name__} that cannot be written as text")
            elif name in members:
                self._refuse(path, f"has two keys that are both written {name!r:.60}")
            else:
                members[name] = self.convert(item, (*path, name))
        return members

    def _key(self, key: object) -> str | None:
        name = JsonConverter().convert(key)
        if name is None or isinstance(name, list | dict):
            return None
        return name if isinstance(name, str) else json_text(name)

    def _refuse(self, path: Path, problem: str) -> Any:
        self.findings.append(Finding(path, UNSENDABLE, problem))
        return None


def _simplify(value: Any) -> Any:
    """One step towards JSON, or ``value`` itself if there is none. Other libraries are known by shape."""
    cls = type(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return _iso_duration(value)
    # An object-storage path has as_uri; its __fspath__, if it works at all, loses the bucket.
    if isinstance(value, UUID) or hasattr(cls, "as_uri") or hasattr(cls, "unicode_string"):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(cls, "model_dump"):
        # Not mode="json", which would send a row of asterisks in place of a SecretStr.
        return value.model_dump(by_alias=True)
    if dataclasses.is_dataclass(cls):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
    if hasattr(cls, "dtype") and hasattr(cls, "tolist"):
        kind = getattr(value.dtype, "kind", None)
        # numpy gives a time in nanoseconds back as a bare integer.
        return (
            value.astype(f"{kind}8[us]") if kind in ("M", "m") and "ns" in str(value.dtype) else value
        ).tolist()
    return value


def _iso_duration(span: timedelta) -> str:
    # A plain timedelta: pendulum's subclass gives its fields other meanings.
    size = timedelta(seconds=abs(span.total_seconds()))
    minutes, seconds = divmod(size.seconds, 60)
    hours, minutes = divmod(minutes, 60)
    fraction = f"{seconds}.{size.microseconds:06d}".rstrip("0") if size.microseconds else seconds
    clock = "".join(
        f"{count}{unit}" for count, unit in ((hours, "H"), (minutes, "M"), (fraction, "S")) if count
    )
    text = (f"{size.days}D" if size.days else "") + (f"T{clock}" if clock else "")
    return f"{'-' if span.total_seconds() < 0 else ''}P{text or 'T0S'}"


def _sort_key(item: Any) -> tuple[int, Any]:
    if is_type(item, "number"):
        return 0, item
    return (1, item) if isinstance(item, str) else (2, json_text(item))


def read_number(text: str, *, as_integer: bool = False) -> int | float | Decimal | None:
    """The number that ``text`` spells, or None. With ``as_integer``, "5.0" and "1e3" give an int."""
    text = text.strip()
    if not _NUMBER.fullmatch(text):
        return None
    number = Decimal(text)
    if abs(number.adjusted()) >= MAX_DIGITS:
        return None
    return int(number) if as_integer and number == number.to_integral_value() else plain_number(number)


def read_container(text: str, max_depth: int) -> list[Any] | dict[str, Any] | None:
    """The list or object that ``text`` spells in JSON or in Python, or None."""
    text = text.strip()
    if not text.startswith(("[", "{", "(")):
        return None
    converter = JsonConverter(max_depth)
    try:
        value = converter.convert(_parse(text))
    # Python's parser reports deep nesting as MemoryError; Decimal a huge exponent as ArithmeticError.
    except (ValueError, SyntaxError, TypeError, ArithmeticError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, list | dict) and not converter.findings else None


def _parse(text: str) -> Any:
    try:
        return json.loads(text, parse_float=Decimal)
    except ValueError:
        return _evaluate(ast.parse(text, mode="eval").body, text.encode().splitlines())


def _evaluate(node: ast.expr | None, lines: list[bytes]) -> Any:
    """Like ``ast.literal_eval``, which would round a long fraction to a float."""
    match node:
        case ast.Constant(value=float()):
            return Decimal(lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode())
        case ast.Constant():
            return node.value
        case ast.Name() if node.id in _JSON_WORDS:
            return _JSON_WORDS[node.id]
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float())):
            number = _evaluate(node.operand, lines)
            return number.copy_negate() if isinstance(number, Decimal) else -number
        case ast.List() | ast.Tuple() | ast.Set():
            return [_evaluate(item, lines) for item in node.elts]
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            return {_evaluate(key, lines): _evaluate(item, lines) for key, item in pairs}
    raise ValueError("not a literal")
