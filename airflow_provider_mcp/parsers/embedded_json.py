"""JSON that a tool sent as text, perhaps with words around it."""

from __future__ import annotations

import json
import re
from typing import Any

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers.base import ValuesParser, clean, fenced_blocks
from airflow_provider_mcp.parsers.prose import Prose
from airflow_provider_mcp.parsers.python_repr import is_repr
from airflow_provider_mcp.results.error_sentences import opens_with_error
from airflow_provider_mcp.results.json_text import from_json

# Brackets that were meant as data, unlike "[INFO]" or "{name}". If one of these does not parse, the search
# ends: going on would find a piece of a broken document, and pass it off as the whole.
_OPENING = re.compile(
    r"""(?P<set_apart>(?:^|[:：])[^\S\n]*+)?
    (?P<bracket>\{(?=\s*+(?:["'}]|\w++\s*+:))
    |\[(?=\s*+(?:[\[\]{"']|(?:-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?|true|false|null|NaN)\s*+[,\]])))""",
    re.MULTILINE | re.VERBOSE,
)
_LINE_END = re.compile(r"\.?[^\S\n]*+$", re.MULTILINE)
_BLOCK_END = re.compile(r"[^\S\n]*+(?:\n\s*+|\Z)|(?<=[\]}])\s*+(?=[\[{])")
# Empty brackets in a sentence are no data, but these stand where the rows do on other days.
_ASSIGNED_EMPTY = re.compile(r"(?:\w++=\S*+\s++)*+(?!error)(?:\w++=|[A-Z][a-z ]++=>? )(\[\]|\{\})")
_PYTHON_VALUE = re.compile(r"b?'|None\b|True\b|False\b|[\w.]*+\(")
_YAML_START = re.compile(r"\s*+(?:```ya?ml|---|- |\{?[\w./-]++:\s)")


class Json(ValuesParser):
    """
    Gives the JSON value in the text: all of it, a fenced code block, or an object or array among prose.

    :param many: Give a list of all the values, as for JSON Lines or one block for each row. Without it, a
        second value is an error.
    :param allow_empty: With ``many``, give ``[]`` for a text that holds no JSON: ``True`` for any text but
        an error, or a regex that the text must match.
    """

    _format = "JSON"

    def _advice(self, text: str, fault: int | None = None) -> str:
        if is_repr(text) or (fault is not None and _PYTHON_VALUE.match(text, fault)):
            return "For Python's repr of data, use Python()."
        if _YAML_START.match(text):
            return "If the text is YAML, use Yaml()."
        return "For a sentence, use Template or Text()." if fault is None else "It may be cut short."

    def _values(self, text: str) -> list[Any]:
        try:
            return [from_json(text)]
        except ValueError:
            text = clean(text)
        if values := _blocks(text):
            return values
        if opens_with_error(text):
            return []
        if empty := _ASSIGNED_EMPTY.fullmatch(text.strip()):
            return [from_json(empty[1])]
        try:
            return self._in_code_blocks(text) or self._among_prose(text)
        except json.JSONDecodeError as error:
            raise MCPOutputError(
                f"the JSON is not valid: {error}. {self._advice(error.doc, error.pos)}"
            ) from None

    def _in_code_blocks(self, text: str) -> list[Any]:
        values = []
        prose, end = Prose(), 0
        for language, body in fenced_blocks(text):
            if (language.startswith("json") or not language) and (found := self._values(body)):
                values += found
                start = text.index(body, text.index("```", end))
                prose.add(text[end:start], alone=True)
                end = start + len(body)
        if values:
            prose.check(text[end:], rows=self._many, fenced=True)
        return values

    def _among_prose(self, text: str) -> list[Any]:
        decoder, prose = _decoder(), Prose()
        values = []
        position = end = 0
        while opening := _OPENING.search(text, position):
            start = opening.start("bracket")
            value, position = decoder.raw_decode(text, start)
            set_apart = opening["set_apart"] is not None and _LINE_END.match(text, position)
            # In a sentence, "[3]" is a count or a footnote, and "[ ]" a checkbox.
            if set_apart or (value and not _is_lone_number(value)):
                values.append(value)
                alone = bool(set_apart) and text[start - 1 : start] in ("", "\n")
                prose.add(text[end:start], alone=alone, opening=text[start : start + 2])
                end = position
        if values:
            prose.check(text[end:], rows=self._many)
        return values


def _blocks(text: str) -> list[Any]:
    """Return the values of a text that holds nothing else, and none for any other text."""
    text, decoder = text.lstrip(), _decoder()
    values, position = [], 0
    while position < len(text):
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError:
            return []
        if not (end := _BLOCK_END.match(text, position)):
            return []
        values.append(value)
        position = end.end()
    return values


def _decoder() -> json.JSONDecoder:
    keys: dict[str, str] = {}  # Rows share their keys, which would otherwise take more room than the values.
    return json.JSONDecoder(
        strict=False, object_pairs_hook=lambda pairs: {keys.setdefault(key, key): item for key, item in pairs}
    )


def _is_lone_number(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 1 and isinstance(value[0], int | float)
