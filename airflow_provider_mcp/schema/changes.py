"""What differs between two versions of a tool, and whether a caller of the old one is hurt by it."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from airflow_provider_mcp.schema.references import LOWER_BOUNDS, UPPER_BOUNDS
from airflow_provider_mcp.schema.repair import NOTHING, repair
from airflow_provider_mcp.schema.shapes import Nodes, Shape, Shapes
from airflow_provider_mcp.schema.tool import Tool

Path = tuple[str, ...]
Side = Literal["tool", "hints", "argument", "output field"]

ITEMS = "[]"
_GONE = "is gone"
_MAX_DEPTH = 32
_RULES = ("pattern", "multipleOf", "uniqueItems")


@dataclass(frozen=True)
class Change:
    side: Side
    path: Path
    what: str
    breaking: bool

    @property
    def is_removal(self) -> bool:
        return self.what is _GONE

    def __str__(self) -> str:
        if self.side in ("tool", "hints"):
            return self.what
        if not self.path:
            return f"the {'input' if self.side == 'argument' else 'output'} {self.what}"
        return f"{self.side} {'.'.join(self.path).replace('.' + ITEMS, ITEMS)!r} {self.what}"


def catalog_changes(old: Iterable[Tool], new: Iterable[Tool]) -> dict[str, list[Change]]:
    before, after = ({tool.name: tool for tool in tools} for tools in (old, new))
    found = {}
    for name in sorted(before | after):
        if name not in after:
            found[name] = [Change("tool", (), "the tool is gone", breaking=True)]
        elif name not in before:
            found[name] = [Change("tool", (), "the tool is new", breaking=False)]
        elif changes := tool_changes(before[name], after[name]):
            found[name] = changes
    return found


def tool_changes(old: Tool, new: Tool) -> list[Change]:
    if old == new:
        return []
    changes = [*_hint_changes(old, new), *_output_changes(old, new)]
    if old.input_schema != new.input_schema:
        changes += _Comparison("argument", old.name, old.input_schema, new.input_schema).changes()
    return changes or [Change("tool", (), "wording or other details changed", breaking=False)]


def _hint_changes(old: Tool, new: Tool) -> Iterator[Change]:
    for hint, was, now in (
        ("read-only", old.read_only, new.read_only),
        ("idempotent", old.idempotent, new.idempotent),
    ):
        if was != now:
            yield Change("hints", (), f"the tool is {'no longer' if was else 'now'} {hint}", breaking=was)
            return


def _output_changes(old: Tool, new: Tool) -> Iterator[Change]:
    if old.output_schema == new.output_schema:
        return
    if not old.output_schema or not new.output_schema:
        is_gone = bool(old.output_schema)
        yield Change("output field", (), f"schema is {'gone' if is_gone else 'new'}", breaking=is_gone)
        return
    if old.wraps_result and not new.wraps_result:
        yield Change("output field", (), "no longer has 'result' as its only field", breaking=True)
    yield from _Comparison("output field", old.name, old.output_schema, new.output_schema).changes()


class _Forms:
    """All the forms that one value may take, seen as one."""

    def __init__(self, shapes: Shapes, alternatives: Iterable[Nodes]) -> None:
        self._shapes = shapes
        self.all = [shape for nodes in alternatives for shape in shapes.of(nodes)]
        self.types = frozenset(name for shape in self.all for name in shape.types)
        self.objects = self._of_type("object")
        self.declared = {
            name: None for shape in self.objects for name in (*shape.declared, *sorted(shape.required))
        }
        self.required = {name for name in self.declared if all(name in s.required for s in self.objects)}
        self.identity = tuple(id(node) for shape in self.all for node in shape.nodes)

    def member(self, name: str) -> _Forms:
        return _Forms(self._shapes, (shape.child(name) for shape in self.objects if shape.mentions(name)))

    def items(self) -> _Forms:
        return _Forms(self._shapes, (shape.child(0) for shape in self._of_type("array")))

    def choices(self) -> set[str] | None:
        """The allowed values besides null, as JSON. None if they are not listed."""
        listing = [shape for shape in self.all if shape.types - {"null"}]
        if not all(shape.choices for shape in listing):
            return None
        return {json.dumps(c, sort_keys=True) for shape in listing for c in shape.choices if c is not None}

    def rule(self, keyword: str) -> list[Any]:
        """Each form's value for the keyword, or nothing if one form does without it."""
        found = [[n[keyword] for n in s.nodes if keyword in n] for s in self.all if s.types - {"null"}]
        return [value for values in found for value in values] if all(found) else []

    def is_closed(self) -> bool:
        return all(any(n.get("additionalProperties") is NOTHING for n in s.nodes) for s in self.objects)

    def _of_type(self, name: str) -> list[Shape]:
        return [shape for shape in self.all if name in shape.types]


class _Comparison:
    """An input must still accept all that it did; an output must still give all that it did."""

    def __init__(self, side: Side, tool: str, *schemas: dict[str, Any]) -> None:
        self._side = side
        repaired = [repair(schema, label=f"Schema of tool {tool!r}") for schema in schemas]
        self._old, self._new = (_Forms(Shapes(schema), [(schema.root,)]) for schema in repaired)
        self._seen: set[tuple[tuple[int, ...], tuple[int, ...], Path]] = set()

    def changes(self) -> list[Change]:
        return [Change(self._side, *found) for found in self._compare(self._old, self._new, ())]

    def _compare(self, old: _Forms, new: _Forms, path: Path) -> Iterator[tuple[Path, str, bool]]:
        # A shared or recursive definition is reported once under each top-level name.
        visit = (old.identity, new.identity, path[:1])
        if visit in self._seen or len(path) > _MAX_DEPTH:
            return
        self._seen.add(visit)
        is_input = self._side == "argument"
        if old.types != new.types:
            lost = old.types - new.types if is_input else new.types - old.types
            yield path, f"changed from {_type_names(old.types)} to {_type_names(new.types)}", bool(lost)
            if lost:
                return
        if is_input:
            yield from ((path, what, breaking) for what, breaking in _limit_changes(old, new))
        if old.objects and new.objects:
            yield from self._compare_members(old, new, path)
        if "array" in old.types & new.types:
            yield from self._compare(old.items(), new.items(), (*path, ITEMS))

    def _compare_members(self, old: _Forms, new: _Forms, path: Path) -> Iterator[tuple[Path, str, bool]]:
        is_input = self._side == "argument"
        for name in old.declared | new.declared:
            here, was_required, is_required = (*path, name), name in old.required, name in new.required
            if name not in new.declared:
                yield here, _GONE, True
            elif name not in old.declared:
                is_demanded = is_input and is_required
                yield here, "is new and required" if is_demanded else "is new", is_demanded
            else:
                if was_required != is_required:
                    yield here, f"is now {'required' if is_required else 'optional'}", is_input == is_required
                yield from self._compare(old.member(name), new.member(name), here)
        if is_input and not old.declared and new.is_closed() and not old.is_closed():
            yield path, "no longer takes other names", bool(path)


def _limit_changes(old: _Forms, new: _Forms) -> Iterator[tuple[str, bool]]:
    before, after = old.choices(), new.choices()
    if after is not None and before is None:
        yield f"now takes only {_listed(after)}", True
    elif after is not None and before is not None and before != after:
        lost = before - after
        yield (
            (f"no longer takes {_listed(lost)}", True)
            if lost
            else (f"also takes {_listed(after - before)}", False)
        )
    for keyword in (*LOWER_BOUNDS, *UPPER_BOUNDS):
        sign = 1 if keyword in UPPER_BOUNDS else -1
        was, now = (max((sign * n for n in forms.rule(keyword)), default=math.inf) for forms in (old, new))
        if now < was:
            yield f"now has the {keyword} {sign * now}", True
    for keyword in _RULES:
        if added := [rule for rule in new.rule(keyword) if rule and rule not in old.rule(keyword)]:
            yield f"now has the {keyword} {added[0]!r}", True


def _type_names(types: frozenset[str]) -> str:
    if len(types) == 7:
        return "any type"
    return " or ".join(sorted(types - {"integer"} if "number" in types else types)) or "nothing"


def _listed(choices: set[str]) -> str:
    return ", ".join(sorted(choices)[:10]) + (", ..." if len(choices) > 10 else "")
