r"""
Compile a pattern with ``regex`` so that it means what it does to ``re``.

Given the same text, ``regex`` reads ``/{id}`` as a fuzzy match and ``[[:alpha:]]`` as a class, and has other
characters in ``\w`` and ``\s``. So the pattern is written anew from ``re``'s own syntax tree.
"""

from __future__ import annotations

import re
from functools import lru_cache
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import regex

# regex writes out a repeat's minimum count, in memory and with no time limit.
_MAX_PIECES = 200_000
_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.ASCII: "a", re.UNICODE: "u"}
_REPEATS = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}
_ANCHORS = {"AT_BEGINNING": "^", "AT_BEGINNING_STRING": r"\A", "AT_END": "$", "AT_END_STRING": r"\Z"}
# Each category's members, in Unicode and under (?a).
_CATEGORIES = {
    "CATEGORY_DIGIT": (r"\d", "0-9"),
    "CATEGORY_NOT_DIGIT": (r"\D", r"\x00-/:-\U0010ffff"),
    "CATEGORY_SPACE": (r"\s\x1c-\x1f", r"\t-\r "),
    "CATEGORY_NOT_SPACE": (
        r"\x00-\x08\x0e-\x1b!-\x84\x86-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e"
        r"\u2030-\u205e\u2060-\u2fff\u3001-\U0010ffff",
        r"\x00-\x08\x0e-\x1f!-\U0010ffff",
    ),
    "CATEGORY_WORD": (r"\p{L}\p{N}_", "0-9A-Za-z_"),
    "CATEGORY_NOT_WORD": (
        r"\p{M}\p{S}\p{Z}\p{C}\p{Pd}\p{Ps}\p{Pe}\p{Pi}\p{Pf}\p{Po}"
        r"\u203f\u2040\u2054\ufe33\ufe34\ufe4d-\ufe4f\uff3f",
        r"\x00-/:-@\x5b-\x5e`\x7b-\U0010ffff",
    ),
}


@lru_cache(maxsize=512)
def compiled(pattern: str) -> regex.Pattern[str] | None:
    """None if it would take too much memory."""
    tree, writer = _parser.parse(pattern), _Writer()
    source = f"(?{_letters(tree.state.flags)}){writer.write(tree, tree.state.flags, 1)}"
    return regex.compile(source, regex.VERSION0) if writer.pieces <= _MAX_PIECES else None


class _Writer:
    pieces = 0

    def write(self, tree: Any, flags: int, copies: int) -> str:
        self.pieces += copies * len(tree)
        return "".join([self._piece(kind.name, rule, flags, copies) for kind, rule in tree])

    def _piece(self, kind: str, rule: Any, flags: int, copies: int) -> str:
        def inner(tree: Any) -> str:
            return self.write(tree or (), flags, copies)

        match kind:
            case "LITERAL" | "NOT_LITERAL":
                return _character(rule) if kind == "LITERAL" else f"[^{_character(rule)}]"
            case "ANY":
                return "."
            case "IN":
                members = "".join(_member(part.name, detail, flags) for part, detail in rule)
                # Under (?i) a Greek iota would count as the mark that shares its capital.
                is_caseless = flags & re.IGNORECASE and not any(_has_case(part.name, d) for part, d in rule)
                return f"(?-i:[{members}])" if is_caseless else f"[{members}]"
            case "AT":
                return _ANCHORS.get(rule.name) or _boundary(rule.name, flags)
            case "BRANCH":
                return f"(?:{'|'.join(map(inner, rule[1]))})"
            case "SUBPATTERN":
                group, on, off, tree = rule
                opening = "" if group else f"?{_letters(on)}{'-' if _letters(off) else ''}{_letters(off)}:"
                kept = flags & ~re.ASCII if on & re.UNICODE else flags
                return f"({opening}{self.write(tree, kept | on, copies)})"
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, tree = rule
                counts = f"{least},{'' if most == _parser.MAXREPEAT else most}"
                written = least + (most > least)
                return f"(?:{self.write(tree, flags, copies * max(written, 1))}){{{counts}}}{_REPEATS[kind]}"
            case "ATOMIC_GROUP":
                return f"(?>{inner(rule)})"
            case "ASSERT" | "ASSERT_NOT":
                return f"(?{'<' if rule[0] < 0 else ''}{'=' if kind == 'ASSERT' else '!'}{inner(rule[1])})"
            case "GROUPREF":
                return rf"\g<{rule}>"
            case "GROUPREF_EXISTS":
                return f"(?({rule[0]}){inner(rule[1])}|{inner(rule[2])})"
        return {"FAILURE": "(?!)"}[kind]


def _member(kind: str, rule: Any, flags: int) -> str:
    if kind == "CATEGORY":
        return _CATEGORIES[rule.name][bool(flags & re.ASCII)]
    if kind == "RANGE":
        return "-".join(map(_character, rule))
    return "^" if kind == "NEGATE" else _character(rule)


def _has_case(kind: str, rule: Any) -> bool:
    return kind == "RANGE" or (kind == "LITERAL" and chr(rule).lower() != chr(rule).upper())


def _boundary(name: str, flags: int) -> str:
    word = f"[{_CATEGORIES['CATEGORY_WORD'][bool(flags & re.ASCII)]}]"
    boundary = f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))"
    # Before Python 3.14, \B does not match an empty text.
    empty = "" if re.search(r"\B", "") else r"(?!\A\Z)"
    return boundary if name == "AT_BOUNDARY" else f"(?!{boundary}){empty}"


def _character(code: int) -> str:
    return rf"\U{code:08x}"


def _letters(flags: int) -> str:
    return "".join(letter for flag, letter in _FLAGS.items() if flags & flag)
