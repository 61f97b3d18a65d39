from datetime import datetime
from itertools import product

from airflow_provider_mcp.incremental.window import position_of


def test_watermark_is_the_time_that_its_iso_spelling_says():
    clocks = ("T08:05", " 08:05:09", " 08:05:09,5", "T08:05:09.123456789")
    zones = ("", "Z", " Z", "UTC", " UTC", "+02", "-0330", " +02:00")
    for day, clock, zone in product(("2026-01-02", "2026/01/02"), clocks, zones):
        iso = f"2026-01-02{clock}{zone.strip().replace('UTC', 'Z')}"
        assert position_of(day + clock + zone).isoformat() == datetime.fromisoformat(iso).isoformat()
