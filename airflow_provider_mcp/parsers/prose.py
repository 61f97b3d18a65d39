"""Checks that the text around JSON values is prose, so that nothing is lost by leaving it out."""

from __future__ import annotations

import io
import re

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers.base import check_complete, check_not_announced_as_part, lines
from airflow_provider_mcp.results.error_sentences import has_error_line, is_error_message
from airflow_provider_mcp.results.excerpts import show

# Stands for a value. One that does not have its lines to itself is followed by its first two characters.
_VALUE, _ALONE = "\0", "\0\0"
_MARK = re.compile(r"\0\0|\0..")

_KEY = r"""["']?[\w./-]++["']?:(?!\S)"""
_ENTRY = re.compile(rf"^ *+(?:- |{_KEY})", re.MULTILINE)
_NESTED_KEY = re.compile(rf"^(?: ++(?:- ++)*+|(?:- ++)++){_KEY}", re.MULTILINE)
_SMALL_KEY = re.compile(rf"^(?![A-Z]){_KEY}", re.MULTILINE)
_BLOCK_SCALAR = re.compile(r"[:-] [|>][-+\d]{0,2}\n ")
_YAML_LINE = re.compile(rf" |- |{_KEY}")
_INDENTED_FENCE = re.compile(r"\n ++```\w*+\n\0")
# No YAML writer spells a value like this, so the key before it is more likely a label.
_PASTED = re.compile(r'(?:^|:) *+\0(?:\{[" ]|\[[{ ])')
# YAML spells an empty value as JSON does, so only the rest of the text can tell the two apart.
_EMPTY = re.compile(r": *+\0(?:\[\]|\{\})$")
_SAYS_YAML = re.compile(r"^(?:```ya?ml|---$|apiVersion:|kind:)", re.MULTILINE)

_ASSIGNED = re.compile(r"(?:\w++=[^\s\0]*+ )*+(?!error)\w++=\0..\s*+")
_CODE_LINE = re.compile(
    r"\s*+(?:return|yield|assert|const|let|var)\b(?![\w ]*+: \0)"
    r"|\s*+(?:for|if|elif|while)\b.*[:{]$|.*\0..;$"
    r"""|(?![A-Z][a-z ]++=>? \0).*?(?:=>?\s*+["'`]?\0|[A-Za-z0-9_)]\0\[["\d])"""
)
# In prose a parenthesis follows a space.
_BRACKET = re.compile(r"(?P<code>[\[{]|(?<![^\w\n])\()|(?P<aside>\()|(?P<value>\0..)|[)\]}]")

_BLOCK = re.compile(
    r"""-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?|true|false|null|NaN|".*"|\{.*|\[\s*+(?:["{\d].*[],])?"""
)
_LABEL = re.compile(r"\W*+|.*[:：]\**+|</?\w[^<>]*+>|(?:#++ |```|\*\*|---|===).*")
_DIGITS = re.compile(r"\d++")


class Prose:
    """The text with a mark in the place of each value."""

    def __init__(self) -> None:
        self._text = io.StringIO()

    def add(self, before: str, *, alone: bool, opening: str = "") -> None:
        """Note a value, given the text between the last one and it."""
        mark = _ALONE if alone else _VALUE + opening.replace("\n", " ")
        self._text.write(before.replace(_VALUE, " ") + mark)

    def check(self, after: str, *, rows: bool, fenced: bool = False) -> None:
        """Raise if a value is a piece of something else, or with ``rows`` if a row would be left out."""
        text = self._text.getvalue() + after.replace(_VALUE, " ")
        if fenced:
            text = text.replace(_ALONE, f"{_ALONE}\n")
        if _holds_piece_of_yaml(text):
            raise MCPOutputError("the text is YAML, and only a piece of it is JSON. Use Yaml() and select.")
        if _holds_piece_of_code(text):
            raise MCPOutputError(
                "the text is code, a repr or broken JSON, and only a piece of it is JSON. Use Python() for "
                "Python's repr of data, or Regex with types={...: 'json'} for the piece."
            )
        check_not_announced_as_part(text[: text.index(_VALUE)])
        check_complete(_MARK.sub("", text[text.index(_VALUE) :]))
        if rows and (line := _lost_block(text)):
            raise MCPOutputError(
                f"{show(line, 200)} stands among the JSON values, and may be a row or an error. To leave it "
                "out, pick the text with parse_from, or read the rows with Regex."
            )


def _shares_line(line: str) -> bool:
    return _VALUE in line and not line.startswith(_ALONE)


def _holds_piece_of_yaml(text: str) -> bool:
    entries = _ENTRY.finditer(text)
    several = bool(next(entries, None) and next(entries, None))
    has_block = bool(_BLOCK_SCALAR.search(text))
    if has_block and _INDENTED_FENCE.search(text):
        return True
    nested = has_block or bool(several and _NESTED_KEY.search(text))
    if not several and not nested:
        return False
    small_keys = bool(_SMALL_KEY.search(text))
    says_yaml = bool(_SAYS_YAML.search(text))
    for line in lines(text):
        if _shares_line(line) and _YAML_LINE.match(line):
            # A flat "Status: 200" above "Body: {...}" is how people label things.
            is_key = small_keys if line[0] in " -" else _SMALL_KEY.match(line)
            is_pasted = _PASTED.search(line) or (not nested and not says_yaml and _EMPTY.search(line))
            if has_block or ((nested and is_key) if is_pasted else (nested or is_key)):
                return True
    return False


def _holds_piece_of_code(text: str) -> bool:
    if any(
        _CODE_LINE.match(line) and not _ASSIGNED.fullmatch(line) for line in filter(_shares_line, lines(text))
    ):
        return True
    in_code = [False]
    for found in _BRACKET.finditer(text.replace(_ALONE, "")):
        if found["value"]:
            if in_code[-1]:
                return True
        elif found.lastgroup:
            in_code.append(in_code[-1] or bool(found["code"]))
        elif len(in_code) > 1:
            in_code.pop()
        elif found[0] != ")":  # The start of the document is missing. A parenthesis may be that of "1)".
            return True
    return False


def _lost_block(text: str) -> str | None:
    """Return a line that is an error, or JSON that was not taken, or between two rows and no label."""
    above: set[str] = set()
    started, stray = False, None
    for line in map(str.strip, lines(text)):
        is_error = has_error_line(line) if _VALUE in line else is_error_message(line)
        if is_error or _BLOCK.fullmatch(line):
            return line.partition(_VALUE)[0]
        if _VALUE in line:
            if stray:
                return stray
            started = True
        elif not started:
            above.add(_DIGITS.sub("", line))  # Such as "Row 1", which comes again as "Row 2".
        elif not _LABEL.fullmatch(line) and _DIGITS.sub("", line) not in above:
            stray = stray or line
    return None
