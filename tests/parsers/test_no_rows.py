from __future__ import annotations

import json
from functools import partial

import pytest

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.parsers import Json, KeyValue, Lines, Python, Regex, Table, Template, Yaml
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.tool_result import ResultReader
from tests.results.shaping import shaped

ONE_OR_MANY = [
    Json,
    Python,
    Yaml,
    KeyValue,
    partial(KeyValue, keys=["Commit"]),
    partial(Regex, r"id (?P<id>\d+)"),
    partial(Template, "id {id:d}"),
]
STRUCTURED = [Table, *(partial(build, many=True) for build in ONE_OR_MANY)]
LISTS = [Lines, *STRUCTURED]
ERRORS = [
    "Error: no such table",
    "Error:\nno such table",
    "Error - no such table",
    "[ERROR] no such table",
    'Error: {"code": 5}',
    "Error executing tool query: timeout",
    'ERROR:  relation "t" does not exist\nLINE 1: select',
    "MCP error -32602: bad input",
    "Failed to list commits: 403",
    "fatal: not a git repository",
    "Traceback (most recent call last):\n  File \"x.py\"\nKeyError: 'a'",
    "Access denied - path outside allowed directories: /x",
    "429 Too Many Requests",
    "Rate limit exceeded",
]


def each(builders):
    return pytest.mark.parametrize("build", builders, ids=lambda build: repr(build()))


def result_of(rows):
    blocks = [{"type": "text", "text": json.dumps(row)} for row in rows]
    return ResultReader(None, tool_name="query").read({"content": blocks})


@pytest.mark.parametrize("count", [0, 1, 2])
@pytest.mark.parametrize("row", [{"id": 1}, {}, [1, 2], [], 7, -0.5, "Oslo", None, False])
def test_one_block_for_each_row_always_gives_a_list(row, count):
    assert shaped(Shaping(parser=Json(many=True)), result_of([row] * count)) == [row] * count


def test_selecting_rows_from_a_single_block_names_the_parser():
    with pytest.raises(MCPOutputError, match=r"Json\(many=True\)"):
        shaped(Shaping(select="[*].id"), result_of([{"id": 1}]))


@each(
    [
        *LISTS,
        partial(Lines, keep_blank=True),
        partial(Regex, "(?P<line>.+)", many=True),
        partial(Table, columns=["a"]),
    ]
)
def test_blank_text_is_no_rows(build):
    for text in ("", "\n", " \t\r\n\n", "\ufeff"):
        assert build()(text) == []


@each(LISTS)
@pytest.mark.parametrize("text", ["No commits found.\n", "No commits found for: [1, 2]"])
def test_regex_names_the_sentence_for_no_rows(build, text):
    assert build(allow_empty="^No commits found")(text) == []


@each(STRUCTURED)
def test_other_sentence_is_no_rows_only_with_true(build):
    assert build(allow_empty=True)("No errors were found.") == []
    for option in (False, "^No commits"):
        with pytest.raises(MCPOutputError, match="allow_empty"):
            build(allow_empty=option)("No errors were found.")


@pytest.mark.parametrize(
    ("build", "text"), [(Json, '{"a": "No rows"}'), (KeyValue, "a: No rows"), (Yaml, "a: No rows")]
)
@pytest.mark.parametrize("option", ["No rows", ".*"])
def test_row_that_matches_the_regex_is_kept(build, text, option):
    assert build(many=True, allow_empty=option)(text) == [{"a": "No rows"}]


@each(LISTS)
@pytest.mark.parametrize("text", ERRORS)
def test_error_is_neither_a_row_nor_no_rows(build, text):
    for option in (True, "^No commits") if build is Lines else (True, "^No commits", False):
        with pytest.raises(MCPOutputError):
            build(allow_empty=option)(text)


@pytest.mark.parametrize(
    "line", ["Error: N/A", "Standard error: 1e-3", "Mean error: 0.5 m", "Unauthorized attempts: 3"]
)
def test_field_about_errors_is_data(line):
    assert KeyValue()(line) == dict([line.split(": ")])


def test_line_of_a_log_may_be_an_error():
    assert Lines()("Error: disk full") == ["Error: disk full"]


@each(LISTS)
def test_bad_allow_empty_fails_when_the_parser_is_built(build):
    for option in ("", "(", 1, None, ["No rows"]):
        with pytest.raises(MCPConfigError, match="allow_empty"):
            build(allow_empty=option)


@each(ONE_OR_MANY)
def test_one_value_cannot_be_empty(build):
    with pytest.raises(MCPConfigError, match="many=True"):
        build(allow_empty=True)
    with pytest.raises(MCPOutputError):
        build()("")
