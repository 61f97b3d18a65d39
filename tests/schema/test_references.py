import pytest

from airflow_provider_mcp.schema.outline import outline
from airflow_provider_mcp.schema.references import flatten, resolve
from tests.schema.helpers import INTEGER, STRING, list_of, object_of

DOCUMENT = {
    "$id": "urn:demo",
    "$defs": {"a/b c": INTEGER, "named": {"$anchor": "here"}},
    "anyOf": [STRING],
}


def fields_of(schema):
    return {field.name: field.schema for field in outline(schema)}


@pytest.mark.parametrize(
    ("reference", "target"),
    [
        ("#", DOCUMENT),
        ("#/$defs/a~1b%20c", INTEGER),
        ("#/anyOf/0", STRING),
        ("#here", {"$anchor": "here"}),
        ("urn:demo#/anyOf/0", STRING),
        ("#/anyOf/1", None),
        ("#/$id", None),
        ("other.json#/anyOf/0", None),
        (5, None),
    ],
)
def test_only_references_into_the_document_resolve(reference, target):
    assert resolve(reference, DOCUMENT) == target


def test_argument_that_is_only_a_reference_is_an_object_field():
    target = object_of({"tag": STRING}, description="inner")
    schema = object_of({"filter": {"$ref": "#/$defs/F", "description": "outer"}}, **{"$defs": {"F": target}})
    assert fields_of(schema) == {"filter": object_of({"tag": STRING}, description="outer")}


def test_all_of_adds_names_and_narrows_rules():
    first = object_of({"a": {"type": "number", "minimum": 1, "enum": [1, 5, 7]}}, required=["a"])
    second = object_of({"a": {**INTEGER, "minimum": 3, "enum": [5, 7, 9]}, "b": STRING}, required=["b", "a"])
    schema = {"allOf": [first, second]}
    assert fields_of(schema) == {"a": {**INTEGER, "minimum": 3, "enum": [5, 7]}, "b": STRING}
    assert [field.name for field in outline(schema) if field.required] == ["a", "b"]


def test_recursive_schema_is_flattened_one_level():
    schema = object_of({"children": list_of({"$ref": "#"})}, allOf=[{"$ref": "#"}])
    assert flatten(schema, schema) == object_of({"children": list_of({"$ref": "#"})})


def test_misplaced_keywords_make_nothing_required():
    schema = object_of({"symbol": STRING, "required": ["symbol"]}, required=True)
    assert fields_of(schema)["symbol"] == STRING
    assert not any(field.required for field in outline(schema))
