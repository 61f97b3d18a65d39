from __future__ import annotations

import pytest

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers import KeyValue


@pytest.mark.parametrize(
    "text",
    [
        "City: Oslo\nAt: 12:30",
        "Weather:\nCity = Oslo\nAt=12:30",
        "Report of 09:15\nhttps://example.com/?a=b\n\nCity：Oslo\n---\nAt\xa0:\xa012:30",
        "```\n- **City**: Oslo\n- **At:** 12:30\n```",
    ],
)
def test_pairs_are_read_however_they_are_typed(text):
    assert KeyValue()(text) == {"City": "Oslo", "At": "12:30"}


def test_line_without_a_key_continues_the_value():
    assert KeyValue()("Files:\n  a.csv\n  b.csv\nCount: 2") == {"Files": "a.csv\n  b.csv", "Count": "2"}


def test_blank_first_field_is_no_title_when_it_is_named_or_comes_again():
    assert KeyValue(keys=["a", "b"])("a:\nb: 1") == {"a": "", "b": "1"}
    assert KeyValue(many=True)("a:\nb: 1\na: 2") == [{"a": "", "b": "1"}, {"a": "2"}]


def test_one_record_is_still_a_list_with_many():
    assert KeyValue(separator="->", many=True)("a: b -> c") == [{"a: b": "c"}]


def test_line_of_running_text_that_looks_like_a_field_stays_in_it():
    text = "Id: 1\nBy: Bo\nBody: Hello\n\nsome words\nBy: the way\nId: 2"
    assert KeyValue(many=True)(text) == [
        {"Id": "1", "By": "Bo", "Body": "Hello\n\nsome words\nBy: the way"},
        {"Id": "2"},
    ]


@pytest.mark.parametrize(
    ("parser", "text", "message"),
    [
        (KeyValue(), "a: 1\nb: 2\na: 3", "'a' is on line 1 and again on line 3.*many=True"),
        (KeyValue(many=True), "a: 1\nb: 2\n\nb: 3", "'b' is on line 2 and again on line 4"),
        (KeyValue(types={"totl": int}), "total: 1", "Did you mean 'total'"),
    ],
)
def test_doubt_is_an_error(parser, text, message):
    with pytest.raises(MCPOutputError, match=message):
        parser(text)
