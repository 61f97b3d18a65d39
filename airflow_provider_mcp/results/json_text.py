"""JSON to and from text: msgspec for speed, the standard library for what msgspec refuses."""

from __future__ import annotations

import json
import re
from datetime import date, time
from typing import Any

import msgspec

_OPENS_CONTAINER = re.compile(r"\ufeff?[ \t\r\n]*+[\[{]")
_LINES = msgspec.json.Encoder()
_SORTED = json.JSONEncoder(sort_keys=True, default=str)


def from_json(text: str) -> Any:
    """Parse JSON that may hold bare NaN or lone surrogates. Raises ``ValueError`` or ``RecursionError``."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, ValueError):
        return json.loads(text.removeprefix("\ufeff"), strict=False)


def to_json(value: Any) -> str:
    """Write a JSON value as compact text. Raises ``RecursionError``."""
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":"))


def to_json_lines(rows: list[Any]) -> bytes:
    """Write one line for each row. A parser's dates and decimals become text."""
    try:
        return _LINES.encode_lines(rows)
    except (UnicodeEncodeError, TypeError):
        # NaN is no JSON, so it becomes null, as it does above.
        rows = json.loads(json.dumps(rows, default=text_of), parse_constant=lambda _: None)
        return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows).encode()


def canonical_text(value: Any) -> str:
    """What a row's digest is taken of. Digests are stored, so the spelling must not change."""
    try:
        return _SORTED.encode(value)
    except TypeError:  # A parser's keys that cannot be sorted.
        return repr(value)


def text_of(value: Any) -> str:
    """The one spelling of a value that JSON lacks. For a time or a decimal it is msgspec's."""
    return re.sub(r"\+00:00$", "Z", value.isoformat()) if isinstance(value, date | time) else str(value)


def container_or_text(text: str) -> Any:
    """Return the JSON object or array that the text spells, or else the text: ``"01234"`` is no number."""
    if _OPENS_CONTAINER.match(text):
        try:
            return from_json(text)
        except (ValueError, RecursionError):
            pass
    return text
