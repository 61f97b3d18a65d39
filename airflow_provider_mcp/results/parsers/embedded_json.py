"""JSON that a tool sent as text, perhaps with words around it."""

from __future__ import annotations

import json
import re
from typing import Any

from airflow_provider_mcp.results.excerpts import unreadable
from airflow_provider_mcp.results.json_text import from_json
from airflow_provider_mcp.results.parsers.base import Parser, clean, fenced_blocks

# Brackets that were meant as data, unlike "[INFO]" or "{name}". If one of these does not parse, the search
# ends: going on would find a piece of a broken document, and pass it off as the whole.
_OPENING = re.compile(
    r"""(?P<set_apart>(?:^|[:：])[^\S\n]*+)?
    (?P<bracket>\{(?=\s*+(?:["'}]|\w++\s*+:))
    |\[(?=\s*+(?:[\[\]{"']|(?:-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?|true|false|null|NaN)\s*+[,\]])))""",
    re.MULTILINE | re.VERBOSE,
)
_LINE_END = re.compile(r"\.?[^\S\n]*+$", re.MULTILINE)


class Json(Parser):
    """
    Gives the JSON value in the text: all of it, a fenced code block, or an object or array among prose.

    :param many: Give a list of all the values, as in JSON Lines. Without it, a second value is an error.
    """

    def __init__(self, *, many: bool = False) -> None:
        super().__init__(many=many)
        self._many = many

    def __call__(self, text: str) -> Any:
        try:
            values = _values(text)
        except RecursionError:
            raise unreadable("the JSON is nested too deeply to be read.", text) from None
        except ValueError as error:
            raise unreadable(f"the JSON is not valid: {error}.", text) from None
        if not values:
            raise unreadable("no JSON was found.", text)
        if self._many:
            return values
        if len(values) > 1:
            raise unreadable(f"found {len(values)} JSON values. Use Json(many=True) for a list.", text)
        return values[0]


def _values(text: str) -> list[Any]:
    try:
        return [from_json(text)]
    except ValueError:
        text = clean(text)
    bodies = [body for language, body in fenced_blocks(text) if language.startswith("json") or not language]
    return [value for body in bodies for value in _values(body)] or _among_prose(text)


def _among_prose(text: str) -> list[Any]:
    decoder = json.JSONDecoder(strict=False)
    values = []
    end = 0
    while opening := _OPENING.search(text, end):
        value, end = decoder.raw_decode(text, opening.start("bracket"))
        set_apart = opening["set_apart"] is not None and _LINE_END.match(text, end)
        # In a sentence, "[3]" is a count or a footnote, and "[ ]" a checkbox.
        if set_apart or (value and not _is_lone_number(value)):
            values.append(value)
    return values


def _is_lone_number(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 1 and isinstance(value[0], int | float)
