"""
Run ``jsonschema`` on a repaired schema. Importing this module imports ``jsonschema``, so do it late.

Some keywords are replaced. The library's own take exponential time on a recursive ``anyOf`` and
quadratic time on ``uniqueItems``, mix ``Decimal`` with float, put the whole value in each message, and run
patterns with no time limit.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from airflow_provider_mcp.schema.findings import (
    EXPECTED,
    INSIDE,
    MISSING,
    MISSING_ONE_OF,
    UNDECLARED,
    Finding,
    total_weight,
)
from airflow_provider_mcp.schema.json_values import is_type
from airflow_provider_mcp.schema.patterns import matches
from airflow_provider_mcp.schema.references import Schema
from airflow_provider_mcp.schema.repair import NOTHING, RepairedSchema
from airflow_provider_mcp.schema.shapes import choices_of

# A wrong constant is how a tagged union says "not this branch", so it outweighs other faults.
_WRONG_TAG_WEIGHT = 100

_Errors = Iterator[ValidationError]
_current: ContextVar[Validation] = ContextVar("validation")


def compile_validator(schema: RepairedSchema) -> Any:
    definitions = {reference.rpartition("/")[2]: target for reference, target in schema.targets.items()}
    # The default registry would fetch a remote reference.
    return _Validator({"$defs": definitions}, registry=Registry())


class Validation:
    """The checks of one value. Answers are remembered by identity, so nothing checked may be changed."""

    def __init__(self, validator: Any, schema: RepairedSchema) -> None:
        self.targets = schema.targets
        self._validator = validator
        # The value and the node are kept so that their ids are not used again.
        self.known: dict[tuple[int, int], tuple[list[Finding], object, Schema]] = {}

    def check(self, value: Any, node: Schema) -> list[Finding]:
        key = id(value), id(node)
        if key not in self.known:
            token = _current.set(self)
            try:
                self.known[key] = _collect(list(self._validator.descend(value, node))), value, node
            finally:
                _current.reset(token)
        return self.known[key][0]


class _FoundError(ValidationError):
    """Carries findings through the library, which adds the path to them."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__("")
        self.findings = findings


def _collect(errors: Iterable[ValidationError]) -> list[Finding]:
    findings: list[Finding] = []
    for error in errors:
        path = tuple(error.path)
        if not isinstance(error, _FoundError):
            findings.append(Finding(path, str(error.validator), error.validator_value, error.instance))
        elif path:
            findings.append(Finding(path, INSIDE, error.findings, weight=total_weight(error.findings)))
        else:
            findings.extend(error.findings)
    return list(dict.fromkeys(findings))


def _ref(validator: Any, reference: str, value: Any, node: Schema) -> _Errors:
    # Not through check(): every frame here counts a hundred times against the recursion limit.
    validation = _current.get()
    target = validation.targets[reference]
    key = id(value), id(target)
    if key not in validation.known:
        validation.known[key] = _collect(list(validator.descend(value, target))), value, target
    if findings := validation.known[key][0]:
        yield _FoundError(*findings)


def _type(validator: Any, names: list[str], value: Any, node: Schema) -> _Errors:
    if any(is_type(value, name) for name in names):
        return
    # Where there are choices, their fault says more.
    choices = choices_of(node)
    if choices is None or _is_among(value, choices):
        yield _FoundError(Finding((), EXPECTED, (names, []), value))


def _const(validator: Any, constant: Any, value: Any, node: Schema) -> _Errors:
    return _enum(validator, [constant], value, node)


def _enum(validator: Any, choices: list[Any], value: Any, node: Schema) -> _Errors:
    if not _is_among(value, choices):
        weight = _WRONG_TAG_WEIGHT if len(choices) == 1 else 1
        yield _FoundError(Finding((), EXPECTED, ([], choices), value, weight))


def _any_of(validator: Any, branches: list[Schema], value: Any, node: Schema) -> _Errors:
    failures = []
    for branch in branches:
        errors = list(validator.descend(value, branch))
        if not errors:
            return
        failures.append(_collect(errors))
    yield _FoundError(*_explain(failures, value))


def _one_of(validator: Any, branches: list[Schema], value: Any, node: Schema) -> _Errors:
    outcomes = []
    for branch in branches:
        outcomes.append(_collect(list(validator.descend(value, branch))))
    if all(outcomes):
        yield _FoundError(*_explain(outcomes, value))
    elif outcomes.count([]) > 1:
        yield _FoundError(Finding((), "oneOf", None, value))


def _explain(failures: list[list[Finding]], value: Any) -> list[Finding]:
    """The faults of the branch that was probably meant, or else what the branches expect."""
    refusals = [next((f for f in failure if f.kind == EXPECTED and not f.path), None) for failure in failures]
    near = [failure for failure, refusal in zip(failures, refusals, strict=True) if refusal is None]
    if not near:
        names = [name for refusal in refusals if refusal for name in refusal.rule[0]]
        choices = [choice for refusal in refusals if refusal for choice in refusal.rule[1]]
        return [Finding((), EXPECTED, (list(dict.fromkeys(names)), _distinct(choices)), value)]
    if len(near) > 1 and all(f.kind == MISSING and len(f.path) == 1 for failure in near for f in failure):
        groups = [tuple(f.path[0] for f in failure) for failure in near]
        return [Finding((), MISSING_ONE_OF, list(dict.fromkeys(groups)))]
    return min(near, key=total_weight)


def _required(validator: Any, names: list[str], value: Any, node: Schema) -> _Errors:
    if isinstance(value, dict):
        yield from (_FoundError(Finding((name,), MISSING)) for name in names if name not in value)


def _dependent_required(validator: Any, needs: dict[str, list[str]], value: Any, node: Schema) -> _Errors:
    if isinstance(value, dict):
        for given, names in needs.items():
            missing = [name for name in names if given in value and name not in value]
            yield from (_FoundError(Finding((name,), MISSING, given)) for name in missing)


def _additional_properties(validator: Any, rule: Schema, value: Any, node: Schema) -> _Errors:
    if not isinstance(value, dict) or not rule:
        return
    declared, patterns = node.get("properties", {}), node.get("patternProperties", ())
    for name, item in value.items():
        if name in declared or any(matches(pattern, name) for pattern in patterns):
            continue
        if rule is NOTHING:
            yield _FoundError(Finding((name,), UNDECLARED, declared))
        else:
            yield from validator.descend(item, rule, path=name)


def _pattern(validator: Any, pattern: str, value: Any, node: Schema) -> _Errors:
    if isinstance(value, str) and not matches(pattern, value):
        yield _FoundError(Finding((), "pattern", pattern, value))


def _pattern_properties(validator: Any, rules: dict[str, Schema], value: Any, node: Schema) -> _Errors:
    if isinstance(value, dict):
        for pattern, rule in rules.items():
            for name, item in value.items():
                if matches(pattern, name):
                    yield from validator.descend(item, rule, path=name)


def _unevaluated_properties(validator: Any, rule: Schema, value: Any, node: Schema) -> _Errors:
    if isinstance(value, dict) and value.keys() - _evaluated(value, node):
        yield _FoundError(Finding((), "unevaluatedProperties", rule, value))


def _evaluated(value: dict[str, Any], node: Schema) -> set[str]:
    """The members that ``node`` accounts for, with those that its ``unevaluatedProperties`` takes."""
    validation = _current.get()
    patterns = node.get("patternProperties", ())
    names = {n for n in value if n in node.get("properties", ()) or any(matches(p, n) for p in patterns)}
    parts = [part for key in ("allOf", "anyOf", "oneOf") for part in node.get(key, ())]
    parts = [part for part in parts if not validation.check(value, part)]
    parts += [part for name, part in node.get("dependentSchemas", {}).items() if name in value]
    if "$ref" in node:
        parts.append(validation.targets[node["$ref"]])
    if "if" in node:
        taken = ("else",) if validation.check(value, node["if"]) else ("if", "then")
        parts += [node[key] for key in taken if key in node]
    for part in parts:
        names |= _evaluated(value, part)
    for key in ("additionalProperties", "unevaluatedProperties"):
        if key in node:
            names |= {name for name in value.keys() - names if not validation.check(value[name], node[key])}
    return names


def _property_names(validator: Any, rule: Schema, value: Any, node: Schema) -> _Errors:
    if isinstance(value, dict):
        for name in value:
            if findings := _collect(validator.descend(name, rule)):
                yield _FoundError(Finding((name,), "propertyNames", findings[0]))


def _multiple_of(validator: Any, step: Any, value: Any, node: Schema) -> _Errors:
    if not is_type(value, "number"):
        return
    # Through text, so that 0.3 is a multiple of 0.1.
    if (isinstance(value, float) and not math.isfinite(value)) or Fraction(str(value)) % Fraction(str(step)):
        yield _FoundError(Finding((), "multipleOf", step, value))


def _unique_items(validator: Any, unique: bool, value: Any, node: Schema) -> _Errors:
    if unique and isinstance(value, list) and len(_distinct(value)) < len(value):
        yield _FoundError(Finding((), "uniqueItems", unique, value))


def _is_among(value: Any, choices: list[Any]) -> bool:
    return any(choice == value and _identity(choice) == _identity(value) for choice in choices)


def _distinct(values: list[Any]) -> list[Any]:
    return list({_identity(value): value for value in values}.values())


def _identity(value: Any) -> Hashable:
    """Equal for equal JSON values: 1 and 1.0 are, 1 and true are not."""
    if isinstance(value, list):
        return tuple(map(_identity, value))
    if isinstance(value, dict):
        return frozenset(zip(value, map(_identity, value.values()), strict=True))
    return (bool, value) if isinstance(value, bool) else value


_Validator: Any = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {
        "$ref": _ref,
        "type": _type,
        "enum": _enum,
        "const": _const,
        "anyOf": _any_of,
        "oneOf": _one_of,
        "required": _required,
        "dependentRequired": _dependent_required,
        "additionalProperties": _additional_properties,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "unevaluatedProperties": _unevaluated_properties,
        "propertyNames": _property_names,
        "multipleOf": _multiple_of,
        "uniqueItems": _unique_items,
    },
)
# Not a TypeChecker: its look-up runs in Rust, which turns a RecursionError into a panic.
_Validator.is_type = staticmethod(is_type)
