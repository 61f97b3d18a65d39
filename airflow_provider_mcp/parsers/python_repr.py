"""Data as Python prints it. The syntax tree is read, and nothing is evaluated."""

from __future__ import annotations

import ast
import datetime
import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers.base import MAX_DEPTH, ValuesParser, check_complete, clean, unfenced
from airflow_provider_mcp.results.error_sentences import opens_with_error
from airflow_provider_mcp.results.excerpts import cut, show

# A syntax tree takes hundreds of times the room of its text, so a longer container is read item by item.
_MAX_TREE_CHARS = 20_000
# Each level of that is one more pass over the text.
_MAX_LEVELS = 8

_STRING = r"""'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+\""""
_TOKEN = re.compile(rf"""{_STRING}|[][(){{}},:\n'"#]""")
_ONE_STRING = re.compile(rf"b?(?:{_STRING})")
_NEXT_STRING = re.compile(r""" ++b?['"]""")
_DATA = re.compile(r"""[\[{]|\(['"]|\([^\s(),]++,|\w\((?!s\))""")
_BRACKET = re.compile(r"\s*+(?:\{|\(|\[(?![a-z. ]++\]))")
_ANY_STRING = re.compile(_STRING)
_ONLY_PYTHON_TOKENS = re.compile(
    r"(?:[][(){},:\s\\-]|b?'|\d[\d.e+]*+|None|True|False|nan|inf|[\w.]++[(=]|datetime\.[\w.]++)++"
)
_NOT_YAML = re.compile(r"None|nan|inf|[(\\]|b'")
_ESCAPE = re.compile(r"\\[\\'nrt]|\\[xuU][\da-f]{2}")

USE_PYTHON = "the text is Python's repr of data. Use Python()."


def is_repr(text: str, *, unlike_yaml: bool = False) -> bool:
    """Whether the text is containers as Python prints them, in a way that is not JSON, or not even YAML."""
    if not _BRACKET.match(text):
        return False
    # A string in single quotes leaves a quote, after a backslash if it has an escape, which YAML keeps.
    bare = _ANY_STRING.sub(lambda s: "" if s[0][0] == '"' else "\\'" if _ESCAPE.search(s[0]) else "'", text)
    has_sign = _NOT_YAML.search(bare) or (not unlike_yaml and "'" in bare)
    return bool(has_sign and _ONLY_PYTHON_TOKENS.fullmatch(bare))


def _decimal(digits: str | int) -> Decimal:
    if not isinstance(digits, str | int):
        raise TypeError("its digits must be in quotes")
    return Decimal(digits)


def _offset(offset: datetime.timedelta | int, unit: str) -> datetime.timezone:
    return datetime.timezone(datetime.timedelta(**{unit: offset}) if isinstance(offset, int) else offset)


def _in_module(module: str, **members: Any) -> dict[str, Any]:
    return members | {f"{module}.{name}": member for name, member in members.items()}


_CONSTANTS = {"nan": math.nan, "inf": math.inf} | _in_module(
    "datetime", **{"UTC": datetime.UTC, "timezone.utc": datetime.UTC}
)
_TYPES: dict[str, Callable[..., Any]] = {
    **_in_module("decimal", Decimal=_decimal),
    **_in_module("uuid", UUID=UUID),
    **_in_module("zoneinfo", ZoneInfo=ZoneInfo),
    **_in_module("datetime", date=datetime.date, time=datetime.time, datetime=datetime.datetime),
    **_in_module("datetime", timedelta=datetime.timedelta, timezone=datetime.timezone),
    "psycopg2.tz.FixedOffsetTimezone": lambda offset, name=None: _offset(offset, "minutes"),
    "tzoffset": lambda name, offset: _offset(offset, "seconds"),
    "tzutc": lambda: datetime.UTC,
    "set": lambda: [],  # noqa: PIE807 - list would take an argument.
}


class Python(ValuesParser):
    """
    Gives the data that the text is Python's ``repr`` of: literals, ``Decimal``, ``UUID``, dates and times.

    Tuples and sets become lists, because ``select`` and ``expand`` work on those.

    :param many: Give a list of all the values, each of which starts on a new line. Without it, a second
        value is an error.
    :param allow_empty: With ``many``, give ``[]`` for a text that holds no data: ``True`` for any text but
        an error, or a regex that the text must match.
    """

    _format = "Python"

    def _advice(self, text: str) -> str:
        return "The whole text must be data; parse_from can pick a part of the result."

    def _values(self, text: str) -> list[Any]:
        text = clean(text)
        if opens_with_error(text):
            return []
        values, source = [], ""
        try:
            for source in _split(unfenced(text), "\n"):
                if source:
                    values.append(_read(source, _MAX_LEVELS))
        except ValueError:
            if values and not _BRACKET.match(source):
                check_complete(source)
            if values or _DATA.search(text):
                raise
        return values


def _split(source: str, separator: str) -> Iterator[str]:
    """Cut at each separator that is outside of all strings and brackets."""
    depth = start = 0
    for token in _TOKEN.finditer(source):
        mark = token[0]
        if mark == separator and not depth:
            yield source[start : token.start()].strip()
            start = token.end()
        elif mark in ("[", "(", "{"):
            depth += 1
            if depth > MAX_DEPTH:
                raise RecursionError
        elif mark in ("]", ")", "}") and depth:
            depth -= 1
        elif mark in ("]", ")", "}", "'", '"', "#"):
            raise ValueError(f"there is a stray {mark} at {show(source[token.start() :], 50)}")
        elif len(mark) > 1 and _NEXT_STRING.match(source, token.end()):
            # NumPy prints arrays so, and Python would join the strings.
            raise ValueError(f"a comma is missing after {show(mark, 50)}")
    if depth:
        raise ValueError("a bracket is not closed, so the text may be cut short")
    yield source[start:].strip()


def _read(source: str, levels: int) -> Any:
    if len(source) <= _MAX_TREE_CHARS or _ONE_STRING.fullmatch(source):
        return _from_tree(source)
    brackets = source[0] + source[-1]
    if not levels or brackets not in ("[]", "()", "{}"):
        raise MCPOutputError(
            f"{show(source, 50)} is too long to be read. Past {_MAX_TREE_CHARS:,} characters, a value must "
            f"be a string, or a list, tuple, set or dict in {_MAX_LEVELS} levels. Ask the tool for less."
        )
    inside = source[1:-1].rstrip()
    items = _split(inside.removesuffix(","), ",")
    if brackets == "{}" and next(_split(first := next(_split(inside, ",")), ":")) != first:
        return dict(_pair(item, levels - 1) for item in items)
    values = [_read(item, levels - 1) for item in items]
    return values[0] if brackets == "()" and len(values) == 1 and inside[-1] != "," else values


def _pair(source: str, levels: int) -> tuple[Any, Any]:
    parts = _split(source, ":")
    key, value = next(parts), next(parts, None)
    if value is None or next(parts, None) is not None:
        raise ValueError(f"{show(source, 50)} is not a key and a value")
    return _key(_read(key, levels)), _read(value, levels)


def _from_tree(source: str) -> Any:
    try:
        # The brackets allow line breaks, and show up "1,234" as two values.
        match ast.parse(f"[{source}]", mode="eval").body:
            case ast.List([node]):
                return _build(node)
    except SyntaxError as error:
        raise ValueError(f"{error.msg} in {show(source, 100)}") from None
    except MemoryError:  # How Python's parser reports that its own stack is full.
        raise RecursionError from None
    raise ValueError(f"{show(source, 100)} is not one value")


def _build(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value) if value is None or isinstance(value, str | bytes | int | float):
            return value
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [_build(item) for item in items]
        case ast.Dict(keys, items):
            return {_key(_build(key)): _build(item) for key, item in zip(keys, items, strict=True)}
        case ast.UnaryOp(ast.USub(), operand) if type(number := _build(operand)) in (int, float):
            return -number
        case ast.Name() | ast.Attribute() if (name := _name(node)) in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.Call(kind, arguments, keywords) if (name := _name(kind)) in _TYPES:
            given, named = map(_build, arguments), {str(word.arg): _build(word.value) for word in keywords}
            try:
                return _TYPES[name](*given, **named)
            except (ValueError, TypeError, ArithmeticError, LookupError, AttributeError, OSError) as error:
                raise ValueError(f"{show(ast.unparse(node), 100)} fails: {cut(str(error), 200)}") from None
    piece = "**" if node is None else ast.unparse(node)
    way_out = "Use Json()" if piece in ("null", "true", "false") else "Have the tool send it as text"
    raise ValueError(f"{show(piece, 100)} is not a literal, a Decimal, a UUID, a date or a time. {way_out}")


def _name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"


def _key(key: Any) -> Any:
    try:
        hash(key)
    except TypeError:
        raise ValueError(f"the key {show(key, 100)} is not a single value") from None
    return key
