from __future__ import annotations

import pytest

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers import Template

WEATHER = Template("Current weather in {location}:\nTemperature: {temperature:d}°F\nConditions: {conditions}")


@pytest.mark.parametrize(
    "text",
    [
        "Current weather in New York:\nTemperature: 72°F\nConditions: Partly cloudy",
        "Report\r\nCurrent weather in New York: \r\n  Temperature:\t72°F\r\nConditions: Partly cloudy\r\nBye",
        "current\xa0weather in New York：\nTemperature：72°F\nConditions：Partly cloudy",
        "Current weather in Oslo:\nunknown\nCurrent weather in New York:\nTemperature: 72°F\n"
        "Conditions: Partly cloudy",
    ],
)
def test_weather_report_becomes_fields(text):
    assert WEATHER(text) == {"location": "New York", "temperature": 72, "conditions": "Partly cloudy"}


@pytest.mark.parametrize(
    ("template", "text", "expected"),
    [
        ("{name} {age:d}", "People\nAda Lovelace 36", {"name": "Ada Lovelace", "age": 36}),
        ("of {a:f} and {b:f} is {sum:f}.", "Sum of 2 and -3.5 is -1.5.", {"a": 2.0, "b": -3.5, "sum": -1.5}),
        ("v{a:d}.{b:d}.{c:d}", "v1.20.3", {"a": 1, "b": 20, "c": 3}),
        ("{lat:f},{lon:f}", "at 40,3.7", {"lat": 40.0, "lon": 3.7}),
        ("{n:n} rows", "Read 1,234 rows", {"n": 1234}),
        ("Note: {note}\nBy: {by}", "Note:\nBy: Bo", {"note": "", "by": "Bo"}),
        ("{key}: {value}", "at 12:30: lunch", {"key": "at 12:30", "value": "lunch"}),
        ("{{{a:s}}} {} ({b})", "{x} skip this (y)", {"a": "x", "b": "y"}),
        ("気温：{気温:d}度", "東京 気温: ２２度", {"気温": 22}),
        ("\nid: {id}", "parent id: 1\nid: 2", {"id": "2"}),
    ],
)
def test_fields_are_read(template, text, expected):
    assert Template(template)(text) == expected


@pytest.mark.parametrize("number", ["72.5", "1,234", "1\xa0234", "1e3"])
@pytest.mark.parametrize("template", ["is {n:d}", "{n:d} now"])
def test_part_of_a_number_is_never_taken_for_it(template, number):
    with pytest.raises(MCPOutputError, match=r"field 'n' in match 1 is .* not a whole number"):
        Template(template)(f"It is {number} now")


def test_untyped_field_does_not_run_into_the_next_record():
    text = "Name: Ada\nName: Bo\nAge: 36"
    assert Template("Name: {name}\nAge: {age}", many=True)(text) == [{"name": "Bo", "age": "36"}]


@pytest.mark.parametrize(
    ("template", "text"),
    [("{k}={v:d};", "a=1; b=2;"), ("\n{k}={v:d}\n", "a=1\nb=2"), ("{k}={v}", "a=1\n\nb=2")],
)
def test_many_gives_every_record(template, text):
    assert Template(template, many=True, types={"v": int})(text) == [{"k": "a", "v": 1}, {"k": "b", "v": 2}]


def test_impossible_date_is_an_output_error():
    with pytest.raises(MCPOutputError, match="field 'day' cannot be read from 'on 2026-13-45'"):
        Template("on {day:ti}")("on 2026-13-45")


def test_long_line_that_nearly_matches_is_refused():
    # A backtracking search would not finish.
    with pytest.raises(MCPOutputError, match="matches nothing"):
        Template("{a} - {b} - {c} - {d};")("x - " * 50_000)
