import random
from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from airflow_provider_mcp import Incremental
from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.incremental import window as increments
from airflow_provider_mcp.incremental.window import Mark, Window

HOUR = timedelta(hours=1)


def read(rows, mark=None, **options):
    window = Window(Incremental("since", field="at", key="id", **options), mark or Mark())
    return [row["id"] for row in window.new_rows({"id": key, "at": at} for key, at in rows)], window.end()


@pytest.mark.parametrize(
    ("highest", "lag", "sent"),
    [
        ("2026-01-01T00:30:00Z", None, "2026-01-01T00:25:00Z"),
        ("2026-01-01T00:30:00Z", timedelta(0), "2026-01-01T00:30:00Z"),
        (1767225600, None, 1767225300),
        (1767225600000, None, 1767225300000),
        (41, None, 41),
        ("2026-01-01T00:30:00Z", HOUR, "2025-12-31T23:30:00Z"),
        ("2026-03-01T00:30:00.123456789+0530", HOUR, "2026-02-28T23:30:00.123456789+0530"),
        ("2026-03-01 10:30:00 UTC", HOUR, "2026-03-01 09:30:00 UTC"),
        ("2026/03/01 10:30", timedelta(seconds=1), "2026/03/01 10:29"),
        ("2026-03-01", HOUR, "2026-02-28"),
        (date(2026, 3, 1), None, "2026-02-28"),
        (1767225600000, 1000, 1767225599000),
        (3, 10, 0),
        (1.5, 0.25, 1.25),
        ("1712345678.000200", 60, "1712345618.000200"),
        (str(2**70), 1, str(2**70 - 1)),
    ],
)
def test_next_run_sends_the_watermark_less_the_lag_as_the_server_spells_it(highest, lag, sent):
    _, mark = read([(1, highest)], lag=lag)
    since = Window(Incremental("since", field="at", key="id", lag=lag), mark).since
    assert (since, type(since)) == (sent, type(sent))


def test_times_and_numbers_do_not_compare_as_text():
    assert read([(1, "2026-01-01T12:00:00+05:00"), (2, "2026-01-01T08:00:00Z")])[1].watermark.endswith("Z")
    assert read([(1, "10"), (2, "9")])[1].watermark == "10"


def test_tie_is_new_and_a_delivered_row_is_not():
    _, mark = read([(1, "2026-01-01T08:00:00Z")])
    assert read([(1, "2026-01-01T08:00:00Z"), (2, "2026-01-01T08:00:00Z")], mark)[0] == [2]


def test_edit_within_a_microsecond_is_new():
    _, mark = read([(1, "2026-01-01T08:00:00.000000100Z"), (2, "2026-01-01T08:00:00.000000100Z")])
    assert read([(1, "2026-01-01T08:00:00.000000900Z"), (2, "2026-01-01T08:00:00.000000100Z")], mark)[0] == [
        1
    ]


@pytest.mark.parametrize("seed", range(40))
def test_each_version_of_each_row_is_delivered_once(seed):
    chance, table, mark, now = random.Random(seed), {}, Mark(), datetime(2026, 1, 1, tzinfo=UTC)
    late, ignores_since = chance.choice([0, 3]), chance.random() < 0.3
    incremental = Incremental("since", field="at", key="id", lag=late * HOUR)
    delivered = set()
    for _ in range(12):
        for _ in range(chance.randint(0, 4)):
            now += chance.randint(0, 1) * HOUR
            at = now - chance.randint(0, late) * HOUR
            key = chance.randrange(15)
            table[key] = max(at, table.get(key, at))
        window = Window(incremental, mark)
        lowest = None if ignores_since or not window.since else datetime.fromisoformat(window.since)
        rows = [
            {"id": key, "at": at.astimezone(timezone((key - 7) * HOUR)).isoformat()}
            for key, at in chance.sample(sorted(table.items()), len(table))
            if lowest is None or at >= lowest
        ]
        new = [(row["id"], datetime.fromisoformat(row["at"])) for row in window.new_rows(rows)]
        assert sorted(new) == sorted(set(table.items()) - delivered)
        delivered.update(new)
        mark = window.end()


def test_past_the_limit_rows_may_come_again_but_none_is_lost(monkeypatch):
    monkeypatch.setattr(increments, "MAX_REMEMBERED", 4)
    _, mark = read([(key, 5) for key in range(10)])
    again, _ = read([(key, 5) for key in range(11)], mark)
    assert (len(mark.delivered), len(again), again[-1]) == (4, 7, 10)


@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        ([(1, None)], {}, MCPOutputError, "must pick a number or a time"),
        ([(1, "01/02/2026")], {}, MCPOutputError, "must pick a number or a time"),
        ([(1, True)], {}, MCPOutputError, "must pick a number or a time"),
        ([(None, 1)], {}, MCPOutputError, "key='id' picks nothing"),
        ([(1, "2026-01-01T08:00:00Z"), (2, "2026-01-01T09:00:00")], {}, MCPOutputError, "with no zone"),
        ([(1, 1767225600)], {"lag": HOUR}, MCPConfigError, "lag must be a number"),
        ([(1, "2026-01-01")], {"lag": 5}, MCPConfigError, "lag must be a timedelta"),
        ([], {"lag": -HOUR}, MCPConfigError, "not below zero"),
        ([], {"start": "{{ ds }}"}, MCPConfigError, "not rendered"),
    ],
)
def test_what_has_no_certain_order_is_refused(rows, options, error, message):
    with pytest.raises(error, match=message):
        read(rows, **options)


def runs(incremental, *listings):
    """The ids that each run delivers, and what it sends."""
    mark, seen = Mark(), []
    for rows in listings:
        window = Window(incremental, mark)
        seen.append(([row["id"] for row in window.new_rows(rows)], window.sent))
        mark = window.end()
    return seen


@pytest.mark.parametrize(
    ("future", "first", "second"),
    [("9999-12-31", "2026-01-01", "2026-01-05"), (253402214400, 1767225600, 1767571200)],
)
def test_row_from_the_future_hides_nothing(future, first, second):
    rows = [{"id": 1, "at": future}, {"id": 2, "at": first}]
    seen = runs(Incremental("since", field="at", key="id"), rows, [*rows, {"id": 3, "at": second}])
    assert [ids for ids, _ in seen] == [[1, 2], [3]]


def test_late_row_and_second_edit_in_a_minute_come():
    first = {"id": 1, "at": "2026-01-01 08:01", "title": "a"}
    rows = [first | {"title": "b"}, {"id": 2, "at": "2026-01-01 08:00"}]
    seen = runs(Incremental("since", field="at", key="id"), [first], rows, rows)
    assert [ids for ids, _ in seen] == [[1], [1, 2], []]


@pytest.mark.parametrize(
    ("at", "format", "sent"),
    [
        ("2026-01-01T08:05:00+02:00", "updated >= '{:%Y-%m-%d %H:%M}'", "updated >= '2026-01-01 08:00'"),
        (41, "id >= {}", "id >= 41"),
        (1767225900000, "after:{:%Y/%m/%d}", "after:2026/01/01"),
        (1767225900000, lambda ms: ms // 1000, 1767225600),
    ],
)
def test_format_writes_the_watermark(at, format, sent):
    incremental = Incremental("query", field="at", key="id", format=format)
    assert runs(incremental, [{"id": 1, "at": at}], []) == [([1], None), ([], sent)]


@pytest.mark.parametrize(("start", "at"), [(1767225600, 1767225900000), ("2026-01-01", 1767225900)])
def test_units_that_differ_name_format(start, at):
    with pytest.raises(MCPConfigError, match="say with format"):
        read([(1, at)], start=start)


def test_edit_that_is_undone_within_a_minute_comes():
    listings = [[{"id": 1, "at": "2026-01-01 08:01", "state": state}] for state in "abaa"]
    assert [ids for ids, _ in runs(Incremental("since", field="at", key="id"), *listings)] == [[1]] * 3 + [[]]


def test_future_row_without_a_zone_hides_nothing_in_the_west():
    now = datetime.now(timezone(-8 * HOUR)).replace(tzinfo=None)
    rows = [{"id": n, "at": (now + n * HOUR).isoformat()} for n in (-1, 3, 0)]
    assert [ids for ids, _ in runs(Incremental("since", field="at", key="id"), rows[:2], rows)] == [
        [-1, 3],
        [0],
    ]


def test_row_whose_keys_cannot_be_sorted_is_delivered_once():
    incremental, rows = Incremental("since", field="at", key="id"), [{"id": 1, "at": 5, 2026: "x"}]
    window = Window(incremental, Mark())
    assert list(window.new_rows(rows)) == rows
    assert list(Window(incremental, window.end()).new_rows(rows)) == []
