from __future__ import annotations

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers import Table


@pytest.mark.parametrize(
    "text",
    [
        'id,city,total\n01,東京,"1,5"\n02,Oslo,',
        "id;city;total\n01;東京;1,5\n\n02;Oslo;\n",
        "id\tcity\ttotal\n01\t東京\t1,5\n02\tOslo\t",
        "id|city|total\n01|東京|1,5\n02|Oslo|",
        'id, city, total\n01,\xa0東京, "1,5"\n02, Oslo, ',
        "sep=;\nid;city;total\n01;東京;1,5\n02;Oslo;",
        "Orders;;;\n;;;\nid;city;total;\n01;東京;1,5;\n02;Oslo;;",
        "Orders\nMade on;2026-01-31\n\nid;city;total\n01;東京;1,5\n02;Oslo;",
        'Here you are, as asked:\nid,city,total\n01,東京,"1,5"\n02,Oslo,',
        "Result:\n```csv\nid;city;total\n01;東京;1,5\n02;Oslo;\n```\nAnything else?",
        "# Orders\n\n| id | city | total |\n|:--|:-:|--:|\n| 01 | 東京 | 1,5 |\n| 02 | Oslo | |\n\nDone.",
        " id | city | total\n----+------+------\n 01 | 東京 | 1,5\n 02 | Oslo |\n(2 rows)",
        "+--+--+--+\n|id|city|total|\n+--+--+--+\n|01|東京|1,5|\n|02|Oslo||\n+--+--+--+",
    ],
)
def test_table_is_read_however_it_is_written(text):
    assert Table()(text) == [
        {"id": "01", "city": "東京", "total": "1,5"},
        {"id": "02", "city": "Oslo", "total": ""},
    ]


@pytest.mark.parametrize(
    "cell",
    ["two\n\nlines", 'a "quote"', "x" * 200_000, "|a|b|\n|--|--|\n|1|2|", "see\n```\nx\n```\nabove"],
    ids=range(5),
)
def test_quoted_cell_arrives_whole(cell):
    quoted = cell.replace('"', '""')
    assert Table()(f'a,b\n1,"{quoted}"\n') == [{"a": "1", "b": cell}]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.lists(
        st.lists(st.text('a1é ,;|"\n-', max_size=6).map(str.strip), min_size=3, max_size=3),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back(rows, delimiter):
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter).writerows([["x", "y", "z"], *rows])
    assert Table()(written.getvalue()) == [dict(zip("xyz", row, strict=True)) for row in rows]


@pytest.mark.parametrize(
    ("parser", "text", "expected"),
    [
        (Table(), "|a|b|\n|-|-|\n|x \\| y|-|\n|-|-|", [{"a": "x | y", "b": "-"}, {"a": "-", "b": "-"}]),
        (Table(), 'a\tb\n"Big" Al\t5"', [{"a": '"Big" Al', "b": '5"'}]),
        (Table(), ",a\n0,x", [{"column_1": "0", "a": "x"}]),
        (Table(), "a,b\n1,\n2,", [{"a": "1", "b": ""}, {"a": "2", "b": ""}]),
        (Table(), "|a|b|\n|---|---|", []),
        (Table(types={"a": int}), "a,b\n", []),
        (Table(delimiter=","), "name\nAda", [{"name": "Ada"}]),
        (Table(columns=["a", "b"]), "1,2", [{"a": "1", "b": "2"}]),
        (Table(columns=["a", "b"], skip_lines=1), "x,x\n1,2", [{"a": "1", "b": "2"}]),
    ],
)
def test_unusual_table_is_read(parser, text, expected):
    assert parser(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n1,2,3", "line 3 has 3 cell"),
        ("a,b,c\n1,2,3\n1,2", "line 3 has 2 cell"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9", "line 2 has 3 cell"),
        ("a,b\n\n1,2,3\n\n4,5,6\n\n7,8,9", "line 3 has 3 cell"),
        ("a,b,a\n1,2,3", "column 'a' 2 times"),
        ('a,b\n1,"open\n2,3', "line 2 has a quote"),
        ("a,b;c\n1,2;3", "Pass delimiter="),
        ("|a|b|\n|--|--|\n|1|2|3|", "line 3 has 3 cell"),
        ("|a|b|\n|--|--|\n|1|2|\n\n|c|d|\n|--|--|\n|3|4|", "second table"),
        ("|a|b|\n|--|--|\n|1|2|\nwords\n|3|4|", "line 4 is not a row"),
    ],
)
def test_doubt_is_an_error_that_names_the_cause(text, message):
    with pytest.raises(MCPOutputError, match=message):
        Table()(text)


def test_type_for_an_unknown_column_is_an_error():
    with pytest.raises(MCPOutputError, match="Did you mean 'Total'"):
        Table(types={"Totl": float})("Id,Total\n1,2")
