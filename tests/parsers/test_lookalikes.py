"""Texts that have a parser's form and are not its data, beside the data that they resemble."""

import pytest

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers import Json, KeyValue, Python, Table, Yaml


@pytest.mark.parametrize("note", ["Results truncated: showing 2 of 500 rows", "⚠️ Showing first 1 rows."])
@pytest.mark.parametrize("form", ['[{"id": 1}]\n\n%s', '```\n[{"id": 1}]\n```\n%s'])
@pytest.mark.parametrize("parser", [Json(), Json(many=True), Python(), Python(many=True)], ids=repr)
def test_data_above_a_truncation_note_is_refused(parser, form, note):
    with pytest.raises(MCPOutputError, match=r"left out part.*parse_from"):
        parser(form % note)


@pytest.mark.parametrize(
    ("parser", "text", "message"),
    [
        (Table(), "```\na,b\n1,2\n```\nShowing first 1 rows.", "left out part"),
        (Table(), "-[ RECORD 1 ]\nnm | Ann\nid | 1", "expanded display"),
        (Table(), "-[ RECORD 1 ]+----\nnm           | Ann", "expanded display"),
        (Table(delimiter=","), "id\n1\n\n3", "line 3 is blank"),
        (Table(delimiter=","), "id\n\n3", "line 2 is blank"),
        (
            Table(),
            "+---+---+\n| n | c |\n+---+---+\n| 1 | a |\n|   | b |\n+---+---+\n1 row in set",
            "several lines",
        ),
        (Table(columns=["a", "b"]), "Query failed, please try again", "error"),
        (Json(), 'Invalid filter {"a": 1}', "error"),
        (Yaml(), "Permission denied: /etc/x", "error"),
        (KeyValue(), "ENOENT: no such file or directory, open '/x'", "error"),
        (KeyValue(), "[Errno 2] No such file or directory: '/x'", "error"),
    ],
)
def test_lookalike_is_refused(parser, text, message):
    with pytest.raises(MCPOutputError, match=message):
        parser(text)


@pytest.mark.parametrize(
    ("parser", "text", "value"),
    [
        (Json(), 'Rows:\n[{"note": "truncated"}]\nNot truncated.', [{"note": "truncated"}]),
        (Json(), "Invalid rows: [1, 2]", [1, 2]),
        (
            Table(delimiter=","),
            'id\n1\n""\n"a\n\nb"\nc\n\n',
            [{"id": cell} for cell in ("1", "", "a\n\nb", "c")],
        ),
        (Table(columns=["a", "b"]), "Query failed,3", [{"a": "Query failed", "b": "3"}]),
        (KeyValue(), "ENOENT: 3", {"ENOENT": "3"}),
        (Yaml(), "{clusterIP: None, ports: ['80']}", {"clusterIP": "None", "ports": ["80"]}),
        (Yaml(), '[{"a": "None (yet)"}]', [{"a": "None (yet)"}]),
    ],
)
def test_data_that_resembles_it_is_read(parser, text, value):
    assert parser(text) == value


@pytest.mark.parametrize(
    "text", ["[{'id': 1, 'n': None}]", "{'d': datetime.date(2026, 1, 2)}", "[(1, 'a: b')]", r"['a:\nb']"]
)
@pytest.mark.parametrize("parser", [Yaml(), KeyValue(), Json()], ids=repr)
def test_repr_is_refused_with_the_parser_that_reads_it(parser, text):
    with pytest.raises(MCPOutputError, match=r"Python\(\)") as caught:
        parser(text)
    assert "Yaml" not in str(caught.value)


@pytest.mark.parametrize(
    "text",
    ['{"a": 1, "b": 2}', '[\n {\n  "a": 1\n }\n]', '{"a":1}\n{"a":2}', 'Found:\n```json\n{ "a": 1}\n```'],
)
def test_json_is_no_list_of_keys_and_values(text):
    with pytest.raises(MCPOutputError, match=r"it is JSON\. Use Json\(\)"):
        KeyValue(many=True)(text)


def test_json_in_a_value_and_a_quoted_key_are_read():
    assert KeyValue()('"a": 1\nbody: {"b": 2}') == {'"a"': "1", "body": '{"b": 2}'}


@pytest.mark.parametrize(("text", "named"), [("kind: Pod", ["Yaml()"]), ('{"a": ', []), ("Hello", [])])
def test_json_names_only_the_parser_that_fits(text, named):
    with pytest.raises(MCPOutputError) as caught:
        Json()(text)
    assert [name for name in ("Yaml()", "Python()") if name in str(caught.value)] == named


@pytest.mark.parametrize("label", ["status: 200\nbody: ", "result=", "status=200 result=", "Result = "])
@pytest.mark.parametrize("value", ["[]", "{}", '[{"id": 1}]', '{"id": 1}'])
def test_label_is_read_with_rows_and_without(label, value):
    assert Json()(label + value) == Json()(value)


LISTS = [
    (Json(), '[{"id": "1"}, {"id": "2"}]'),
    (Json(), '```json\n[{"id": "1"}, {"id": "2"}]\n```'),
    (Python(), "```\n[{'id': '1'}, {'id': '2'}]\n```"),
    (Table(), "| id |\n|---|\n| 1 |\n| 2 |"),
    (Table(), "id,n\n1,a\n2,b"),
    (Table(), "rows[2]{id}:\n  1\n  2"),
    (KeyValue(many=True), "id: 1\n\nid: 2"),
]


@pytest.mark.parametrize("note", ["Showing first 2 of 1,200 rows", "(Results were truncated)", "[truncated]"])
@pytest.mark.parametrize("form", ["{note}\n\n{data}", "{data}\n\n{note}"])
@pytest.mark.parametrize(("parser", "data"), LISTS, ids=repr)
def test_note_that_rows_are_missing_is_seen_on_either_side(parser, data, form, note):
    with pytest.raises(MCPOutputError, match="left out part"):
        parser(form.format(note=note, data=data))


@pytest.mark.parametrize(
    "title", ["Showing first 2 of 2 rows", "Long cells may be truncated", "Tickets about a truncated name"]
)
@pytest.mark.parametrize(("parser", "data"), LISTS, ids=repr)
def test_title_that_only_has_such_words_is_skipped(parser, data, title):
    assert [row["id"] for row in parser(f"{title}\n\n{data}")] == ["1", "2"]


def test_such_words_in_a_field_or_a_skipped_line_are_no_note():
    assert KeyValue(many=True)("say: a\nsay: output truncated")[1] == {"say": "output truncated"}
    assert Table(skip_lines=1)("Showing first 1 rows\nid,n\n1,a") == [{"id": "1", "n": "a"}]
