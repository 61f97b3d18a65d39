import subprocess
import sys

import pytest

from airflow_provider_mcp.schema.tool import Tool, read_tools
from tests.schema.helpers import INTEGER, STRING, object_of


def test_full_entry_survives_a_round_trip():
    entry = {
        "name": "add",
        "title": "Add",
        "description": "Adds.",
        "inputSchema": object_of({"a": INTEGER}),
        "outputSchema": object_of({"result": INTEGER}),
        "annotations": {"readOnlyHint": True},
        "execution": {"taskSupport": "optional"},
    }
    assert Tool.from_wire(entry).to_wire() == entry


@pytest.mark.parametrize("odd", [None, 7, [], "not json", "[1]", True])
def test_fields_of_the_wrong_form_fall_back_to_their_defaults(odd):
    entry = dict.fromkeys(["inputSchema", "outputSchema", "annotations", "execution"], odd)
    assert Tool.from_wire({"name": "t", "description": {"en": "x"}, "title": 1, **entry}) == Tool("t")


def test_schema_sent_as_json_text_is_read():
    tool = Tool.from_wire({"name": "t", "inputSchema": '{"type": "object", "required": ["a"]}'})
    assert tool.input_schema == {"type": "object", "required": ["a"]}


@pytest.mark.parametrize(
    ("parameters", "properties"),
    [
        ({"number1": "integer", "text": "str"}, {"number1": INTEGER, "text": STRING}),
        ({"type": "string"}, {"type": STRING}),
        ({"city": "Name of a city"}, {"city": {"description": "Name of a city"}}),
        ({"a": INTEGER}, {"a": INTEGER}),
        (object_of({"a": INTEGER}), {"a": INTEGER}),
    ],
)
def test_parameters_are_read_as_a_schema(parameters, properties):
    assert Tool.from_wire({"name": "t", "parameters": parameters}).input_schema == object_of(properties)


@pytest.mark.parametrize(
    ("annotations", "read_only", "idempotent", "destructive"),
    [
        ({}, False, False, True),
        ({"readOnlyHint": True, "destructiveHint": True}, True, True, False),
        ({"idempotentHint": True}, False, True, True),
        ({"destructiveHint": False}, False, False, False),
        ({"readOnlyHint": "false", "idempotentHint": 1, "destructiveHint": None}, False, False, True),
    ],
)
def test_only_literal_hints_make_a_tool_safe(annotations, read_only, idempotent, destructive):
    tool = Tool("t", annotations=annotations)
    assert (tool.read_only, tool.idempotent, tool.destructive) == (read_only, idempotent, destructive)


def test_nameless_and_repeated_entries_cost_a_warning_each(caplog):
    entries = [{"name": "a", "description": "first"}, None, {"name": 3}, {"name": "a"}, {"name": "b"}]
    assert read_tools(entries) == [Tool("a", "first"), Tool("b")]
    assert len(caplog.records) == 3


def test_jsonschema_is_not_imported_until_a_value_is_checked():
    program = (
        "import sys\n"
        "from airflow_provider_mcp.schema import arguments, tool\n"
        "preparer = arguments.ArgumentPreparer(tool.Tool.from_wire({'name': 't'}))\n"
        "print('jsonschema' in sys.modules)\n"
        "preparer.prepare({})\n"
        "print('jsonschema' in sys.modules)\n"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["False", "True"]
