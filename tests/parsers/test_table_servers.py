"""Tables shaped as database, Kubernetes and container servers send them."""

from __future__ import annotations

import time
import tracemalloc
from contextlib import suppress
from datetime import date

import pytest
from tabulate import tabulate

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers import Table

ROWS = [{"id": "1", "city": "Oslo"}, {"id": "2", "city": "Lima"}]
TYPED_BOX = tabulate([[1, "Oslo"], [2, "Lima"]], ["id\nINTEGER", "city\nVARCHAR"], tablefmt="pretty")
DUCKDB = """\
┌───────┬─────────┐
│  id   │  city   │
│ int32 │ varchar │
├───────┼─────────┤
│     1 │ Oslo    │
│     2 │ Lima    │
├───────┴─────────┤
│ 2 rows          │
└─────────────────┘
"""
MYSQL = "+----+------+\n| id | city |\n+----+------+\n|  1 | Oslo |\n|  2 | Lima |\n+----+------+\n"
PSQL = " id | city \n----+------\n  1 | Oslo\n  2 | Lima\n(2 rows)\n\n"
TOON = "rows[2]{id,city}:\n  1,Oslo\n  2,Lima"


@pytest.mark.parametrize(
    "text",
    [
        TYPED_BOX,
        DUCKDB,
        DUCKDB.replace("│ 2 rows          │", "│ 2 rows 2 columns│"),
        MYSQL + "2 rows in set (0.00 sec)",
        PSQL,
        "id|city\n1|Oslo\n2|Lima\n(2 rows)",
        "id city\n-- ----\n 1 Oslo\n 2 Lima\n\n(2 rows affected)",
        "Your cities:\n```\nid   city\n1    Oslo\n2    Lima\n```",
        TOON,
        'total: 2\nrows[2|]{id|city}:\n  1|"Oslo"\n  2|Lima\nnext: null',
        "# made by a tool, on Monday, at noon\nid,city\n1,Oslo\n2,Lima",
        "Report  2026\nid,  city\n1,   Oslo\n2,   Lima",
    ],
)
def test_each_form_gives_the_same_rows(text):
    assert Table()(text) == ROWS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NAME    LABELS\nweb-1   app=web,tier=a", [{"NAME": "web-1", "LABELS": "app=web,tier=a"}]),
        (
            "CONTAINER ID   PORTS            NAMES\n0a1b2c3d4e5f                    db\n"
            "9f8e7d6c5b4a   80/tcp, 81/tcp   web",
            [
                {"CONTAINER ID": "0a1b2c3d4e5f", "PORTS": "", "NAMES": "db"},
                {"CONTAINER ID": "9f8e7d6c5b4a", "PORTS": "80/tcp, 81/tcp", "NAMES": "web"},
            ],
        ),
        ("id    note\na,    b", [{"id": "a,", "note": "b"}]),
        ("id    note\n-     -", [{"id": "-", "note": "-"}]),
        ("On;Monday\nBy;Ada\n\na;b;c\nx;y;z\nx;y;z", [{"a": "x", "b": "y", "c": "z"}] * 2),
        ("Name,total in eur.\nAl,1", [{"Name": "Al", "total in eur.": "1"}]),
        ("a|b\n|x\n-|", [{"a": "", "b": "x"}, {"a": "-", "b": ""}]),
        ("CONTAINER ID   IMAGE   NAMES\n", []),
        (" city \n------\n a, b\n \n(2 rows)\n", [{"city": "a, b"}, {"city": ""}]),
        (" id | city \n----+------\n(0 rows)\n", []),
        (" a | b\n---+-----\n 1 | x|y\n(1 row)", [{"a": "1", "b": "x|y"}]),
        (tabulate([], ["id\nINTEGER", "city\nVARCHAR"], tablefmt="pretty"), []),
        ('[1]{a,b}:\n  null,"x, \\"y\\""', [{"a": "", "b": 'x, "y"'}]),
        ("city,2025,2026\nOslo,1,2", [{"city": "Oslo", "2025": "1", "2026": "2"}]),
        ("# of orders,city\n5,Oslo", [{"# of orders": "5", "city": "Oslo"}]),
        ("Error Code,error\nE1,Error: full", [{"Error Code": "E1", "error": "Error: full"}]),
    ],
)
def test_relative_is_read(text, expected):
    assert Table()(text) == expected


@pytest.mark.parametrize(
    "text",
    ["low,high\n,", "low\thigh\n\t\n", "|low|high|\n|--|--|\n| | |", " low | high\n-----+-----\n     |"],
)
def test_row_of_nulls_is_kept(text):
    assert Table(types={"low": int, "high": int})(text) == [{"low": None, "high": None}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("| id | total |\n|---|---|\n| 1 | 1250 |\n| 2 | 34", "line 4 stops before the end"),
        (" id | city\n----+-----\n  1 | Oslo\n  2", "line 4 stops before the end"),
        ("NAME    READY   AGE\nweb-1   1/1     5d\nweb-2   1/", "line 3 ends before the last column"),
        (MYSQL.rpartition("+----+------+")[0], "no bottom border"),
        (MYSQL + "\n" + MYSQL, "second table"),
        (MYSQL + "3 rows in set", "the footer says"),
        (PSQL.replace("2 rows", "1 row"), "the footer says"),
        (DUCKDB.replace("2 rows          ", "9 rows (2 shown)"), "left out"),
        (DUCKDB.replace("2 rows          ", "5 columns (2 shown)"), "left out"),
        (DUCKDB.replace("2 │ Lima", "· │ ·   "), "dots on line 6"),
        (DUCKDB.replace("Lima", "Lim…"), "dots on line 6"),
        (TYPED_BOX + "\n\nShowing first 2 rows.", "left out"),
        ("id,city\n1,Oslo\n... (9 rows, showing first 1)", "left out"),
        (TYPED_BOX.replace("INTEGER", "of user"), "not names above types"),
        (tabulate([[1, "a\nb"], [2, "c"]], ["x", "y"], tablefmt="grid"), "several lines"),
        (TOON.replace("[2]", "[3]"), "announces 3"),
        (TOON + "\n" + TOON, "more than one flat table"),
        ("1,Oslo\n2,Lima", "Pass columns="),
        ("Ada,ada@example.com\nBo,bo@example.com", "Pass columns="),
        (tabulate([[1, "a"], [2, "b"]], tablefmt="psql"), "no header"),
        (tabulate([[1, "a"], [2, "b"]], tablefmt="grid"), "no header"),
        ("# cities, by size\nid,city\n1,Oslo", "skip_lines=1"),
        ("Error: bad syntax near 'a, b'\nLINE 1: select a, b", "reads as a message"),
        ("[{'id': 1, 'n': 2},\n {'id': 3, 'n': 4},", "JSON or code"),
        ("  PID TTY    CMD\n   12 pts/0  sh", "do not line up"),
        ("   a  b\n0  1  x", "do not line up"),
        ("NAME   AGE\nweb    5d\n\nNAME   AGE\ndb     2d", "line 3 is blank"),
    ],
)
def test_incomplete_or_doubtful_table_is_refused(text, message):
    with pytest.raises(MCPOutputError, match=message):
        Table()(text)


@pytest.mark.parametrize("options", [{"delimiter": ","}, {"columns": ["a", "b"]}, {"types": {"a": int}}, {}])
def test_error_sentence_is_no_table(options):
    with pytest.raises(MCPOutputError, match="reads as a message"):
        Table(**options)("Error: bad syntax near 'a, b'")


def test_types_vouch_for_a_header_that_looks_like_data():
    assert Table(types={"50": int})("name,50\napi,7") == [{"name": "api", "50": 7}]


def test_columns_name_a_box_that_has_no_header():
    assert Table(columns=["id", "city"])(tabulate([[1, "Oslo"], [2, "Lima"]], tablefmt="psql")) == ROWS


def test_types_match_a_header_in_any_letter_case():
    parser = Table(types={"amount": float, "day": date})
    clean = parser("amount,day\n9.5,2026-01-31\n1,2026-01-31")
    assert parser("AMOUNT,Day\n9.5,31 Jan 2026\n1,2026/01/31") == clean


def test_exact_name_wins_and_two_other_spellings_are_refused():
    assert Table(types={"n": int})("n,N\n1,2") == [{"n": 1, "N": "2"}]
    with pytest.raises(MCPOutputError, match="types names 'id'"):
        Table(types={"id": int})("ID,Id\n1,2")


@pytest.mark.parametrize(
    "options", [{}, {"delimiter": ","}, {"types": {"a": int}}, {"columns": ["a", "b"]}, {"skip_lines": 2}]
)
def test_quiet_day_gives_no_rows(options):
    assert Table(**options)("") == Table(**options)(" \n") == []
    parser = Table(**options, allow_empty="^No rows")
    assert parser("No rows found") == parser("No rows, so try later") == []
    assert Table(**options, allow_empty=True)("Nothing") == []
    with pytest.raises(MCPOutputError, match="allow_empty"):
        parser("Error: no such table")


def test_allow_empty_does_not_hide_a_damaged_table():
    with pytest.raises(MCPOutputError, match="line 3 has 1 cell"):
        Table(allow_empty=True)("a,b\n1,2\n3")


@pytest.mark.parametrize("style", ["tsv", "github", "simple_grid", "plain"])
def test_memory_is_at_most_twenty_times_the_text(style):
    rows = [[number, f"customer {number}", "2026-01-31"] for number in range(2000)]
    text = tabulate(rows, ["id", "name", "day"], tablefmt=style)
    tracemalloc.start()
    try:
        assert len(Table()(text)) == len(rows)
        assert tracemalloc.get_traced_memory()[1] < 20 * len(text)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("unit", [" ", "-", "─", "-+", "a  ", "a ", "[1]{", "|", "\n", "error ", '"', "1"])
def test_long_runs_take_linear_time(unit):
    start = time.process_time()
    for text in (unit * 30_000 + "x,y", "a  b\n" + unit * 30_000 + "x", MYSQL + unit * 30_000 + "x"):
        with suppress(MCPOutputError):
            Table()(text)
    assert time.process_time() - start < 3
