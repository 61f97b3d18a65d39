import json

import pytest

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.schema import catalog
from airflow_provider_mcp.schema.changes import tool_changes
from airflow_provider_mcp.schema.tool import Tool
from tests.schema.helpers import INTEGER, NULL, NUMBER, STRING, list_of, object_of


def changes(old, new):
    return [(str(change), change.breaking) for change in tool_changes(old, new)]


@pytest.mark.parametrize(
    ("old", "new", "what", "breaking"),
    [
        (STRING, STRING | {"description": "new words"}, "wording or other details changed", False),
        (INTEGER, NUMBER, "argument 'x' changed from integer to number", False),
        (NUMBER, INTEGER, "argument 'x' changed from number to integer", True),
        (STRING, {"anyOf": [STRING, NULL]}, "argument 'x' changed from string to null or string", False),
        ({"enum": ["a", "b"]}, {"enum": ["a"]}, "argument 'x' no longer takes \"b\"", True),
        ({"enum": ["a"]}, {"enum": ["a", "b"]}, "argument 'x' also takes \"b\"", False),
        (STRING, STRING | {"enum": ["a"]}, "argument 'x' now takes only \"a\"", True),
        (INTEGER | {"maximum": 9}, INTEGER | {"maximum": 5}, "argument 'x' now has the maximum 5", True),
        (list_of(STRING), list_of(INTEGER), "argument 'x[]' changed from string to integer", True),
        (object_of({}), object_of({"y": STRING}), "argument 'x.y' is new", False),
        (object_of({}), object_of({"y": STRING}, required=["y"]), "argument 'x.y' is new and required", True),
    ],
)
def test_input_must_accept_all_that_it_did(old, new, what, breaking):
    tools = (Tool("t", input_schema=object_of({"x": schema})) for schema in (old, new))
    assert changes(*tools) == [(what, breaking)]


@pytest.mark.parametrize(
    ("new", "what", "breaking"),
    [
        ({"a": NUMBER}, "output field 'b' is gone", True),
        ({"a": STRING, "b": STRING}, "output field 'a' changed from number to string", True),
        ({"a": INTEGER, "b": STRING}, "output field 'a' changed from number to integer", False),
        ({"a": NUMBER, "b": STRING, "c": STRING}, "output field 'c' is new", False),
    ],
)
def test_output_must_give_all_that_it_did(new, what, breaking):
    tools = (Tool("t", output_schema=object_of(fields)) for fields in ({"a": NUMBER, "b": STRING}, new))
    assert changes(*tools) == [(what, breaking)]


@pytest.mark.parametrize(("hint", "word"), [("readOnlyHint", "read-only"), ("idempotentHint", "idempotent")])
def test_lost_hint_breaks_and_a_new_one_does_not(hint, word):
    hinted, plain = Tool("t", annotations={hint: True}), Tool("t")
    assert changes(hinted, plain) == [(f"the tool is no longer {word}", True)]
    assert changes(plain, hinted) == [(f"the tool is now {word}", False)]


def test_recursive_definition_is_compared_once():
    def tree(leaf):
        node = object_of({"leaf": leaf, "children": list_of({"$ref": "#/$defs/Node"})})
        return Tool("t", input_schema=object_of({"x": {"$ref": "#/$defs/Node"}}, **{"$defs": {"Node": node}}))

    assert changes(tree(STRING), tree(INTEGER)) == [
        ("argument 'x.leaf' changed from string to integer", True)
    ]


ENTRIES = [{"name": "café", "inputSchema": {"type": "object"}}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("document", [ENTRIES, {"tools": ENTRIES}, {"id": 1, "result": {"tools": ENTRIES}}])
def test_plain_answer_is_a_catalog_however_it_was_saved(tmp_path, document, encoding):
    (tmp_path / "c.json").write_text(json.dumps(document, ensure_ascii=False), encoding=encoding)
    assert catalog.read_catalog(tmp_path / "c.json") == [Tool("café")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<<<<<<< HEAD", "is not valid JSON"),
        ('{"mcpServers": {}}', "holds no list of named tools"),
        ('{"catalog_version": 2, "tools": []}', "has format version 2"),
        (" " * 200, "is larger than 100 bytes"),
    ],
)
def test_bad_catalog_is_refused_with_its_cause(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(catalog, "MAX_BYTES", 100)
    (tmp_path / "c.json").write_text(content)
    with pytest.raises(MCPConfigError, match=cause):
        catalog.read_catalog(tmp_path / "c.json")
