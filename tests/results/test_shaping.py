from __future__ import annotations

import pytest

from airflow_provider_mcp import parsers
from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError, MCPToolError
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.tool_result import ResultReader, ToolResult
from tests.results.shaping import shaped


async def async_parser(text):
    return text


def test_select_picks_from_what_the_parser_gave():
    shaping = Shaping(parser=parsers.Table(), select="[*].b")
    assert shaped(shaping, ToolResult("unused", "a,b\n1,2\n3,4")) == ["2", "4"]


def test_fail_if_sees_the_value_before_select():
    shaping = Shaping(select="rows", fail_if="success == `false`")
    assert shaped(shaping, ToolResult({"success": True, "rows": [1]})) == [1]
    with pytest.raises(MCPToolError, match=r"success == `false`.*no such table"):
        shaped(shaping, ToolResult({"success": False, "error": "no such table"}))


def test_failing_function_is_an_output_error_that_shows_the_text():
    with pytest.raises(MCPOutputError, match=r"parser int raised ValueError.*The text was: 'many'") as caught:
        shaped(Shaping(parser=int), ToolResult(None, "many"))
    assert isinstance(caught.value.__cause__, ValueError)


def test_generator_is_read_to_a_list():
    assert shaped(Shaping(parser=lambda text: map(int, text.split())), ToolResult(None, "1 2")) == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parser": parsers.Json}, r"Write Json\(\.\.\.\)"),
        ({"parser": "json"}, "must be a callable"),
        ({"parser": async_parser}, "not an async one"),
        ({"select": "a["}, r"select='a\[' is not valid JMESPath"),
        ({"select": ""}, "not valid JMESPath"),
        ({"select": ["a"]}, "select must be"),
        ({"fail_if": "a[?lenght(b)]"}, "fail_if=.*Did you mean 'length'"),
        ({"select": "length(a, b)"}, "takes 1"),
        ({"select": "not_null()"}, "takes 1"),
        ({"fail_if": "success == False"}, "write `false`"),
        ({"fail_if": 'state == "failed"'}, "write 'failed'"),
    ],
)
def test_mistake_fails_before_any_call(options, message):
    with pytest.raises(MCPConfigError, match=message):
        Shaping(**options)


@pytest.mark.parametrize(
    ("source", "expected"), [("a[1:]", [2]), ("not_null(x, y, b)", 3), ('b == @."c-d"', True), ("x", None)]
)
def test_valid_expression_is_not_refused(source, expected):
    assert Expression(source, option="select").search({"a": [1, 2], "b": 3, "c-d": 3}) == expected


@pytest.mark.parametrize(
    ("value", "holds"),
    [(0, True), ("x", True), ([0], True), (None, False), (False, False), ("", False), ({}, False)],
)
def test_truth_is_jmespaths(value, holds):
    assert Expression("@", option="until").holds(value) is holds


@pytest.mark.parametrize("source", ["abs(a)", "a > `1`", "b[::0]"])
def test_type_fault_is_a_short_output_error(source):
    with pytest.raises(MCPOutputError, match="cannot be applied") as caught:
        Expression(source, option="select").search({"a": "x" * 100_000, "b": [1]})
    assert len(str(caught.value)) < 1000


def said(*texts):
    return ResultReader(None, tool_name="t").read({"content": [{"type": "text", "text": t} for t in texts]})


def test_first_line_guards_lines():
    shaping = Shaping(parser=parsers.Lines(), fail_if="starts_with([0], 'Error')")
    assert (shaped(shaping, said("a\nb")), shaped(shaping, said())) == (["a", "b"], [])
    with pytest.raises(MCPToolError):
        shaped(shaping, said("Error retrieving members of 'a'"))


def test_missing_resource_is_no_rows_only_in_an_empty_result():
    shaping = Shaping(parser=parsers.Table(), parse_from="resources")
    assert shaped(shaping, said()) == shaped(shaping, said("")) == []
    with pytest.raises(MCPOutputError, match=r"lacks.*No such file"):
        shaped(shaping, said("No such file"))
    assert shaped(Shaping(parser=parsers.Lines(), parse_from="value.rows"), said('{"rows": []}')) == []
