from __future__ import annotations

from datetime import UTC, date, datetime

import pytest

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers import Table


def convert(kind, cell):
    return Table(types={"b": kind})(f"a\tb\n1\t{cell}")[0]["b"]


@pytest.mark.parametrize(
    "cell",
    [
        *("31 Jan 2026", "31-JAN-2026", "January 31st, 2026", "Sat, 31 Jan 2026", "2026/01/31", "2026.1.31"),
        *("31/01/2026", "1/31/2026", "31.01.2026", "2026年1月31日", "20260131", "2026-01-31 00:00:00"),
    ],
)
def test_date_that_can_only_mean_one_day_is_read(cell):
    assert convert(date, cell) == date(2026, 1, 31)


@pytest.mark.parametrize(
    "cell",
    [
        "01/02/2026",
        "1.2.2026",
        "31/01/26",
        "31 Jan",
        "30 Feb 2026",
        "2026/31/01",
        "2026-01-31 09:15",
        "46053",
    ],
)
def test_any_other_date_is_an_error(cell):
    with pytest.raises(MCPOutputError, match="can only mean one day"):
        convert(date, cell)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2026/01/31 9:15", datetime(2026, 1, 31, 9, 15)),
        ("Jan 31, 2026, 12:15 AM", datetime(2026, 1, 31, 0, 15)),
        ("Sat, 31 Jan 2026 21:15:00 GMT", datetime(2026, 1, 31, 21, 15, tzinfo=UTC)),
    ],
)
def test_time_may_follow_such_a_date(cell, expected):
    assert convert(datetime, cell) == expected


@pytest.mark.parametrize("cell", ["NULL", "null", "None"])
def test_printed_null_is_none_unless_the_field_is_text(cell):
    assert [convert(kind, cell) for kind in (int, float, "decimal", bool, date, datetime)] == [None] * 6
    assert (convert(str, cell), convert(len, cell)) == (cell, 4)
