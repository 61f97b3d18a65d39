"""
YAML as plain data.

PyYAML supplies the events. Its own loaders are not used: they have YAML 1.1's types, in which ``NO`` is
false, keep the last of two equal keys, and hold a graph of nodes that is many times the size of the data.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers.base import MAX_DEPTH, ValuesParser, clean, unfenced
from airflow_provider_mcp.parsers.python_repr import USE_PYTHON, is_repr
from airflow_provider_mcp.results.error_sentences import is_only_an_error
from airflow_provider_mcp.results.excerpts import show

# What aliases may add, in characters, beyond the length of the text itself.
_ALIAS_ALLOWANCE = 1_000_000

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    **{f"{sign}.{word}": float(sign + word) for sign in ("", "+", "-") for word in ("inf", "Inf", "INF")},
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]++)|(?P<prefixed>0o[0-7]++|0x[0-9a-fA-F]++)"
    r"|[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?"
)


class Yaml(ValuesParser):
    """
    Gives the data of a YAML document, with the core types of YAML 1.2. Keys are always text.

    :param many: Give a list of all the documents, which ``---`` separates. Without it, a second document is
        an error.
    :param allow_empty: With ``many``, give ``[]`` for a text that is only a sentence or a comment: ``True``
        for any text but an error, or a regex that the text must match.
    """

    _format = "YAML"

    def _advice(self, text: str) -> str:
        return "For a sentence, use Template or Text()."

    def _values(self, text: str) -> list[Any]:
        import yaml

        text = clean(text)
        if is_only_an_error(text):
            return []
        if is_repr(body := unfenced(text), unlike_yaml=True):
            raise MCPOutputError(USE_PYTHON)
        events = yaml.parse(body, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        try:
            return _Builder(events, allowance=len(text) + _ALIAS_ALLOWANCE).documents()
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).replace('in "<unicode string>",', "at").split())) from None


class _Builder:
    """Builds values from events, and measures what each would be with its aliases written out."""

    def __init__(self, events: Iterator[Any], *, allowance: int) -> None:
        self._events = events
        self._allowance = allowance
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._keys: dict[str, str] = {}
        self._size = 0
        self._deepest = 0

    def documents(self) -> list[Any]:
        values, sentence = [], None
        for event in self._events:
            if _kind(event) != "DocumentStart":
                continue
            self._anchors.clear()
            root = next(self._events)
            value = self._value(root, 0)
            if isinstance(value, dict) and len(value) == 1 and (line := _error_line(value)):
                raise _refusal(root, f"{show(line, 200)} is an error among the documents")
            bare = _kind(root) == "Scalar" and not root.style
            if bare and isinstance(value, str):  # To YAML, any sentence is a document.
                sentence = root
            elif not bare or root.value:
                values.append(value)
            if values and sentence:
                raise _refusal(sentence, f"{show(sentence.value, 200)} is a sentence among the documents")
        return values

    def _value(self, event: Any, depth: int) -> Any:
        if _kind(event) == "Alias":
            return self._alias(event, depth)
        if event.tag:
            raise _refusal(event, f"the tag {show(event.tag, 100)} is not read, because it may name code")
        size, deepest = self._size, self._deepest
        self._size += 1
        self._deepest = _checked(depth)
        self._anchors.pop(event.anchor, None)
        if _kind(event) == "Scalar":
            self._size += len(event.value)
            value = event.value if event.style else _typed(event.value)
        elif _kind(event) == "SequenceStart":
            value = [self._value(item, depth + 1) for item in self._until("SequenceEnd")]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise _refusal(event, f"the alias {show(event.anchor, 100)} names no finished value")
        value, size, height = self._anchors[event.anchor]
        self._size += size
        self._allowance -= size
        if self._allowance < 0:
            raise _refusal(event, "its aliases repeat too much data")
        self._deepest = max(self._deepest, _checked(depth + height))
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merges = False
        for event in self._until("MappingEnd"):
            if _kind(event) != "Scalar":
                raise _refusal(event, "a key is not plain text")
            self._value(event, depth)
            key = self._keys.setdefault(event.value, event.value)
            if key in mapping:
                raise MCPOutputError(
                    f"the key {show(key, 100)} comes again on line {event.start_mark.line + 1}. "
                    "For records with no '---' between them, use KeyValue(many=True)."
                )
            mapping[key] = self._value(next(self._events), depth)
            merges |= key == "<<" and not event.style
        return _merged(mapping) if merges else mapping

    def _until(self, end: str) -> Iterator[Any]:
        while _kind(event := next(self._events)) != end:
            yield event


def _kind(event: Any) -> str:
    return type(event).__name__.removesuffix("Event")


def _error_line(mapping: dict[str, Any]) -> str | None:
    [(key, value)] = mapping.items()
    return line if isinstance(value, str) and is_only_an_error(line := f"{key}: {value}") else None


def _checked(depth: int) -> int:
    if depth > MAX_DEPTH:
        raise RecursionError
    return depth


def _typed(word: str) -> Any:
    if not (number := _NUMBER.fullmatch(word)):
        return _WORDS.get(word, word)
    if number.lastgroup:
        return int(word, 10 if number["decimal"] else 0)
    # A hash such as 1234e567 is past any float, and infinity would lose it.
    return value if math.isfinite(value := float(word)) else word


def _merged(mapping: dict[str, Any]) -> dict[str, Any]:
    sources = mapping.pop("<<")
    for source in sources if isinstance(sources, list) else [sources]:
        if not isinstance(source, dict):
            raise ValueError(f"'<<' merges mappings, and got {show(source, 100)}")
        mapping.update({key: value for key, value in source.items() if key not in mapping})
    return mapping


def _refusal(event: Any, cause: str) -> MCPOutputError:
    return MCPOutputError(
        f"the YAML cannot be read at line {event.start_mark.line + 1}: {cause}. "
        "Ask the tool for JSON, or give a function of your own as the parser."
    )
