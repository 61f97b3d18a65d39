"""Dates and times, in the spellings that can only mean one day."""

from __future__ import annotations

import re
from datetime import date, datetime, time
from typing import TypeVar

# Not from the locale, so that every worker reads a text in the same way.
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {key: month for month, name in enumerate(_NAMES.split(), 1) for key in (name, name[:3])}
_MONTHS["sept"] = 9
_PART = r"(?:([0-9]{1,4})(?:st|nd|rd|th)?|([a-z]{3,9}))"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*+,? )?{_PART}[-/.,年 ]{{1,2}}{_PART}[-/.,月 ]{{1,2}}{_PART}日?"
)
_TIME = re.compile(
    r"(?:T|,? )([0-9]{1,2})(:[0-9]{2}(?::[0-9.,]++)?) ?([AP]M)? ?(Z|UTC|GMT|[-+][0-9:]{2,5})?$", re.IGNORECASE
)
_ISO_DAY = re.compile(r"\d{4}(-?)(?:\d\d\1\d\d|W\d\d(?:\1\d)?)(?:[Tt ]|$)")
_Day = TypeVar("_Day", bound=date)
# The spellings in which ``respelt`` can write another time.
YEAR_FIRST = re.compile(
    r"(?P<year>\d{4})[-/](?P<month>\d\d)[-/](?P<day>\d\d)"
    r"(?:[T ](?P<hour>\d\d):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d++)?)?"
    r"(?: ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?))?)?",
    re.ASCII,
)


def from_iso(kind: type[_Day], text: str) -> _Day:
    """``fromisoformat`` takes any character after the day, and so reads a long number as a time."""
    if not _ISO_DAY.match(text):
        raise ValueError(text)
    return kind.fromisoformat(text)


def read_date(text: str) -> date:
    """Return the day, or raise ``ValueError``."""
    try:
        return from_iso(date, text)
    except ValueError:
        moment = read_datetime(text)
    # Spreadsheets and some drivers write a date as its midnight. Any other time would be lost.
    if moment.time() != time() or moment.utcoffset():
        raise ValueError(text)
    return moment.date()


def read_datetime(text: str) -> datetime:
    """Return the time, or raise ``ValueError``."""
    try:
        return from_iso(datetime, text)
    except ValueError:
        text = " ".join(text.split())
    if not (clock := _TIME.search(text)):
        return datetime.combine(_day(text), time())
    hour, half, zone = int(clock[1]), clock[3], clock[4] or ""
    if half:
        if not 1 <= hour <= 12:
            raise ValueError(text)
        hour = hour % 12 + (12 if half.upper() == "PM" else 0)
    at = time.fromisoformat(f"{hour:02}{clock[2]}{'Z' if zone.isalpha() else zone}")
    return datetime.combine(_day(text[: clock.start()]), at)


def respelt(text: str, moment: datetime) -> str:
    """Change the digits and nothing else. What the spelling cannot hold is rounded down."""
    parts = YEAR_FIRST.fullmatch(text)
    assert parts
    for name, digits in parts.groupdict().items():
        if digits:
            text = (
                f"{text[: parts.start(name)]}{getattr(moment, name):0{len(digits)}}{text[parts.end(name) :]}"
            )
    return text


def _day(text: str) -> date:
    parts = [part for part in match.groups() if part] if (match := _DATE.fullmatch(text.lower())) else []
    days = set()
    # Year first, day first and month first: the text is read if those that are possible agree.
    for order in ((0, 1, 2), (2, 1, 0), (2, 0, 1)) if parts else ():
        year, month, day = (parts[index] for index in order)
        try:
            if len(year) == 4:
                days.add(date(int(year), _MONTHS.get(month) or int(month), int(day)))
        except ValueError:
            continue
    if len(days) != 1:
        raise ValueError(text)
    return days.pop()
