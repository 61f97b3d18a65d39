from __future__ import annotations

import pprint
import random
import tracemalloc
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers import Python

LEAVES = [
    *(None, True, -7, 10**30, 0.1, -1e-9, float("inf"), b"\x00'", UUID(int=5), Decimal("-1.50E+30")),
    *(date(2026, 1, 2), time(3, 4), timedelta(days=-1), datetime(2026, 1, 2, tzinfo=UTC)),
    datetime(2026, 1, 2, 3, tzinfo=timezone(timedelta(hours=-5))),
]


def made_up(rng, depth):
    def text():
        return "".join(rng.choices("ab '\"\\\n#,:[]{}()é\u2028", k=rng.randrange(12)))

    if not depth:
        return rng.choice([text(), rng.choice(LEAVES)])
    items = [made_up(rng, rng.randrange(depth)) for _ in range(rng.randrange(5))]
    return rng.choice([items, {text(): item for item in items}])


@pytest.mark.parametrize("write", [repr, lambda value: pprint.pformat(value, width=20)])
def test_printed_data_is_read_back(write):
    rng = random.Random(1)
    values = [made_up(rng, 4) for _ in range(300)]
    assert [Python()(write(value)) for value in values] == values
    assert Python(many=True)("\n".join(map(write, values))) == values
    assert Python()(write({"rows": values})) == {"rows": values}


@pytest.mark.parametrize("digits", ["9.50", "0.1234567890123456789012345678901234567890"])
def test_every_digit_is_kept(digits):
    [row] = Python()(f"[{{'total': Decimal('{digits}'), 'day': datetime.date(2026, 1, 2), 'note': None}}]")
    assert row | {"total": str(row["total"])} == {"total": digits, "day": date(2026, 1, 2), "note": None}


@pytest.mark.parametrize("size", [0, 1, 5000])
@pytest.mark.parametrize("kind", [tuple, set])
def test_tuples_and_sets_become_lists(kind, size):
    assert Python()(repr(kind(range(size)))) == list(range(size))


@pytest.mark.parametrize("code", ["open(%r, 'w')", "[Decimal(open(%r, 'w'))]", "f\"{open(%r, 'w')}\""])
def test_nothing_is_evaluated(code, tmp_path):
    with pytest.raises(MCPOutputError, match="is not a literal"):
        Python()(code % str(tmp_path / "made"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1 + 1]", "not a literal"),
        ("[1, ...]", "not a literal"),
        ("{**{}}", "not a literal"),
        ('{"a": null}', r"Use Json\(\)"),
        ("[Decimal(0.1)]", "in quotes"),
        ("[datetime.date(2026, 13, 1)]", "month"),
        ("['a' 'b']", "comma is missing"),
        ("[{'a': 1}, {'a'", "cut short"),
        ("1,234", "no Python data"),
        ("[1]\n[2]", r"Python\(many=True\)"),
        ("[" * 101 + "]" * 101, "nested too deeply"),
    ],
)
def test_other_text_is_refused(text, message):
    with pytest.raises(MCPOutputError, match=message):
        Python()(text)


def test_long_list_needs_no_syntax_tree_of_the_whole():
    text = repr([{"id": number, "city": "Oslo", "total": 9.5} for number in range(2000)])
    tracemalloc.start()
    try:
        Python()(text)
        assert tracemalloc.get_traced_memory()[1] < 20 * len(text)
    finally:
        tracemalloc.stop()
