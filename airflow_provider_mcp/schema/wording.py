"""Findings as sentences. A value is shown only if it is a scalar and does not look secret."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from airflow_provider_mcp.schema.findings import (
    EXPECTED,
    MISSING,
    MISSING_ONE_OF,
    UNDECLARED,
    UNSENDABLE,
    Finding,
    Path,
)
from airflow_provider_mcp.schema.json_values import json_text, type_of
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.secrets.names import names_a_secret

_MAX_FAULTS = 20
_MAX_CHOICES = 12
_MAX_TEXT = 60

_NUMBER_WITH_SEPARATORS = r"\s*[+-]?[0-9]+(?:[.,_'\s][0-9]+)+\s*"

_TYPES = {
    "null": "null",
    "boolean": "a boolean",
    "integer": "an integer",
    "number": "a number",
    "string": "a string",
    "array": "a list",
    "object": "an object",
}
_BOUNDS = {
    "minimum": "must be at least",
    "maximum": "must be at most",
    "exclusiveMinimum": "must be greater than",
    "exclusiveMaximum": "must be less than",
    "multipleOf": "must be a multiple of",
    "pattern": "must match the pattern",
}
_SIZES = {
    "minLength": ("at least", "character"),
    "maxLength": ("at most", "character"),
    "minItems": ("at least", "item"),
    "maxItems": ("at most", "item"),
    "minProperties": ("at least", "field"),
    "maxProperties": ("at most", "field"),
}
_OTHERS = {
    "uniqueItems": "must not hold the same item twice",
    "oneOf": "must fit exactly one of the schema's alternatives, not several",
    "contains": "must hold an item of the kind that the schema asks for",
    "minContains": "must hold more items of the kind that the schema asks for",
    "maxContains": "must hold fewer items of the kind that the schema limits",
    "unevaluatedItems": "must hold only the items that the schema describes",
    "unevaluatedProperties": "must hold only the fields that the schema describes",
}


def describe(findings: Sequence[Finding], noun: str, is_write_only: Callable[[Path], bool]) -> list[str]:
    """One sentence for each of the first findings, then a count of the rest."""
    sentences: dict[str, None] = {}
    for position, finding in enumerate(findings):
        if len(sentences) == _MAX_FAULTS:
            return [*sentences, f"and {len(findings) - position} more."]
        hidden = _looks_secret(finding) or is_write_only(finding.path)
        sentences[_sentence(finding, noun, hidden)] = None
    return list(sentences)


def _sentence(finding: Finding, noun: str, hidden: bool) -> str:
    path, rule = finding.path, finding.rule
    if finding.kind == UNDECLARED:
        known = f" Known: {_listing(list(rule), 'and')}." if rule else ""
        return f"{noun} {_place(path)} is not known.{did_you_mean(str(path[-1]), rule) or known}"
    if finding.kind == MISSING:
        reason = "" if rule is None else f" when {_place((*path[:-1], rule))} is given"
        return f"{noun} {_place(path)} is required{reason}."
    if finding.kind == MISSING_ONE_OF:
        groups = (" with ".join(_place((*path, name)) for name in group) for group in rule[:_MAX_CHOICES])
        return f"{noun} {' or '.join(groups)} is required."
    subject = f"{noun} {_place(path)}" if path else "the value"
    if finding.kind == "propertyNames":
        return f"the name of {subject} {_predicate(rule, hidden=False)}"
    return f"{subject} {_predicate(finding, hidden)}"


def _predicate(finding: Finding, hidden: bool) -> str:
    kind, rule, value = finding.kind, finding.rule, finding.value
    if kind == UNSENDABLE:
        return f"{rule}."
    if kind in _SIZES:
        limit, unit = _SIZES[kind]
        return f"must have {limit} {rule} {unit}{'' if rule == 1 else 's'}, got {len(value)}."
    if kind in _OTHERS:
        return f"{_OTHERS[kind]}."
    if kind == "not" and not rule:
        return "is not allowed."
    got = f"{_TYPES[type_of(value)]} (not shown)" if hidden and value is not None else _show(value)
    if kind == EXPECTED:
        return f"must be {_expectation(*rule)}, got {got}.{'' if hidden else _advice(value, *rule)}"
    if kind in _BOUNDS:
        return f"{_BOUNDS[kind]} {_show(rule)}, got {got}."
    return f"has a value that the schema rules out, got {got}."


def _expectation(types: list[str], choices: list[Any]) -> str:
    parts = [_TYPES[name] for name in types]
    if choices:
        parts.insert(0, ("one of " if len(choices) > 1 else "") + _listing(choices, "or"))
    return (", or " if len(choices) > 1 else " or ").join(parts)


def _advice(value: Any, types: list[str], choices: list[Any]) -> str:
    if not isinstance(value, str):
        return ""
    if "string" not in types and {"integer", "number"}.intersection(types):
        text = value[:_MAX_TEXT]
        if re.fullmatch(_NUMBER_WITH_SEPARATORS, text) and not re.fullmatch(
            r"[^.,_'\s]+\.?[0-9]*", text.strip()
        ):
            return " Write it with no thousands separator, and with '.' as the decimal point."
    return did_you_mean(value, (choice for choice in choices if isinstance(choice, str)))


def _listing(values: list[Any], conjunction: str) -> str:
    shown = [_spell(value) for value in values[:_MAX_CHOICES]]
    if len(values) > _MAX_CHOICES:
        shown.append(f"{len(values) - _MAX_CHOICES} more")
    return f"{', '.join(shown[:-1])} {conjunction} {shown[-1]}" if len(shown) > 1 else shown[0]


def _show(value: Any) -> str:
    # A list or an object may hold a secret at any depth.
    return _TYPES[type_of(value)] if isinstance(value, list | dict) else _spell(value)


def _spell(value: Any) -> str:
    return repr(_shorten(value)) if isinstance(value, str) else _shorten(json_text(value))


def _shorten(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}..."


def _place(path: Iterable[str | int]) -> str:
    steps = [f"[{step}]" if isinstance(step, int) else f".{_shorten(step)}" for step in path]
    return repr("".join(steps).removeprefix("."))


def _looks_secret(finding: Finding) -> bool:
    names = [step for step in finding.path if isinstance(step, str)]
    if isinstance(finding.value, str):
        # Text may hold a secret of its own: broken JSON, a query string, a URL with a login.
        text = finding.value[: _MAX_TEXT * 10]
        if re.search(r"://[^/\s]*:[^/\s]*@", text):
            return True
        names += re.findall(r"([\w -]+)\W{0,3}[:=]", text)
    return any(map(names_a_secret, names))
