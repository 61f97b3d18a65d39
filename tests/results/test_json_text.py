import json
from datetime import UTC, datetime, time
from decimal import Decimal

import pytest

from airflow_provider_mcp.results.json_text import to_json_lines
from airflow_provider_mcp.results.storable import make_storable


def test_line_with_nan_is_json_beside_a_lone_surrogate_too():
    assert to_json_lines([[float("nan"), "a"]]) == b'[null,"a"]\n'
    assert to_json_lines([[float("nan"), "\ud800"]]) == b'[null,"\\ud800"]\n'


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (datetime(9999, 1, 2, 8, tzinfo=UTC), "9999-01-02T08:00:00Z"),
        (datetime(2026, 1, 2, 8, 0, 0, 500), "2026-01-02T08:00:00.000500"),
        (time(8, 5), "08:05:00"),
        (Decimal("0.12345678901234567890"), "0.12345678901234567890"),
    ],
)
def test_odd_value_is_spelt_the_same_everywhere(value, text):
    assert json.loads(to_json_lines([value])) == text
    assert json.loads(to_json_lines([[value, "\ud800"]]))[0] == text
    assert make_storable(value)[0] == text
    types = pytest.importorskip("airflow_provider_mcp.files.column_types")
    assert types.as_text(value) == text
