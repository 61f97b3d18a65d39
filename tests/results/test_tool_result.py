from __future__ import annotations

import copy
import math
import pickle

import pytest

from airflow_provider_mcp.exceptions import MCPOutputError, MCPToolError
from airflow_provider_mcp.results.tool_result import ResultReader, read_resource_result

WRAPPER = {"type": "object", "properties": {"result": {}}}
WEATHER = {"type": "object", "properties": {"temperature": {"type": "number"}}, "required": ["temperature"]}


def read(*texts, schema=None, validate_output=True, **raw):
    raw.setdefault("content", [{"type": "text", "text": text} for text in texts])
    return ResultReader(schema, tool_name="t").read(raw, validate_output=validate_output)


@pytest.mark.parametrize("structured", [{"a": 1}, {}, [], False, 0, "", "plain", {"result": 1}])
def test_structured_content_wins_over_text(structured):
    value = read("words", structuredContent=structured).value
    assert (value, type(value)) == (structured, type(structured))


@pytest.mark.parametrize(
    ("texts", "schema", "value"),
    [
        ([], None, None),
        (["null"], None, None),
        (["nothing found"], {"type": ["object", "null"]}, None),
        (["the answer"], None, "the answer"),
        (["the answer"], WEATHER, "the answer"),
    ],
)
def test_null_is_the_value_unless_it_stands_for_an_unset_field(texts, schema, value):
    assert read(*texts, schema=schema, structuredContent=None).value == value


@pytest.mark.parametrize(
    ("structured", "value"),
    [
        ({"result": 5}, 5),
        ({"result": None}, None),
        ({"result": "01234"}, "01234"),
        ({"result": '{"a": 1}'}, {"a": 1}),
        ({"result": 5, "extra": 1}, {"result": 5, "extra": 1}),
    ],
)
def test_lone_result_property_is_unwrapped(structured, value):
    result = read(schema=WRAPPER, structuredContent=structured)
    assert (result.value, result.structured) == (value, structured)


@pytest.mark.parametrize("text", ["01234", "5", "true", '"a"', "", "[FILE] a", '{"a": '])
def test_text_that_is_no_readable_object_or_array_stays_text(text):
    assert read(text).value == text


def test_absurdly_nested_json_stays_text():
    text = "[" * 1_000_000 + "]" * 1_000_000
    assert read(text).value is text


def test_json_text_is_parsed_with_nan_and_every_digit():
    value = read('\ufeff {"a": NaN, "b": "\\ud83d"}').value
    assert math.isnan(value["a"])
    assert value["b"] == "\ud83d"
    assert read("[123456789012345678901234567890]").value == [123456789012345678901234567890]


def test_blocks_that_are_each_json_become_a_list():
    assert read('{"a": 1}', '{"a": 2}').value == [{"a": 1}, {"a": 2}]
    assert read("Found:", '{"a": 2}').value == 'Found:\n{"a": 2}'


def test_tool_with_a_schema_may_send_only_text():
    assert read("sunny", schema=WEATHER).value == "sunny"


def test_mismatch_names_the_field_and_the_way_out():
    with pytest.raises(MCPOutputError, match=r"temperature.*validate_output=False"):
        read(schema=WEATHER, structuredContent={"temperature": "hot"})
    result = read(schema=WEATHER, structuredContent={"temperature": "hot"}, validate_output=False)
    assert result.value == {"temperature": "hot"}


@pytest.mark.parametrize(
    ("structured", "text"), [({"content": "a,b"}, "a,b"), ("a", "a"), ({"é": 1}, '{"é":1}'), ([], "[]")]
)
def test_text_comes_from_structured_content_when_no_block_has_any(structured, text):
    assert read(structuredContent=structured).text == text


def test_absurdly_nested_structure_is_a_clear_error_when_read_as_text():
    nested = []
    for _ in range(100_000):
        nested = [nested]
    with pytest.raises(MCPOutputError, match="nested too deeply"):
        _ = read(structuredContent=nested).text


def test_error_shows_the_tools_own_words():
    with pytest.raises(MCPToolError, match=r"^the tool reported an error: no such table$"):
        read("no such table", isError=True, schema=WEATHER, structuredContent={})
    with pytest.raises(MCPToolError, match='"code":7'):
        read(isError=True, structuredContent={"code": 7})
    with pytest.raises(MCPToolError, match="996,000 more characters"):
        read("x" * 1_000_000, isError=True)


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (None, ""),
        ("bare", "bare"),
        ({"type": "text", "text": "one"}, "one"),
        ([None, {"type": "text"}, {"type": "hologram"}, {"type": "resource"}, {"text": "a"}], "a"),
        ([{"type": "text", "text": {"a": 1}}], '{"a":1}'),
        ([{"type": "text", "text": "a"}, {"type": "resource", "resource": {"text": "b"}}], "a\nb"),
    ],
)
def test_odd_blocks_are_put_up_with(content, text):
    assert read(content=content).text == text


def test_resource_is_read_like_a_result():
    blob = {"uri": "x://b", "blob": "AA=="}
    result = read_resource_result({"contents": [{"uri": "x://a", "text": '{"a": 1}'}, blob]})
    assert result.value == {"a": 1}
    assert result.content[1] == {"type": "resource", "resource": blob}


def test_result_has_a_short_repr_and_can_be_copied():
    result = read(structuredContent={"rows": list(range(10_000))})
    assert len(repr(result)) < 300
    assert pickle.loads(pickle.dumps(result)) == copy.deepcopy(result) == result


def test_faults_that_are_not_listed_are_counted():
    reader = ResultReader({"properties": {"ids": {"items": {"type": "integer"}}}}, tool_name="t")
    with pytest.raises(MCPOutputError, match="and 480 more"):
        reader.read({"structuredContent": {"ids": ["x"] * 500}})
