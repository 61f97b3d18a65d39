import enum
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import PurePosixPath
from types import MappingProxyType, SimpleNamespace
from uuid import UUID

import pendulum
import pydantic
import pytest
from markupsafe import Markup
from upath import UPath

from tests.schema.helpers import INTEGER, STRING, list_of, refused, sent


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Stay:
    start: date
    nights: int


class Page(pydantic.BaseModel):
    link: pydantic.AnyUrl = pydantic.Field(alias="href")


class Login(pydantic.BaseModel):
    key: pydantic.SecretStr


class LazySequence(Sequence):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return ("1", "2")[index]


class ArrayScalar:
    dtype = SimpleNamespace(kind="i")

    def tolist(self):
        return 7


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (date(2026, 1, 2), "2026-01-02"),
        (datetime(2026, 1, 2, 3, 4, tzinfo=UTC), "2026-01-02T03:04:00+00:00"),
        (pendulum.datetime(2026, 1, 2), "2026-01-02T00:00:00+00:00"),
        (time(3, 4), "03:04:00"),
        (timedelta(days=1, minutes=2, seconds=10.5), "P1DT2M10.5S"),
        (timedelta(hours=-1), "-PT1H"),
        (timedelta(0), "PT0S"),
        (pendulum.duration(weeks=1, days=1), "P8D"),
        (Decimal("0.1"), 0.1),
        (Decimal("12"), 12),
        (Decimal("0.10000000000000000001"), Decimal("0.10000000000000000001")),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (PurePosixPath("/data/a.csv"), "/data/a.csv"),
        (UPath("memory://bucket/a.csv"), "memory://bucket/a.csv"),
        (Colour.RED, "red"),
        (Markup("a"), "a"),
        ((1, (2,)), [1, [2]]),
        ({"b", 10, "a", 9}, [9, 10, "a", "b"]),
        (MappingProxyType({1: "a", date(2026, 1, 2): "b"}), {"1": "a", "2026-01-02": "b"}),
        (Stay(date(2026, 1, 2), 3), {"start": "2026-01-02", "nights": 3}),
        (Page(href="https://example.com/a"), {"href": "https://example.com/a"}),
        (ArrayScalar(), 7),
    ],
    ids=lambda value: type(value).__name__,
)
def test_python_object_becomes_json(value, expected):
    assert repr(sent({}, value)) == repr(expected)


def test_lazy_sequence_is_read_and_coerced():
    assert sent(list_of(INTEGER), LazySequence()) == [1, 2]


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        (b"raw", "'x[0]' is bytes"),
        (object(), "'x[0]' is of type object, which has no JSON form."),
        (Stay, "'x[0]' is of type type"),
        ("a\ud800", "'x[0]' is not valid Unicode text"),
        (float("nan"), "'x[0]' is NaN or infinite"),
        (Decimal("Infinity"), "'x[0]' is NaN or infinite"),
        (10**5000, "'x[0]' has more than 4000 digits."),
        ({(1, 2): 3}, "'x[0]' has a key of type tuple"),
        ({1: "a", "1": "b"}, "'x[0]' has two keys that are both written '1'."),
        (Login(key="hunter2"), "'x[0].key' is of type SecretStr"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_value_with_no_json_form_is_one_fault_with_its_path(value, fault):
    assert refused(list_of(STRING), [value]).startswith(f"argument {fault}")
