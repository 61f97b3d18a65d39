from decimal import Decimal

import pytest

from tests.schema.helpers import (
    BOOLEAN,
    INTEGER,
    NULL,
    NUMBER,
    STRING,
    list_of,
    object_of,
    preparer,
    refusal,
    refused,
    sent,
)

LONG = "0.12345678901234567890123456789012345"
LEVEL = {**STRING, "enum": ["low", "High"]}
LIST = {"type": "array"}
OBJECT = {"type": "object"}


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        (NUMBER, "42", 42),
        (NUMBER, " -0.1\n", -0.1),
        (NUMBER, LONG, Decimal(LONG)),
        (NUMBER, "1e400", Decimal("1e400")),
        (INTEGER, "123456789012345678901234567890", 123456789012345678901234567890),
        (INTEGER, "08", 8),
        (INTEGER, "5.0", 5),
        (INTEGER, "1e3", 1000),
        (STRING, "01234", "01234"),
        (STRING, 12345, "12345"),
        (STRING, 1e-7, "0.0000001"),
        (STRING, Decimal("1.50"), "1.50"),
        (STRING, "None", "None"),
        (STRING, {"type": "Point", "at": [1.5, "é"]}, '{"type":"Point","at":[1.5,"é"]}'),
        (STRING, {"n": [Decimal(LONG)]}, f'{{"n":[{LONG}]}}'),
        (BOOLEAN, "False", False),
        (BOOLEAN, " TRUE ", True),
        (LEVEL, "HIGH", "High"),
        ({"enum": [1, 2]}, "2", 2),
        ({"enum": ["1", "2"]}, 2, "2"),
        ({"enum": ["true", "false"]}, True, "true"),
        (list_of(INTEGER), '["1", 2]', [1, 2]),
        (LIST, "('a', None, True, null, -2)", ["a", None, True, None, -2]),
        (LIST, f"[{LONG}]", [Decimal(LONG)]),
        (LIST, f"['é',\n 'ü', -{LONG}]", ["é", "ü", Decimal(f"-{LONG}")]),
        (object_of({"n": INTEGER}), "{'n': '1'}", {"n": 1}),
        ({"anyOf": [INTEGER, NULL]}, "5", 5),
        ({"anyOf": [INTEGER, NULL]}, "None", None),
        ({"type": ["null", "boolean"]}, "null", None),
        ({"type": ["null", "string"]}, "null", "null"),
        ({"type": ["integer", "string"]}, "5", "5"),
        ({"type": ["string", "integer"]}, 5, 5),
        ({"type": ["array", "boolean", "number"]}, "1", 1),
        ({"anyOf": [NULL, {"enum": ["none", "all"]}]}, "None", "none"),
        ({"oneOf": [{"const": "all"}, INTEGER]}, "7", 7),
        ({"allOf": [{"minimum": 1}, INTEGER]}, "7", 7),
        ({**LIST, "prefixItems": [INTEGER, STRING], "items": BOOLEAN}, ["1", 2, "true"], [1, "2", True]),
        ({**LIST, "items": [INTEGER, STRING]}, ["1", 2], [1, "2"]),
        (
            {"patternProperties": {"^n": INTEGER}, "additionalProperties": STRING},
            {"n1": "1", "s": 2},
            {"n1": 1, "s": "2"},
        ),
    ],
)
def test_value_takes_the_type_that_the_schema_asks_for(schema, value, expected):
    # By repr, since 1, 1.0 and True are all equal.
    assert repr(sent(schema, value)) == repr(expected)


@pytest.mark.parametrize(
    ("schema", "value", "fault"),
    [
        (INTEGER, "three", "must be an integer, got 'three'."),
        (INTEGER, "1.5", "must be an integer, got '1.5'."),
        (NUMBER, "NaN", "must be a number, got 'NaN'."),
        (NUMBER, "-inf", "must be a number, got '-inf'."),
        (INTEGER, "1e999999", "must be an integer, got '1e999999'."),
        (BOOLEAN, "maybe", "must be a boolean, got 'maybe'."),
        (STRING, False, "must be a string, got false."),
        (LIST, "a,b", "must be a list, got 'a,b'."),
        (LIST, "[NaN]", "must be a list, got '[NaN]'."),
        (LIST, "[len('a')]", "must be a list, got \"[len('a')]\"."),
        (OBJECT, "[1]", "must be an object, got '[1]'."),
        (OBJECT, "{[1]: 2}", "must be an object, got '{[1]: 2}'."),
        ({**INTEGER, "maximum": 10}, "50", "must be at most 10, got 50."),
        ({"anyOf": [{"const": "all"}, {**INTEGER, "maximum": 10}]}, "50", "must be at most 10, got 50."),
        ({"type": ["integer", "string"], "maximum": 10}, 50, "must be at most 10, got 50."),
        ({"anyOf": [STRING, {**LIST, "minItems": 1}]}, [], "must have at least 1 item, got 0."),
        (LEVEL, 5, "must be one of 'low' or 'High', got 5."),
        ({"enum": ["mb", "Mb"]}, "MB", "must be one of 'mb' or 'Mb', got 'MB'. Did you mean 'mb'?"),
    ],
)
def test_value_with_no_sure_reading_is_refused(schema, value, fault):
    assert refused(schema, value) == f"argument 'x' {fault}"


@pytest.mark.parametrize("text", ["1,234", "1.234,5", "1 234", "1_000"])
def test_number_with_separators_is_refused_with_advice(text):
    assert "no thousands separator" in refused(NUMBER, text)


def test_fault_inside_parsed_text_has_its_own_path():
    assert refused(list_of(INTEGER), '["1", "b"]') == "argument 'x[1]' must be an integer, got 'b'."


def test_union_takes_the_branch_that_changes_least():
    schema = {"anyOf": [object_of({"a": STRING, "b": INTEGER}), object_of({"a": INTEGER, "b": INTEGER})]}
    assert sent(schema, {"a": 1, "b": "2"}) == {"a": 1, "b": 2}


@pytest.mark.parametrize(("kind", "given", "expected"), [("count", "5", 5), ("label", 5, "5")])
def test_tag_decides_how_its_neighbours_are_read(kind, given, expected):
    count, label = ({"kind": {"const": name}} for name in ("count", "label"))
    union = {"oneOf": [object_of({**count, "v": INTEGER}), object_of({**label, "v": STRING})]}
    conditional = {
        "if": object_of(count),
        "then": object_of({"v": INTEGER}),
        "else": object_of({"v": STRING}),
    }
    for schema in (union, conditional):
        assert sent(schema, {"kind": kind, "v": given}) == {"kind": kind, "v": expected}


def test_argument_that_is_only_a_reference_is_sent_as_an_object():
    schema = object_of({"filter": {"$ref": "#/$defs/F"}}, **{"$defs": {"F": object_of({"limit": INTEGER})}})
    assert preparer(schema).prepare({"filter": '{"limit": "3"}'}) == {"filter": {"limit": 3}}


def test_recursive_schema_is_followed_at_every_depth():
    schema = object_of({"id": INTEGER, "children": list_of({"$ref": "#"})})
    assert preparer(schema).prepare({"children": [{"children": [{"id": "3"}]}]}) == {
        "children": [{"children": [{"id": 3}]}]
    }
    assert refusal(schema, {"children": [{"children": [{"id": "c"}]}]}) == (
        "argument 'children[0].children[0].id' must be an integer, got 'c'."
    )
