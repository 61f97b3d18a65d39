"""Values that are likely to fit a schema. The caller checks them with jsonschema."""

import warnings

from hypothesis import find, settings
from hypothesis import strategies as st

TEXTS = ["007", "{{ 7 * 7 }}", "true", "two\nlines\n", " café ", "[1]", "None"]
FORMATS = {"date": "2025-02-03", "date-time": "2025-02-03T04:05:06Z", "duration": "PT5M"}


def sample(schema, root, chance, depth=0):
    if not isinstance(schema, dict) or depth > 12:
        return chance.choice(TEXTS)
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf", "oneOf", "allOf")}
    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[int(step)] if isinstance(target, list) else target.get(step, {})
        return sample(target | rest, root, chance, depth + 1)
    if branches := [
        b for key in ("anyOf", "oneOf", "allOf") for b in schema.get(key, []) if b != {"not": {}}
    ]:
        solid = [branch for branch in branches if branch.get("type") != "null"]
        return sample(rest | chance.choice(solid or branches), root, chance, depth + 1)
    if "const" in schema or schema.get("enum"):
        return (
            schema["const"]
            if "const" in schema
            else chance.choice([c for c in schema["enum"] if c is not None])
        )
    kind = schema.get("type", "object" if "properties" in schema or not depth else "string")
    kind = next((name for name in kind if name != "null"), "null") if isinstance(kind, list) else kind
    if kind == "object":
        properties, required = schema.get("properties", {}), schema.get("required", [])
        names = [name for name in properties if depth < 5 and chance.random() < 0.7]
        return {n: sample(properties.get(n), root, chance, depth + 1) for n in (*required, *names)}
    if kind == "array":
        items = schema.get("prefixItems") or [schema.get("items")] * max(schema.get("minItems", 0), depth < 6)
        return [sample(item, root, chance, depth + 1) for item in items]
    if kind in ("integer", "number"):
        low = schema.get("minimum", schema.get("exclusiveMinimum", 0))
        return chance.choice([low, low + 1, low + 0.5, schema.get("maximum", 3)])
    if kind == "string":
        return _text(schema, chance)
    return chance.random() < 0.5 if kind == "boolean" else None


def _text(schema, chance):
    if schema.get("format") in FORMATS:
        return FORMATS[schema["format"]]
    shortest = max(1, schema.get("minLength", 0))
    if "pattern" in schema:
        with warnings.catch_warnings(action="ignore"):
            texts = st.from_regex(schema["pattern"], alphabet=st.characters(codec="ascii"))
            quick = settings(database=None, phases=["generate"], max_examples=500)
            return find(texts, lambda text: len(text) >= shortest, settings=quick, random=chance)
    return chance.choice(TEXTS).ljust(shortest, "x")[: schema.get("maxLength")]
