"""
Fields from a sentence with holes in it.

The template is cut at its untyped fields. The pieces between them, the anchors, are found in order by the
``parse`` library, and each untyped field is the gap between two anchors. One expression for the whole
template would backtrack through every way of filling the gaps, and take minutes on a long text.
"""

from __future__ import annotations

import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.parsers.base import AllowEmpty, Parser, chunks, clean
from airflow_provider_mcp.parsers.field_types import Converter, FieldTypes, Types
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
_UNTYPED = re.compile(r"[<>^]?s?")
_NOT_SPACE = re.compile(r"\S")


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


class Template(Parser):
    """
    Searches the text for a template such as ``"Temperature: {temperature:d}°F"``, and gives its fields.

    ``{name}`` is text within one line; at either end of the template it reaches that end of its line.
    ``{name:d}`` is an integer and ``{name:f}`` a float, and the other types of the ``parse`` library work
    too. ``{}`` skips text. Case, blank lines and the width of spaces do not matter.

    :param template: The text to look for. Write a brace as ``{{`` or ``}}``.
    :param many: Give a list, with one object for each match.
    :param types: Maps a field to ``int``, ``float``, ``bool``, ``date``, their names, or any callable.
    :param allow_empty: With ``many``, give ``[]`` for a text with no match: ``True`` for any text but an
        error, or a regex that the text must match.
    """

    def __init__(
        self,
        template: str,
        *,
        many: bool = False,
        types: Types | None = None,
        allow_empty: bool | str | re.Pattern[str] = False,
    ) -> None:
        if not isinstance(template, str):
            raise MCPConfigError(f"Template takes a string, got {show(template)}.")
        try:
            pieces, self._gaps, holes = _cut(template)
            self._anchors = [Anchor(piece) if piece else None for piece in pieces]
        except (ValueError, re.error) as error:
            raise MCPConfigError(f"the template {show(template)} is not valid: {error}.") from None
        self._template = template
        self.gives_list = self._many = many
        self._empty = AllowEmpty(allow_empty, gives_list=many)
        given = FieldTypes(types)
        given.require([hole.name for hole in holes])
        numbers = {hole.name: NUMBER_TYPES[hole.spec] for hole in holes if hole.spec in NUMBER_TYPES}
        self._types = FieldTypes(numbers | given.converters)
        super().__init__(template=template, many=many, types=given.converters, allow_empty=allow_empty)

    def __call__(self, text: str) -> Any:
        if self._empty.says_no_rows(text):
            return []
        matches = _Search(self._anchors, self._gaps, f"\n{_squeeze(text)}\n")
        if found := self._types.apply_to_matches(matches, many=self._many):
            return found
        return self._empty.no_match(f"the template {show(self._template)} matches nothing.", text)


def _squeeze(text: str) -> str:
    """Drop blank lines, and the spaces around each line."""
    squeezed = ("\n".join(filter(None, map(str.strip, chunk))) for chunk in chunks(clean(text)))
    return "\n".join(filter(None, squeezed))


def _cut(template: str) -> tuple[list[list[str | Hole]], list[str], list[Hole]]:
    """Return the pieces of a template, the names of the gaps between them, and all its named fields."""
    before = "\n" if template.startswith(("\n", "\r")) else ""
    after = "\n" if template.endswith("\n") else ""
    pieces: list[list[str | Hole]] = [[]]
    gaps: list[str] = []
    holes: dict[str, Hole] = {}
    for literal, name, spec, conversion in string.Formatter().parse(before + _squeeze(template) + after):
        if literal:
            pieces[-1].append(literal)
        if name is None:
            continue
        if conversion or not re.fullmatch(r"(\w[\w .-]*)?", name):
            raise ValueError(
                f"{name!r} is no name for a field; write a brace of the text as '{{{{' or '}}}}'"
            )
        if name in holes:
            raise ValueError(f"it has the field {name!r} twice")
        hole = Hole(name, spec or "")
        if name:
            holes[name] = hole
        if not _UNTYPED.fullmatch(hole.spec):
            pieces[-1].append(hole)
        elif gaps and not pieces[-1]:
            raise ValueError("nothing stands between two of its fields")
        else:
            gaps.append(name)
            pieces.append([])
    if not holes:
        raise ValueError("it has no named field, such as {total}")
    return pieces, gaps, list(holes.values())


class _Search:
    """The matches of a template in one text, which starts and ends with a line break."""

    def __init__(self, anchors: list[Anchor | None], gaps: list[str], text: str) -> None:
        self._anchors = anchors
        self._gaps = gaps
        self._text = text
        self._ahead: dict[Anchor, Found | None] = {}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        text, head, position = self._text, self._anchors[0], 0
        while True:
            first = self._next(head, position) if head else None
            if first:
                start, gap_start = first.start, first.end
            elif not head and (letter := _NOT_SPACE.search(text, position)):
                start = gap_start = letter.start()
            else:
                return
            if rest := self._rest(gap_start):
                fields, end = rest
                fields = (first.fields() if first else {}) | fields
                fields.pop("", None)
                yield fields
                # The line break that ends one match can start the next.
                position = max(end - (text[end - 1] == "\n"), start + 1)
            else:
                # A later start on this line would only have less room.
                position = text.find("\n", start + 1)
                if position < 0:
                    return

    def _rest(self, position: int) -> tuple[dict[str, Any], int] | None:
        """Read each gap and the anchor after it. Return their fields and their end."""
        steps = []
        for name, anchor in zip(self._gaps, self._anchors[1:], strict=True):
            found = self._next(anchor, position) if anchor else None
            end = found.start if found else self._text.find("\n", position)
            if (anchor and not found) or end < 0 or self._text.find("\n", position, end) >= 0:
                return None
            steps.append((name, self._text[position:end].strip(), found))
            position = found.end if found else end
        fields: dict[str, Any] = {}
        for name, gap, found in steps:
            fields[name] = gap
            fields |= found.fields() if found else {}
        return fields, position

    def _next(self, anchor: Anchor, position: int) -> Found | None:
        """Find an anchor. What was found further on is remembered, so no stretch is searched twice."""
        found = self._ahead.get(anchor)
        if anchor not in self._ahead or (found and not found.searched_from <= position <= found.start):
            found = self._ahead[anchor] = anchor.find(self._text, position)
        return found
