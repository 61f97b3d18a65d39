"""Read a schema as a server wrote it, through local ``$ref`` and ``allOf``. Nothing is fetched."""

from __future__ import annotations

from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")


def resolve(reference: object, root: Schema) -> Schema | bool | None:
    """The schema that a ``$ref`` points to inside ``root``, or None if it is remote or dangling."""
    if not isinstance(reference, str):
        return None
    address, _, fragment = reference.partition("#")
    fragment = unquote(fragment)
    target: Any = _find(root, {"$id": address}) if address else root
    if fragment.startswith("/"):
        for step in fragment.split("/")[1:]:
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(target)}
            if not isinstance(target, dict):
                return None
            target = target.get(step.replace("~1", "/").replace("~0", "~"))
    elif fragment:
        target = _find(target, {"$anchor": fragment, "$dynamicAnchor": fragment, "$id": f"#{fragment}"})
    return target if isinstance(target, dict | bool) else None


def flatten(node: object, root: Schema) -> Schema:
    """
    One level of ``node`` with its ``$ref`` and ``allOf`` merged in, for display and comparison.

    Properties and required names add up; types, choices and bounds narrow; for any other keyword
    the outermost wins. Subschemas stay as they are, so a recursive schema is safe.
    """
    flat: Schema = {}
    seen: set[int] = set()
    pending = [node]
    while pending:
        part = pending.pop()
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        for keyword, rule in part.items():
            if keyword not in ("$ref", "allOf"):
                flat[keyword] = _merge(keyword, flat[keyword], rule) if keyword in flat else rule
        if isinstance(part.get("allOf"), list):
            pending.extend(reversed(part["allOf"]))
        pending.append(resolve(part.get("$ref"), root))
    return flat


def _find(root: object, marks: dict[str, str]) -> Schema | None:
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            if any(node.get(keyword) == mark for keyword, mark in marks.items()):
                return node
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
    return None


def _merge(keyword: str, outer: Any, inner: Any) -> Any:
    if keyword == "type":
        return _common_types(outer, inner)
    if isinstance(outer, dict) and isinstance(inner, dict):
        if keyword == "properties":
            shared = {name: {"allOf": [outer[name], inner[name]]} for name in outer.keys() & inner.keys()}
            return outer | inner | shared
        if keyword == "items":
            return {"allOf": [outer, inner]}
    if isinstance(outer, list) and isinstance(inner, list):
        if keyword == "required":
            return outer + [name for name in inner if name not in outer]
        if keyword == "enum":
            return [choice for choice in outer if choice in inner]
    if isinstance(outer, int | float) and isinstance(inner, int | float):
        if keyword in LOWER_BOUNDS:
            return max(outer, inner)
        if keyword in UPPER_BOUNDS:
            return min(outer, inner)
    return outer


def _common_types(outer: Any, inner: Any) -> Any:
    first, second = (names if isinstance(names, list) else [names] for names in (outer, inner))
    common = [name for name in first if name in second]
    if not {"integer", "number"} & set(map(str, common)) and all(
        "integer" in names or "number" in names for names in (first, second)
    ):
        common.append("integer")
    return common[0] if len(common) == 1 else common or outer
