import copy
import urllib.request
from decimal import Decimal

import pytest

from airflow_provider_mcp.schema.checker import SchemaChecker
from tests.schema.helpers import INTEGER, NULL, NUMBER, STRING, list_of, object_of

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def faults(schema, value):
    return SchemaChecker(schema, label="Demo schema").faults(value)


@pytest.mark.parametrize(
    ("schema", "value", "fault"),
    [
        (INTEGER, "three", "must be an integer, got 'three'."),
        (INTEGER, True, "must be an integer, got true."),
        (INTEGER, Decimal("1.5"), "must be an integer, got 1.5."),
        (STRING, {"a": 1}, "must be a string, got an object."),
        ({"anyOf": [INTEGER, NULL]}, "x", "must be an integer or null, got 'x'."),
        ({"anyOf": [{**INTEGER, "maximum": 3}, NULL]}, 4, "must be at most 3, got 4."),
        ({"anyOf": [{**STRING, "enum": ["a", "b"]}, NULL]}, 1, "must be one of 'a' or 'b', or null, got 1."),
        (
            {"enum": ["low", "high"]},
            "hihg",
            "must be one of 'low' or 'high', got 'hihg'. Did you mean 'high'?",
        ),
        ({"const": 1}, True, "must be 1, got true."),
        ({"pattern": "^a"}, "b", "must match the pattern '^a', got 'b'."),
        ({"minItems": 1}, [], "must have at least 1 item, got 0."),
        ({"multipleOf": 0.1}, Decimal("0.25"), "must be a multiple of 0.1, got 0.25."),
        ({"uniqueItems": True}, [{"a": 1}, {"a": 1.0}], "must not hold the same item twice."),
        ({"oneOf": [INTEGER, NUMBER]}, 1, "must fit exactly one of the schema's alternatives, not several."),
        ({"not": INTEGER}, 1, "has a value that the schema rules out, got 1."),
        (False, 1, "is not allowed."),
        (INTEGER, "x" * 500, f"must be an integer, got '{'x' * 60}...'."),
    ],
)
def test_fault_says_what_was_expected_and_what_came(schema, value, fault):
    assert faults(object_of({"x": schema}), {"x": value}) == [f"argument 'x' {fault}"]


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (INTEGER, Decimal("5.0")),
        ({**NUMBER, "maximum": 2}, Decimal("1.00000000000000000001")),
        ({"multipleOf": 0.1}, 0.3),
        ({"uniqueItems": True}, [1, True, [0], [False]]),
        ({**STRING, "format": "date"}, "tomorrow"),
        ({**STRING, "nullable": True}, None),
        ({"$schema": DRAFT_7, "$ref": "#/definitions/n", "maximum": 1, "definitions": {"n": INTEGER}}, 2),
    ],
)
def test_valid_value_has_no_faults(schema, value):
    assert SchemaChecker(schema, label="Demo schema").is_valid(value)


def test_all_faults_come_with_their_paths():
    inner = object_of({"tags": list_of(STRING)}, required=["id"], additionalProperties=False)
    checker = SchemaChecker(object_of({"filter": inner}), label="Demo schema")
    assert checker.faults({"filter": {"tags": ["a", "b", 3], "tag": 1}}, noun="field") == [
        "field 'filter.tags[2]' must be a string, got 3.",
        "field 'filter.id' is required.",
        "field 'filter.tag' is not known. Did you mean 'tags'?",
    ]


def test_long_list_of_faults_is_capped():
    found = faults(list_of(STRING), list(range(500)))
    assert found[19:] == ["argument '[19]' must be a string, got 19.", "and 480 more."]


def test_tagged_union_reports_the_branch_that_was_meant():
    cat = object_of({"kind": {"const": "cat"}})
    dog = object_of({"kind": {"const": "dog"}, "age": INTEGER}, required=["name"])
    assert faults({"oneOf": [cat, dog]}, {"kind": "dog", "age": "old"}) == [
        "argument 'age' must be an integer, got 'old'.",
        "argument 'name' is required.",
    ]


def test_choice_of_required_names_is_one_fault():
    schema = {"anyOf": [{"required": ["id"]}, {"required": ["owner", "repo"]}]}
    assert faults(schema, {}) == ["argument 'id' or 'owner' with 'repo' is required."]


def test_wrong_name_is_told_from_a_wrong_value():
    assert faults({"propertyNames": {"maxLength": 2}}, {"abc": 1}) == [
        "the name of argument 'abc' must have at most 2 characters, got 3."
    ]


@pytest.mark.parametrize(
    ("name", "schema", "value"),
    [
        ("password", INTEGER, "hunter2"),
        ("apiKey", {"enum": ["hunter3"]}, "hunter2"),
        ("access_token", list_of(INTEGER), ["hunter2"]),
        ("pin", {**INTEGER, "writeOnly": True}, "hunter2"),
        ("pin", {"anyOf": [{"format": "password", "pattern": "^x"}, NULL]}, "hunter2"),
        ("pins", list_of(INTEGER, writeOnly=True), ["hunter2"]),
        ("config", STRING, {"password": "hunter2"}),
        ("config", {"type": "object"}, '{"password": "hunter2"'),
        ("url", INTEGER, "postgres://me:hunter2@db/x"),
    ],
)
def test_secret_is_not_shown(name, schema, value):
    (fault,) = faults(object_of({name: schema}), {name: value})
    assert name in fault
    assert "hunter2" not in fault


def test_count_of_tokens_is_no_secret():
    assert "got 'many'" in faults(object_of({"max_tokens": INTEGER}), {"max_tokens": "many"})[0]


@pytest.mark.parametrize(
    ("schema", "value", "fault"),
    [
        ({"minimum": 0, "exclusiveMinimum": True}, 0, "the value must be greater than 0, got 0."),
        ({"maximum": 0, "exclusiveMaximum": False}, 1, "the value must be at most 0, got 1."),
        ({"items": [INTEGER, STRING]}, [1, 2], "argument '[1]' must be a string, got 2."),
        ({"items": [INTEGER], "additionalItems": False}, [1, 2], "argument '[1]' is not allowed."),
        ({"dependencies": {"a": ["b"]}}, {"a": 1}, "argument 'b' is required when 'a' is given."),
        ({"dependencies": {"a": {"required": ["b"]}}}, {"a": 1}, "argument 'b' is required."),
    ],
)
def test_older_drafts_are_understood(schema, value, fault, caplog):
    assert faults(schema, value) == [fault]
    assert not caplog.records


@pytest.mark.parametrize("value", ["text", 5, ["a"], {"k": 1}])
@pytest.mark.parametrize(
    "broken",
    [
        {"pattern": "(unclosed"},
        {"pattern": r"^\p{L}+$"},
        {"type": "text"},
        {"type": {"2": "DOCUMENT"}},
        {"$ref": "#/$defs/Gone"},
        {"$ref": "#/properties/odd"},
        {"$dynamicRef": "#node"},
        {"anyOf": [{"$ref": "#/properties/odd"}, NULL]},
        {"required": True},
        {"enum": "abc"},
        {"minimum": "10"},
        {"multipleOf": 0},
        {"anyOf": {}},
        {"items": "string"},
        {"properties": ["k"], "additionalProperties": False},
        {"patternProperties": {"(": {}}, "additionalProperties": False},
        {"not": {"type": "text"}},
        {"if": {"pattern": "("}, "then": False},
        {"oneOf": [{"$ref": "#/$defs/Gone"}, {}]},
        ["a", "list"],
    ],
    ids=str,
)
def test_broken_piece_costs_one_warning_and_only_its_own_check(broken, value, caplog):
    schema = object_of({"odd": broken, "days": INTEGER})
    before = copy.deepcopy(schema)
    checker = SchemaChecker(schema, label="Demo schema")

    assert checker.is_valid({"odd": value})
    assert checker.faults({"odd": value, "days": "x"}) == ["argument 'days' must be an integer, got 'x'."]
    (warning,) = caplog.messages
    assert warning.startswith("Demo schema: '#/properties/odd")
    assert schema == before


def test_rules_beside_a_broken_one_still_hold():
    assert faults({**STRING, "pattern": "("}, 1) == ["the value must be a string, got 1."]


def test_remote_reference_is_not_fetched(mocker, caplog):
    fetch = mocker.patch.object(urllib.request, "urlopen")
    assert faults({"$ref": "https://schemas.invalid/thing.json"}, 1) == []
    assert "which is not in the schema" in caplog.text
    fetch.assert_not_called()


def test_endless_chain_of_references_costs_a_warning(caplog):
    chain = {str(link): {"$ref": f"#/$defs/{link + 1}"} for link in range(2000)}
    assert faults({"$ref": "#/$defs/0", "$defs": {**chain, "2000": STRING}}, 1) == []
    assert "nested too deeply" in caplog.text


def test_unknown_dialect_is_named_and_the_schema_still_applies(caplog):
    checker = SchemaChecker({"$schema": "https://example.com/own", "type": "integer"}, label="Demo schema")
    assert not checker.is_valid("a")
    assert "the dialect 'https://example.com/own' is not supported" in caplog.text
