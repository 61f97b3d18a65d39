"""What ``tools CONN TOOL`` shows of a schema."""

import re

import pytest

from tests.schema.helpers import INTEGER, NULL, STRING, list_of, object_of


@pytest.fixture
def rows(cli, server):
    def shown(schema, **definition):
        server.add_tool("it", schema=schema, **definition)
        lines = cli("tools", server.url, "it")[1].splitlines()
        return {cells[0]: cells[1:] for line in lines if (cells := re.split(r"\s{2,}", line.strip()))}

    return shown


def test_fields_inside_lists_references_and_results(rows):
    entity = object_of({"name": STRING | {"description": "Who"}, "tags": list_of(STRING)}, required=["name"])
    reference = {"$ref": "#/$defs/entity"}
    properties = {"entities": list_of(reference), "owner": {"anyOf": [reference, NULL], "default": None}}
    schema = object_of(properties, required=["entities"]) | {"$defs": {"entity": entity}}
    shown = rows(schema, outputSchema=object_of({"page": object_of({"next": STRING})}))
    assert shown["entities"] == ["array of object", "required"]
    assert shown["entities[].name"] == shown["owner.name"] == ["string", "required", "Who"]
    assert shown["entities[].tags"] == ["array of string", "optional"]
    assert shown["page.next"] == ["string", "optional"]


@pytest.mark.parametrize(("default", "text"), [(None, "null"), (0, "0"), (False, "false"), ("", '""')])
def test_default_is_the_real_one(cli, server, rows, default, text):
    assert rows(object_of({"x": {"default": default}}))["x"][1] == text
    assert f" = {text} " in cli("tools", server.url)[1]


@pytest.mark.parametrize("count", [2, 20])
def test_every_choice_is_shown(rows, count):
    choices = {"type": "string", "enum": [f"c{n}" for n in range(count)]}
    shown = rows(object_of({"one": choices, "many": list_of(choices)}))
    assert (
        re.findall(r"c\d+", str(shown["one"])) == re.findall(r"c\d+", str(shown["many"])) == choices["enum"]
    )


def test_schema_that_holds_itself_is_shown_once(rows):
    shown = rows(object_of({"id": INTEGER, "children": list_of({"$ref": "#"})}))
    assert (shown["children"][-1], "children[].id" in shown) == ("Its fields are as above.", False)


def test_references_that_multiply_are_cut_short(rows):
    levels = {
        f"l{n}": object_of({key: {"$ref": f"#/$defs/l{n + 1}"} for key in "abcdefgh"}) for n in range(9)
    }
    shown = rows(levels["l0"] | {"$defs": levels | {"l9": STRING}})
    assert (len(shown) < 510, shown["..."]) == (True, ["There are more fields. --json shows them all."])
