"""A piece of a template that holds only literal text and typed fields, found by the ``parse`` library."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers.field_types import Converter
from airflow_provider_mcp.results.excerpts import show

if TYPE_CHECKING:
    import parse

# These are matched here and converted as ``types`` are: to parse, "72" is no float and "72.5" is 72 or 5.
NUMBER_TYPES: dict[str, Converter] = {"d": int, "f": float, "g": float, "e": float, "F": Decimal}

# The whole of a number, however it is spelled, so that a part of it is never taken for the value.
_NUMBER = r"[-+−－]?(?:\d++|\.\d++)(?:[%s.．'’\u00a0\u202f]\d++)*(?:[eE][-+]?\d++)?"
_SPACES = r"[^\S\n]++"
_LITERAL_PARTS = re.compile(r"([:：][^\S\n]*|[^\S\n]+)")
# A field that opens an anchor must not start in the middle of a word or a number.
_STARTS = {"w": r"(?<!\w)", "l": r"(?<![a-z])", "S": r"(?<!\S)", "W": r"(?<!\W)", "D": r"(?<!\D)"}
_NUMBER_START = r"(?<!\d)(?<!\d[.．,'’\u00a0\u202f])"


class Hole(NamedTuple):
    """A field of a template."""

    name: str
    spec: str


@dataclass(frozen=True)
class _Matching:
    """A type for ``parse`` that matches a pattern and converts nothing."""

    pattern: str

    def __call__(self, string: str) -> str:
        return string


@dataclass(frozen=True, slots=True)
class Found:
    """The first place, from ``searched_from`` on, where an anchor is."""

    searched_from: int
    start: int
    end: int
    match: parse.Match
    names: dict[str, str]

    def fields(self) -> dict[str, Any]:
        if not self.names:
            return {}
        try:
            named = self.match.evaluate_result().named
        except (ValueError, KeyError) as error:  # Such as a thirteenth month.
            fields = ", ".join(map(repr, self.names.values()))
            raise MCPOutputError(
                f"field {fields} cannot be read from {show(self.match.match[0], 200)}: {error}."
            ) from error
        return {name: named[group] for group, name in self.names.items()}


class Anchor:
    """Literal text and typed fields, one directly after the other."""

    def __init__(self, parts: Sequence[str | Hole]) -> None:
        import parse

        self._types: dict[str, Any] = {}
        self._names: dict[str, str] = {}
        first = parts[0]
        form = self._pattern(_STARTS.get(first.spec, _NUMBER_START)) if isinstance(first, Hole) else ""
        for part, following in zip(parts, [*parts[1:], ""], strict=True):
            if isinstance(part, Hole):
                form += self._hole(part, before_comma=following[:1] == ",")
            else:
                form += self._literal(part, opens=not form)
        self._parser = parse.compile(form, self._types)
        self.find("", 0)  # parse compiles its expression at the first search.

    def find(self, text: str, position: int) -> Found | None:
        match = self._parser.search(text, position, evaluate_result=False)
        if match is None:
            return None
        return Found(position, match.match.start(), match.match.end(), match, self._names)

    def _hole(self, hole: Hole, *, before_comma: bool) -> str:
        group = f"field{len(self._names)}"
        self._names[group] = hole.name
        if hole.spec in NUMBER_TYPES:
            return self._pattern(_NUMBER % ("" if before_comma else ","), group)
        return f"{{{group}:{hole.spec}}}"

    def _literal(self, literal: str, *, opens: bool) -> str:
        form = ""
        for part in filter(None, _LITERAL_PARTS.split(literal)):
            if part in (":", "："):
                form += self._pattern(r"[:：][^\S\n]*+")
            elif part[0] in ":：":
                # No space follows a full-width colon, or a label whose value is blank.
                form += self._pattern(rf"(?::(?:{_SPACES}|(?=\n))|：[^\S\n]*+)")
            elif part.isspace() and "\n" not in part:
                form += self._pattern(rf"(?<![^\S\n]){_SPACES}" if opens and not form else _SPACES)
            else:
                form += part.replace("{", "{{").replace("}", "}}")
        return form

    def _pattern(self, pattern: str, group: str | None = None) -> str:
        """Return a field for ``parse`` that matches a regular expression."""
        name = f"pattern{len(self._types)}"
        self._types[name] = _Matching(pattern)
        return f"{{{group or name}:{name}}}"
