from datetime import datetime
from itertools import product

import pytest

from airflow_provider_mcp.incremental.window import position_of
from airflow_provider_mcp.results.times import read_date, read_datetime


def test_watermark_is_the_time_that_its_iso_spelling_says():
    clocks = ("T08:05", " 08:05:09", " 08:05:09,5", "T08:05:09.123456789")
    zones = ("", "Z", " Z", "UTC", " UTC", "+02", "-0330", " +02:00")
    for day, clock, zone in product(("2026-01-02", "2026/01/02"), clocks, zones):
        iso = f"2026-01-02{clock}{zone.strip().replace('UTC', 'Z')}"
        assert position_of(day + clock + zone).isoformat() == datetime.fromisoformat(iso).isoformat()


@pytest.mark.parametrize("read", [read_date, read_datetime])
@pytest.mark.parametrize("text", ["1801011200", "1801011200123", "20260131121500123", "2026-01-31-05:00"])
def test_long_number_or_a_day_with_a_zone_is_no_time(read, text):
    with pytest.raises(ValueError, match=text):
        read(text)


@pytest.mark.parametrize("text", ["20260131T121500", "2026-01-31t12:15", "2026-W05-6 12:15"])
def test_other_spellings_of_iso_8601_are_read(text):
    assert read_datetime(text) == datetime(2026, 1, 31, 12, 15)
