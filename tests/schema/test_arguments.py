import copy

import pytest

from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.tool import read_tools
from tests.schema.helpers import INTEGER, NULL, NUMBER, STRING, list_of, object_of, preparer, refusal, refused

WEATHER = object_of({"city": STRING, "days": {**INTEGER, "default": 3}}, required=["city"])
CLOSED = {**WEATHER, "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (NUMBER, None),
        (STRING, None),
        (NUMBER, ""),
        (list_of(NUMBER), "  "),
        ({"anyOf": [NUMBER, NULL]}, ""),
        ({**STRING, "enum": ["a", "b"]}, ""),
    ],
)
def test_blank_optional_argument_is_left_out_at_any_depth(schema, value):
    nested = object_of({"x": schema, "rows": list_of(object_of({"x": schema}))})
    assert preparer(nested).prepare({"x": value, "rows": [{"x": value}]}) == {"rows": [{}]}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"anyOf": [NUMBER, NULL]}, None),
        ({}, None),
        (STRING, ""),
        ({"enum": ["", "a"]}, ""),
        (list_of({}), []),
    ],
)
def test_null_and_empty_are_sent_where_they_are_valid(schema, value):
    prepared = preparer(object_of({"x": schema, "n": INTEGER})).prepare({"x": value, "n": "1"})
    assert prepared == {"x": value, "n": 1}


def test_null_for_a_required_argument_is_a_fault():
    assert refused(STRING, None) == "argument 'x' must be a string, got null."


def test_empty_text_that_is_too_short_is_a_fault_even_when_optional():
    assert "at least 1 character" in refusal(object_of({"x": {**STRING, "minLength": 1}}), {"x": ""})


def test_defaults_are_left_to_the_server():
    assert preparer(WEATHER).prepare({"city": "Oslo"}) == {"city": "Oslo"}


def test_no_arguments_are_an_empty_object():
    assert preparer(object_of({})).prepare(None) == {}


def test_arguments_rendered_as_one_text_are_read():
    assert preparer(WEATHER).prepare("{'city': 'Oslo', 'days': '2'}") == {"city": "Oslo", "days": 2}


def test_arguments_that_are_no_mapping_are_refused():
    assert refusal(WEATHER, ["Oslo"]) == "the arguments must map names to values, got list."


def test_names_that_airflow_or_python_use_reach_the_tool():
    arguments = dict.fromkeys(["owner", "params", "start_date", "items", "from", "$ref", "type"], "a")
    assert preparer(object_of(dict.fromkeys(arguments, STRING))).prepare(arguments) == arguments


def test_input_is_neither_changed_nor_shared():
    arguments = {"rows": [{"n": "1", "gone": None}], "tags": ["a"]}
    before = copy.deepcopy(arguments)
    schema = object_of({"rows": list_of(object_of({"n": INTEGER, "gone": STRING})), "tags": list_of(STRING)})
    preparer(schema).prepare(arguments)["tags"].append("b")
    assert arguments == before


def test_all_faults_are_reported_at_once():
    schema = object_of({**WEATHER["properties"], "map": STRING}, required=["city"])
    assert refusal(schema, {"days": "three", "citty": "Oslo", "map": b""}).splitlines() == [
        "the arguments have several faults:",
        "  - argument 'map' is bytes, which JSON cannot hold; decode it, or encode it as base64.",
        "  - argument 'days' must be an integer, got 'three'.",
        "  - argument 'city' is required.",
        "  - argument 'citty' is not known. Did you mean 'city'?",
    ]


@pytest.mark.parametrize("schema", [WEATHER, CLOSED])
@pytest.mark.parametrize("value", [2, None])
def test_misspelt_argument_is_refused(schema, value):
    assert (
        refusal(schema, {"city": "Oslo", "dayz": value})
        == "argument 'dayz' is not known. Did you mean 'days'?"
    )


@pytest.mark.parametrize("schema", [CLOSED, {"allOf": [WEATHER], "unevaluatedProperties": False}])
def test_closed_schema_refuses_any_other_argument(schema):
    assert refusal(schema, {"city": "Oslo", "units": "C"}) == (
        "argument 'units' is not known. Known: 'city' and 'days'."
    )


def test_open_schema_sends_other_arguments_with_one_warning_each(caplog):
    weather = preparer(WEATHER)
    arguments = {"city": "Oslo", "city2": "Bergen", "units": "C"}
    assert [weather.prepare(arguments) for _ in range(3)] == [arguments] * 3
    assert caplog.messages == [
        "Tool 'demo' declares no argument 'city2'; it is sent as given.",
        "Tool 'demo' declares no argument 'units'; it is sent as given.",
    ]


def test_argument_declared_by_a_branch_or_a_pattern_is_known(caplog):
    schema = {"anyOf": [object_of({"id": INTEGER}), object_of({"ids": {}})], "patternProperties": {"^x-": {}}}
    assert preparer(schema).prepare({"ids": [1], "x-a": 1}) == {"ids": [1], "x-a": 1}
    assert not caplog.records


def test_schema_that_describes_no_object_does_not_cost_the_tool(caplog):
    assert preparer({**WEATHER, "type": "string"}).prepare({"city": 1}) == {"city": "1"}
    assert "does not describe an object" in caplog.text


def test_one_invalid_schema_among_fifty_costs_one_warning(caplog):
    entries = [{"name": f"tool{number}", "inputSchema": WEATHER} for number in range(49)]
    entries.append({"name": "odd", "inputSchema": {**WEATHER, "required": "city"}})
    prepared = [ArgumentPreparer(tool).prepare({"city": "Oslo", "days": "2"}) for tool in read_tools(entries)]
    assert prepared == [{"city": "Oslo", "days": 2}] * 50
    (warning,) = caplog.messages
    assert "'odd'" in warning


def parse_time_fault(schema, arguments, **options):
    try:
        preparer(schema).check_known(arguments, **options)
    except MCPArgumentError as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    ("arguments", "options", "fault"),
    [
        ({"city": object(), "days": "2"}, {"unknown": ["city"]}, None),
        ({}, {"unknown": ["city", "days"]}, None),
        ({"days": 2}, {"complete": False}, None),
        ({"days": 2}, {}, "argument 'city' is required."),
        ({}, {"unknown": ["days"]}, "argument 'city' is required."),
        ({"days": "x"}, {"unknown": ["city"]}, "argument 'days' must be an integer, got 'x'."),
        ({"days": "x"}, {"complete": False}, "argument 'days' must be an integer, got 'x'."),
        ({"city": "Oslo"}, {"unknown": ["dayz"]}, "argument 'dayz' is not known. Did you mean 'days'?"),
    ],
)
@pytest.mark.parametrize("schema", [WEATHER, CLOSED, {"$ref": "#/$defs/W", "$defs": {"W": CLOSED}}])
def test_parse_time_check_reports_only_what_is_certain(schema, arguments, options, fault):
    assert parse_time_fault(schema, arguments, **options) == fault


def test_rule_that_depends_on_an_unknown_value_waits_for_run_time():
    schema = {**WEATHER, "if": object_of({"city": {"const": "Oslo"}}), "else": {"required": ["days"]}}
    assert parse_time_fault(schema, {}, unknown=["city"]) is None
    assert parse_time_fault(schema, {"city": "Rome"}) == "argument 'days' is required."
