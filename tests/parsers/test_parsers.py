"""What holds for every parser, and the small ones."""

from __future__ import annotations

import contextlib
import copy
import pickle
import re
from datetime import date
from decimal import Decimal
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.parsers import Json, KeyValue, Lines, Regex, Table, Template, Text

SAMPLES = [
    (Json(), 'Result:\n{"a": 1}\n', {"a": 1}),
    (Lines(), "a\nb\u2028c\n", ["a", "b\u2028c"]),
    (KeyValue(types={"a": int}), "a: 1\nb: x\n", {"a": 1, "b": "x"}),
    (Regex(r"^a=(?P<a>.+)$", many=True), "a=1\na=2\n", [{"a": "1"}, {"a": "2"}]),
    (
        Template("a: {a:d}\nb: {b}\non {c:%Y-%m}"),
        "a: 1\nb: x\non 2026-01",
        {"a": 1, "b": "x", "c": date(2026, 1, 1)},
    ),
    (Table(types={"a": "int"}), "a,b\n1,x\n", [{"a": 1, "b": "x"}]),
    (Table(), "| a | b |\n|---|---|\n| 1 | x |\n", [{"a": "1", "b": "x"}]),
]
AS_SAVED = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "colours": lambda text: f"\x1b[1;32m{text}\x1b[0m",
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("save", AS_SAVED.values(), ids=AS_SAVED)
@pytest.mark.parametrize(("parser", "text", "expected"), SAMPLES)
def test_way_of_saving_makes_no_difference(parser, text, expected, save):
    assert parser(save(text)) == expected


@pytest.mark.parametrize(("parser", "text", "expected"), SAMPLES)
def test_copy_is_equal_and_still_works(parser, text, expected):
    for twin in (copy.deepcopy(parser), pickle.loads(pickle.dumps(parser))):
        assert {twin} == {parser}
        assert twin(text) == expected


def test_parsers_with_other_options_differ():
    assert Table(types={"a": int}) == Table(types={"a": "int"}) != Table(types={"a": float})
    assert Regex(re.compile("(?P<a>x)", re.I)) != Regex("(?P<a>x)")
    assert Text() != Lines()


def test_repr_shows_the_options_and_no_address():
    assert repr(Template("{a}!", many=True, types={"a": int})) == (
        "Template(template='{a}!', many=True, types={'a': int})"
    )
    assert "0x" not in repr(
        Table(types={"a": lambda cell: cell, "b": partial(lambda x, cell: cell, object())})
    )


@pytest.mark.parametrize("parser", [parser for parser, *_ in SAMPLES if parser != Lines()], ids=repr)
@pytest.mark.parametrize("text", ["No matches found", "Sorry, nothing found"])
def test_no_match_is_an_error_that_shows_the_text(parser, text):
    with pytest.raises(MCPOutputError, match=f"The text was: '{text}'"):
        parser(text)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.lists(st.sampled_from([*'ab1 \n\t,;|:="{}[]\\-*\0', "```", "---", "a: 1\n"]), max_size=25).map("".join)
)
def test_odd_text_raises_nothing_but_an_output_error(text):
    more = [KeyValue(many=True), Table(), Table(delimiter=";"), Template("{a} {b:d}\n{c}", many=True)]
    for parser in [parser for parser, *_ in SAMPLES] + more:
        with contextlib.suppress(MCPOutputError):
            parser(text)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Regex("(?P<a>"), "not valid"),
        (lambda: Regex("(a)"), "no named group"),
        (lambda: Regex(b"(?P<a>x)"), "in a string"),
        (lambda: Regex("(?P<total>x)", types={"totl": int}), "Did you mean 'total'"),
        (lambda: Template("{a"), "not valid"),
        (lambda: Template("{a:zz}"), "not recognised"),
        (lambda: Template("no fields {}"), "no named field"),
        (lambda: Template("{a}{b}"), "nothing stands between"),
        (lambda: Template("{a} {a}"), "twice"),
        (lambda: Template('{"a": 1}'), "write a brace"),
        (lambda: Table(types={"a": "integer!"}), "one of str, int"),
        (lambda: Table(types=[int]), "must map"),
        (lambda: Table(delimiter="::"), "one character"),
        (lambda: Table(columns="ab"), "list of different names"),
        (lambda: Table(skip_lines=-1), "number of lines"),
        (lambda: KeyValue(separator=""), "separator must be"),
    ],
)
def test_bad_option_fails_when_the_parser_is_built(build, message):
    with pytest.raises(MCPConfigError, match=message):
        build()


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        (bool, "False", False),
        ("bool", "yes", True),
        (int, "−٤٢", -42),
        (int, "12.0", 12),
        (float, "１９．５", 19.5),
        (int, " ", None),
        (str, "", ""),
        ("decimal", "19.90", Decimal("19.90")),
        (date, "2026-01-31", date(2026, 1, 31)),
        ("json", "[1]", [1]),
        (str.upper, "a", "A"),
    ],
)
def test_type_converts_its_field(kind, text, expected):
    assert Regex("=(?P<a>.*)", types={"a": kind})(f"={text}") == {"a": expected}


@pytest.mark.parametrize(
    ("kind", "cell"), [(float, "1,234"), (date, "01/02/2026"), (bool, "maybe"), (lambda cell: cell[9], "x")]
)
def test_failed_conversion_names_field_line_and_value(kind, cell):
    with pytest.raises(MCPOutputError, match=f"field 'b' in line 4 is '{cell}'"):
        Table(types={"b": kind})(f"a;b\n1;\n\n2;{cell}")


def test_text_and_lines_can_keep_everything():
    assert Text()(' {"a": 1}\r\n') == ' {"a": 1}\r\n'
    assert Lines(keep_blank=True, keep_spaces=True)(" a\n\nb\n") == [" a", "", "b"]
    assert Lines()("") == []


def test_regex_that_can_match_nothing_finds_the_real_match():
    assert Regex(r"(?P<n>\d*)(?P<unit>kg)?")("about 12") == {"n": "12", "unit": None}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("42", 42),
        ('Here [1] it is:\n```json\n{"a": "```"}\n```\nOr {"b": 2}', {"a": "```"}),
        ("[INFO] found [2] rows for {name}:\n[1, 2]\nDone.", [1, 2]),
        ("[2026-01-31] Rows: []", []),
        ('The answer is {"a": [1]} for now', {"a": [1]}),
    ],
)
def test_json_is_found_among_words(text, expected):
    assert Json()(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('Rows:\n[{"a": 1}, {"a": 2}, {"a"', "not valid"),
        ("{'a': [1, 2]}", "not valid"),
        ("No data, see [1]", "no JSON"),
        ('{"a": 1}\n{"a": 2}', r"2 JSON values. Use Json\(many=True\)"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(5),
)
def test_piece_of_json_is_not_passed_off_as_the_whole(text, message):
    with pytest.raises(MCPOutputError, match=message):
        Json()(text)


def test_json_lines_always_give_a_list():
    assert Json(many=True)('{"a": 1}\n{"a": 2}') == [{"a": 1}, {"a": 2}]
    assert Json(many=True)('{"a": 1}') == [{"a": 1}]
