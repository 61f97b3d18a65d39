"""
Values and keys that Airflow's XCom stores and gives back unchanged.

The rules are those of the strictest database, so that a DAG sees the same value on each of them.
"""

from __future__ import annotations

import dataclasses
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

from airflow_provider_mcp.results.excerpts import cut
from airflow_provider_mcp.results.json_text import text_of

MAX_FIELD_KEYS = 50
# MySQL's JSON stops at 100 levels, and Airflow's messages to its supervisor at 200.
MAX_DEPTH = 64

# Floats too: Postgres gives 1e30 back as an integer, which Airflow then cannot send to a task.
_MIN_NUMBER, _MAX_NUMBER = -(2**63), 2**63 - 1
_SURROGATE = "[\ud800-\udfff]"
_MARKERS = frozenset({"__classname__", "__id__", "__type"})

_MAX_KEY_CHARS = 250
# Airflow puts a key in a URL's path without quoting it, and MySQL's key column holds no emoji.
_UNSAFE_IN_KEY = r"[?#%/\\\U00010000-\U0010ffff]"
_TAKEN_KEYS = frozenset({"", ".", "..", "return_value", "skipmixin_key"})
_TAKEN_PREFIXES = ("mcp_", "_link_")


def make_storable(value: Any) -> tuple[Any, list[str]]:
    """
    Return a value that XCom can hold, and one warning for each kind of change that it needed.

    The value is never modified, and is returned itself if it needs no change.
    """
    if _is_plain(value, MAX_DEPTH):
        return value, []
    rewriter = _Rewriter()
    stored = rewriter.rewrite(value, "value", MAX_DEPTH)
    warnings = rewriter.warnings()
    return (stored if warnings else value), warnings


def field_keys(value: Any) -> list[str]:
    """Return the top-level fields of an object that get an XCom of their own, in the object's order."""
    if not isinstance(value, dict):
        return []
    keys: dict[str, str] = {}
    for key in filter(_is_safe_key, value):
        # A MySQL collation can take two keys that differ in case or accents for one.
        letters = unicodedata.normalize("NFKD", key).casefold()
        folded = re.sub("[\u0300-\u036f]", "", letters)
        if folded not in _TAKEN_KEYS and not folded.startswith(_TAKEN_PREFIXES):
            keys.setdefault(folded, key)
        if len(keys) == MAX_FIELD_KEYS:
            break
    return list(keys.values())


def _is_safe_key(key: object) -> bool:
    return (
        isinstance(key, str)
        and len(key) <= _MAX_KEY_CHARS
        and key.isprintable()
        and key == key.strip()
        and not re.search(_UNSAFE_IN_KEY, key)
    )


def _is_clean(text: str) -> bool:
    return "\0" not in text and (text.isascii() or not re.search(_SURROGATE, text))


def _is_reserved(key: str, siblings: Collection[Any]) -> bool:
    return key in _MARKERS and (key != "__type" or "__var" in siblings)


def _is_plain(value: Any, room: int) -> bool:
    """Say, without copying, whether a value is JSON that needs no change. Nearly every result is."""
    keys: set[Any] = set()  # Rows repeat their keys, so each is looked at once, at the end.

    def all_plain(items: Any, room: int) -> bool:
        for item in items:
            kind = type(item)
            if kind is str:
                if "\0" in item or not (item.isascii() or _is_clean(item)):
                    return False
            elif kind is int or kind is float:
                if not _MIN_NUMBER <= item <= _MAX_NUMBER:  # True of NaN too.
                    return False
            elif kind is dict:
                keys.update(item)
                if not room or not all_plain(item.values(), room - 1):
                    return False
            elif kind is list:
                if not room or not all_plain(item, room - 1):
                    return False
            elif item is not None and kind is not bool:
                return False
        return True

    return (
        all_plain((value,), room)
        and all(type(key) is str and _is_clean(key) for key in keys)
        and not any(_is_reserved(key, keys) for key in _MARKERS & keys)
    )


class _Rewriter:
    """Copies a value, changing what XCom cannot hold and noting where."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}
        self._open: set[int] = set()

    def warnings(self) -> list[str]:
        return [
            f"{change}, at {_escape(cut(self._first[change], 200))}"
            + (f" and {count - 1:,} more place(s)." if count > 1 else ".")
            for change, count in self._counts.items()
        ]

    def rewrite(self, value: Any, path: str, room: int) -> Any:
        if value is None or type(value) is bool:
            return value
        if type(value) is str:
            return self._text(value, path)
        if type(value) in (int, float):
            return self._number(value, path)
        if id(value) in self._open:
            self._note("a value that contains itself is stored as null", path)
            return None
        self._open.add(id(value))
        try:
            if type(value) in (dict, list, tuple, set, frozenset):
                return self._container(value, path, room)
            return self._object(value, path, room)
        except Exception:  # A parser's own objects can raise anything, and the tool has already run.
            self._note(f"a {type(value).__name__} that cannot be converted is stored as null", path)
            return None
        finally:
            self._open.discard(id(value))

    def _note(self, change: str, path: str) -> None:
        self._counts[change] += 1
        self._first.setdefault(change, path)

    def _text(self, text: str, path: str) -> str:
        if _is_clean(text):
            return text
        self._note("NUL or a lone surrogate is stored as its \\uXXXX escape", path)
        return _escape(text)

    def _number(self, number: float, path: str) -> float | str | None:
        if _MIN_NUMBER <= number <= _MAX_NUMBER:
            return number
        if isinstance(number, float) and not math.isfinite(number):
            self._note("NaN or infinity is stored as null", path)
            return None
        self._note("a number past 64 bits is stored as text", path)
        # str() refuses an integer of thousands of digits.
        return repr(number) if isinstance(number, float) else str(Decimal(number))

    def _container(self, value: Any, path: str, room: int) -> Any:
        # Airflow wraps a tuple or a set in an object, which takes one more level.
        room -= 1 if type(value) in (dict, list) else 2
        if room < 0:
            text = json.dumps(value, default=text_of)
            self._note(f"what is nested deeper than {MAX_DEPTH} levels is stored as JSON text", path)
            return text
        if isinstance(value, dict):
            return self._mapping(value, path, room)
        changes = self._counts.total()
        items = [self.rewrite(item, f"{path}[{index}]", room) for index, item in enumerate(value)]
        if isinstance(value, set | frozenset):  # Changed members could be equal, or unhashable.
            return value if self._counts.total() == changes else items
        return tuple(items) if isinstance(value, tuple) else items

    def _mapping(self, value: dict[Any, Any], path: str, room: int) -> dict[str, Any]:
        stored: dict[str, Any] = {}
        for key, item in value.items():
            name = self._key(key, value, path)
            if name is not key:
                while name in stored or (name in value and name != key):
                    name += "_"
            stored[name] = self.rewrite(item, f"{path}.{name[:50]}", room)
        return stored

    def _key(self, key: Any, holder: dict[Any, Any], path: str) -> str:
        if type(key) is not str:
            self._note("a key that is not a string is stored as text", path)
            plain = key.value if isinstance(key, Enum) else key
            name = _escape(json.dumps(plain) if plain is None or type(plain) is bool else text_of(plain))
            return f"{name}_" if name in _MARKERS or name == "__var" else name
        if _is_reserved(key, holder):
            self._note(f"the key {key!r}, which Airflow reserves, is stored with '_' added", path)
            return f"{key}_"
        return self._text(key, path)

    def _object(self, value: Any, path: str, room: int) -> Any:
        if _airflow_keeps(value):
            return value
        plain = _to_plain(value)
        self._note(f"a {type(value).__name__} is stored as a {type(plain).__name__}", path)
        return self.rewrite(plain, path, room)


def _escape(text: str) -> str:
    return text.replace("\0", "\\u0000").encode(errors="backslashreplace").decode()


def _airflow_keeps(value: Any) -> bool:
    """Say whether an object that is not JSON comes back equal from every supported Airflow."""
    if type(value) is datetime:
        # Airflow stores a float timestamp: read in the reader's zone if the time had none, and not read
        # at all if it had a fixed offset.
        if value.tzinfo is not UTC and getattr(value.tzinfo, "key", None) != "UTC":
            return False
        return 1 < value.year < 9999 and datetime.fromtimestamp(value.timestamp(), UTC) == value
    if type(value) is timedelta:
        return abs(value.days) < 36500  # Past this a float has no room for the microseconds.
    if type(value) is Decimal:  # Stored as a float.
        return value.is_finite() and abs(value) < 2**53 and Decimal(repr(float(value))) == value
    return type(value) is date


def _to_plain(value: Any) -> Any:
    """Return the nearest built-in value."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date | time):
        return text_of(value)
    if isinstance(value, Decimal) and not value.is_finite():
        return math.nan
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    for kind in (int, float):
        if isinstance(value, kind):
            return kind(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    # Pydantic models, named tuples, pandas and NumPy.
    for method in ("model_dump", "_asdict", "tolist", "to_dict"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Collection) and not isinstance(value, str):
        return list(value)
    return str(value)
