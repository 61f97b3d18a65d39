"""
Rewrite a server's schema into one that is safe to run.

The rest of this package relies on what holds afterwards: the dialect is 2020-12, every keyword has a
value of the right form, every subschema is a dict, every ``$ref`` is a key of ``targets``, and no chain of
references comes back to its start without stepping into the value. Leaving a broken piece out never
makes the schema stricter.
"""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from airflow_provider_mcp.schema.json_values import MAX_DEPTH, TYPE_NAMES, is_type
from airflow_provider_mcp.schema.references import Schema, resolve

log = logging.getLogger(__name__)

NOTHING: Schema = {"not": {}}
"""Stands for the schema ``false``. Compare with ``is``."""

_OLD_DIALECT = re.compile(r"draft-0[3-7]")
_KNOWN_DIALECT = re.compile(r"json-schema\.org/(draft-0[3-7]|draft/(2019-09|2020-12)|schema)")
_ONE_SCHEMA = frozenset(
    {"items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"}
    | {"unevaluatedItems", "unevaluatedProperties"}
)
_SCHEMA_LISTS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_SCHEMA_MAPS = frozenset({"properties", "patternProperties", "dependentSchemas"})
_SAME_VALUE = frozenset({"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"})


def _is_number(rule: Any) -> bool:
    return is_type(rule, "number") and (isinstance(rule, int) or math.isfinite(rule))


def _is_count(rule: Any) -> bool:
    return is_type(rule, "integer") and rule >= 0


def _is_names(rule: Any) -> bool:
    return isinstance(rule, list) and all(isinstance(name, str) for name in rule)


def _is_pattern(rule: Any) -> bool:
    try:
        re.compile(rule)
    except (re.error, TypeError, ValueError, OverflowError, RecursionError, Warning):
        return False
    return True


_PLAIN_RULES: dict[str, Callable[[Any], bool]] = {
    "type": lambda rule: _is_names(rule) and bool(rule) and TYPE_NAMES.issuperset(rule),
    "enum": lambda rule: isinstance(rule, list) and bool(rule),
    "const": lambda rule: True,
    "required": _is_names,
    "dependentRequired": lambda rule: isinstance(rule, dict) and all(map(_is_names, rule.values())),
    "pattern": _is_pattern,
    "uniqueItems": lambda rule: isinstance(rule, bool),
    "multipleOf": lambda rule: _is_number(rule) and rule > 0,
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _is_number),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), _is_count),
    **dict.fromkeys(("minProperties", "maxProperties", "minContains", "maxContains"), _is_count),
    **dict.fromkeys(("$dynamicRef", "$recursiveRef"), lambda rule: False),
}


class RepairedSchema(Struct, frozen=True):
    """A schema's root, and the schema behind each ``$ref`` in it."""

    root: Schema
    targets: dict[str, Schema]


def repair(schema: object, *, label: str) -> RepairedSchema:
    """Keep what can be checked, with one warning for each piece that cannot. ``schema`` is not changed."""
    return _Repair(schema, label).run()


class _Repair:
    def __init__(self, schema: object, label: str) -> None:
        self._schema = schema
        self._document: Schema = schema if isinstance(schema, dict) else {}
        self._label = label
        self._ref_hides_siblings = bool(_OLD_DIALECT.search(str(self._document.get("$schema"))))
        self._targets: dict[str, Schema] = {}
        self._references: dict[int, str] = {}
        self._pending: list[tuple[str, object, str]] = []
        self._places: dict[int, tuple[Schema, str]] = {}
        self._damaged: list[Schema] = []
        self._warned: set[str] = set()

    def run(self) -> RepairedSchema:
        if (dialect := self._document.get("$schema")) and not _KNOWN_DIALECT.search(str(dialect)):
            log.warning(
                "%s: the dialect %.200r is not supported, so it is read as 2020-12.", self._label, dialect
            )
        root = self._refer_to(self._schema, "#")
        while self._pending:
            reference, raw, place = self._pending.pop()
            self._targets[reference] = self._node(raw, place, 0)
        self._cut_loops()
        if self._damaged:
            self._loosen_around_damage()
        return RepairedSchema(self._targets[root], self._targets)

    def _refer_to(self, raw: object, place: str) -> str:
        if id(raw) not in self._references:
            self._references[id(raw)] = f"#/$defs/{len(self._references)}"
            self._pending.append((self._references[id(raw)], raw, place))
        return self._references[id(raw)]

    def _give_up(self, node: Schema, place: str, problem: str) -> None:
        self._damaged.append(node)
        if place not in self._warned:
            self._warned.add(place)
            log.warning("%s: %.200r %s, so that part is not checked.", self._label, place, problem)

    def _node(self, raw: object, place: str, depth: int) -> Schema:
        if raw is False:
            return NOTHING
        node: Schema = {}
        self._places[id(node)] = node, place
        if depth > MAX_DEPTH:
            self._give_up(node, place, "is nested too deeply")
        elif isinstance(raw, dict):
            if raw.get("writeOnly") is True or raw.get("format") == "password":
                node["writeOnly"] = True
            alone = self._ref_hides_siblings and "$ref" in raw
            for keyword, rule in ({"$ref": raw["$ref"]} if alone else _modernise(raw)).items():
                self._add(node, keyword, rule, f"{place}/{keyword}", depth + 1)
            if _lost(raw, node, "properties") or _lost(raw, node, "patternProperties"):
                node.pop("additionalProperties", None)
            if _lost(raw, node, "prefixItems"):
                node.pop("items", None)
        elif raw is not True:
            self._give_up(node, place, "is not a schema")
        return node

    def _add(self, node: Schema, keyword: str, rule: Any, place: str, depth: int) -> None:
        if keyword == "$ref":
            target = resolve(rule, self._document)
            if target is None:
                self._give_up(node, place, f"points to {rule!r:.100}, which is not in the schema")
            else:
                node[keyword] = self._refer_to(target, rule)
        elif keyword in _ONE_SCHEMA:
            node[keyword] = self._node(rule, place, depth)
        elif keyword in _SCHEMA_LISTS and isinstance(rule, list) and rule:
            node[keyword] = [self._node(part, f"{place}/{index}", depth) for index, part in enumerate(rule)]
        elif keyword in _SCHEMA_MAPS and isinstance(rule, dict):
            node[keyword] = {}
            for name, part in rule.items():
                if keyword == "patternProperties" and not _is_pattern(name):
                    self._give_up(node, f"{place}/{name}", "is not a pattern that Python can read")
                else:
                    node[keyword][name] = self._node(part, f"{place}/{name}", depth)
        elif keyword in _PLAIN_RULES and _PLAIN_RULES[keyword](rule):
            node[keyword] = rule
        elif keyword in _PLAIN_RULES or keyword in _SCHEMA_LISTS or keyword in _SCHEMA_MAPS:
            self._give_up(node, place, f"has the unusable value {rule!r:.100}")

    def _cut_loops(self) -> None:
        """Depth first, with a stack of our own: a chain of references can be of any length."""
        finished: set[str] = set()
        for start, target in self._targets.items():
            trail = {} if start in finished else {start: _references_in_place(target)}
            while trail:
                holder = next(trail[next(reversed(trail))], None)
                if holder is None:
                    finished.add(trail.popitem()[0])
                elif (reference := holder["$ref"]) in trail:
                    del holder["$ref"]
                    self._give_up(holder, f"{self._places[id(holder)][1]}/$ref", "leads back to itself")
                elif reference not in finished:
                    trail[reference] = _references_in_place(self._targets[reference])

    def _loosen_around_damage(self) -> None:
        """A piece that now accepts too much would make ``not``, ``if`` and ``oneOf`` refuse too much."""
        users: dict[int, list[tuple[Schema, str]]] = {}
        for node, _ in self._places.values():
            for keyword, part in _subschemas(node):
                users.setdefault(id(part), []).append((node, keyword))
            if "$ref" in node:
                users.setdefault(id(self._targets[node["$ref"]]), []).append((node, "$ref"))
        while self._damaged:
            damaged = self._damaged.pop()
            damaged.pop("unevaluatedProperties", None)
            damaged.pop("unevaluatedItems", None)
            for node, keyword in users.pop(id(damaged), ()):
                self._damaged.append(node)
                if keyword == "oneOf" and keyword in node:
                    node.setdefault("allOf", []).append({"anyOf": node.pop(keyword)})
                elif keyword in ("not", "if"):
                    node.pop(keyword, None)
                elif keyword == "contains":
                    node.pop("maxContains", None)


def _modernise(raw: Schema) -> Schema:
    """Spell the keywords of older drafts, and OpenAPI's ``nullable``, as 2020-12 does."""
    node = dict(raw)
    if isinstance(node.get("type"), str):
        node["type"] = [node["type"]]
    if node.get("nullable") is True and isinstance(node.get("type"), list):
        node["type"] = [*node["type"], "null"]
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node["items"]
        node["items"] = node.get("additionalItems", True)
    for keyword in ("prefixItems", "allOf"):
        if node.get(keyword) == []:
            del node[keyword]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    if isinstance(node.get("dependencies"), dict):
        rules = node["dependencies"].items()
        node.setdefault("dependentRequired", {name: rule for name, rule in rules if isinstance(rule, list)})
        node.setdefault(
            "dependentSchemas", {name: rule for name, rule in rules if not isinstance(rule, list)}
        )
    return node


def _lost(raw: Schema, node: Schema, keyword: str) -> bool:
    """Whether some of the members that ``keyword`` covered would now count as additional."""
    if not raw.get(keyword):
        return False
    return keyword not in node or (isinstance(raw[keyword], dict) and len(node[keyword]) < len(raw[keyword]))


def _subschemas(node: Schema) -> Iterator[tuple[str, Schema]]:
    for keyword, rule in node.items():
        if keyword in _ONE_SCHEMA:
            yield keyword, rule
        elif keyword in _SCHEMA_LISTS:
            yield from ((keyword, part) for part in rule)
        elif keyword in _SCHEMA_MAPS:
            yield from ((keyword, part) for part in rule.values())


def _references_in_place(node: Schema) -> Iterator[Schema]:
    """The nodes under ``node`` whose ``$ref`` applies to the very value that ``node`` does."""
    if "$ref" in node:
        yield node
    for keyword, part in _subschemas(node):
        if keyword in _SAME_VALUE:
            yield from _references_in_place(part)
