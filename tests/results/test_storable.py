from __future__ import annotations

import json
import math
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import StrEnum
from uuid import UUID

import httpx
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_mcp.results.storable import MAX_DEPTH, MAX_FIELD_KEYS, field_keys, make_storable

try:
    from airflow.sdk.serde import deserialize, serialize
except ImportError:  # Airflow 3.1
    from airflow.serialization.serde import deserialize, serialize

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)
ODD = ["__classname__", "__id__", "__id___", "__type", "__type_", "__var", "__version__", "__data__", "dict"]
TEXTS = st.sampled_from([*ODD, "\0", "\\u0000", "\ud800", "\\ud800", ""]) | st.text(max_size=4)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**65), 2**65) | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=6),
    max_leaves=15,
)


class Colour(StrEnum):
    RED = "red"


@dataclass
class Point:
    x: float


class Unprintable:
    def __str__(self):
        raise RuntimeError


def as_jsonb(text):
    """Read JSON as Postgres gives it back: it holds no NUL, and writes numbers without an exponent."""
    assert "\\u0000" not in text.replace("\\\\", "")
    return json.loads(text, parse_float=lambda digits: json.loads(format(Decimal(digits), "f")))


def through_xcom(value):
    """Send a value as a task does: Airflow's serde, msgpack to the supervisor, strict JSON, and back."""
    sent = msgspec.msgpack.decode(msgspec.msgpack.encode(serialize(value)))
    text = json.dumps(sent, allow_nan=False, ensure_ascii=False).encode().decode()
    msgspec.msgpack.encode(as_jsonb(text))
    return deserialize(json.loads(text))


def leaves(value):
    if isinstance(value, dict | list):
        return 1 + sum(map(leaves, value.values() if isinstance(value, dict) else value))
    return 1


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


@SEEDED
@given(JSON)
def test_any_json_is_stored_and_read_back_with_nothing_lost(value):
    before = repr(value)
    stored, warnings = make_storable(value)
    assert repr(through_xcom(stored)) == repr(stored)
    assert leaves(stored) == leaves(value)
    assert repr(value) == before
    assert bool(warnings) == (repr(stored) != before)
    assert make_storable(stored) == (stored, [])


@pytest.mark.parametrize(
    "value",
    [
        {"rows": [{"é": 2**63 - 1, "b": [None, True, 1.5, "😀 {{ ds }}"]}]},
        [{"__type": "a"}, {"__var": 1, "__version__": 1, "__data__": 2}],
        nested(MAX_DEPTH),
        [(1, "a"), {1, 2}, date(2026, 1, 31), timedelta(days=1), Decimal("19.90")],
        datetime(2026, 1, 31, 9, 15, 0, 123456, tzinfo=UTC),
    ],
)
def test_value_that_airflow_keeps_is_not_copied(value):
    stored, warnings = make_storable(value)
    assert stored is value
    assert warnings == []
    assert through_xcom(value) == value


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([math.nan, -math.inf, Decimal("NaN")], [None, None, None]),
        ([2**63, 6.022e23], ["9223372036854775808", "6.022e+23"]),
        ([10**5000], ["1" + "0" * 5000]),
        ({"a\0": "\ud83d"}, {"a\\u0000": "\\ud83d"}),
        ({"__id__": 1, "__id___": 2}, {"__id____": 1, "__id___": 2}),
        ({"__type": "dict", "__var": {}}, {"__type_": "dict", "__var": {}}),
        ({1: "a", "1": "b", None: "c"}, {"1_": "a", "1": "b", "null": "c"}),
        (datetime.fromisoformat("2026-01-06T11:30:00+01:00"), "2026-01-06T11:30:00+01:00"),
        ([datetime(2026, 1, 6), time(9, 15)], ["2026-01-06T00:00:00", "09:15:00"]),
        (Decimal("0.12345678901234567890123"), "0.12345678901234567890123"),
        ((Point(math.nan), b"\xff"), ({"x": None}, "\\xff")),
        (OrderedDict({Colour.RED: Colour.RED}), {"red": "red"}),
        ({UUID(int=0)}, ["00000000-0000-0000-0000-000000000000"]),
        ([Unprintable(), 1], [None, 1]),
    ],
)
def test_value_that_airflow_cannot_keep_is_changed_with_a_warning(value, expected):
    stored, warnings = make_storable(value)
    assert through_xcom(stored) == expected
    assert warnings


def test_one_warning_counts_a_kind_of_change_and_names_its_first_place():
    _, warnings = make_storable({"rows": [{"x": 1}] + [{"x": math.nan}] * 3})
    assert warnings == ["NaN or infinity is stored as null, at value.rows[1].x and 2 more place(s)."]


def test_what_is_nested_too_deeply_becomes_json_text():
    stored = through_xcom(make_storable(nested(MAX_DEPTH + 2))[0])
    for _ in range(MAX_DEPTH):
        (stored,) = stored
    assert stored == "[[1]]"


def test_endless_nesting_is_cut():
    loop = []
    loop += [loop, loop]
    assert make_storable(loop)[0] == [None, None]
    stored, warnings = make_storable(nested(100_000))
    assert through_xcom(stored) == stored
    assert "null" in warnings[0]


@pytest.mark.parametrize(
    "key",
    [
        *("", ".", "..", "q?x", "q#y", "50%", "a/b", "a\nb", "a ", "😀", "k" * 251, 1),
        *("return_value", "Return_Value", "mcp_call", "mcp_files", "_link_X", "skipmixin_key", "CAFÉ"),
    ],
)
def test_unsafe_or_taken_name_gets_no_key(key):
    assert field_keys({"cafe": 1, key: 2, "wind speed": 3, "気温": 4}) == ["cafe", "wind speed", "気温"]


@SEEDED
@given(st.dictionaries(st.text(max_size=3) | st.text("./%?#;a2 ", max_size=3), st.none()))
def test_every_field_key_survives_airflows_url(value):
    for key in field_keys(value):
        assert httpx.URL(f"http://localhost/xcoms/{key}").path == f"/xcoms/{key}"


def test_only_an_objects_first_fields_get_keys():
    names = [f"f{number}" for number in range(1000)]
    assert field_keys(dict.fromkeys(names)) == names[:MAX_FIELD_KEYS]
    assert field_keys(names) == []
