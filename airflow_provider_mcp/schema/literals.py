"""Read numbers, lists and objects from text, losing no digit and running no code."""

from __future__ import annotations

import ast
import json
import re
from decimal import Decimal
from typing import Any

from airflow_provider_mcp.schema.json_values import MAX_DIGITS, JsonConverter, plain_number

# Narrower than Decimal(), which also takes "1_000", "NaN" and the digits of every script.
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,6})?")
_JSON_WORDS = {"true": True, "false": False, "null": None}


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
