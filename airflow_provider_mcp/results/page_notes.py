"""A line such as "Showing 20 of 900 results", by which a text says which part of a list it has."""

from __future__ import annotations

import re

_NUMBER, _RANGE = r"\d[\d,]{0,18}+", r"(?:[\d,]++ ?(?:-|–|to) ?)?"
_NOTE = re.compile(
    rf"[^\w\"']*+(?:(?:(?:showing|displaying) (?:[a-z]++ )?{_RANGE}|page |(?=.* shown\W*+$))"
    rf"(?P<part>{_NUMBER}) (?:[a-z]++ )??(?:out )?of (?P<whole>{_NUMBER})"
    r"|more (?:results|rows|items|records|pages) (?:are )?available\b)[^|\t\n]*+",
    re.IGNORECASE,
)
_MAX_CHARS = 200


def page_note(line: str) -> re.Match[str] | None:
    return _NOTE.fullmatch(line) if len(line) <= _MAX_CHARS else None


def note_of_more(text: str) -> str | None:
    """The first or the last line, if it says that the list goes on."""
    text = text.strip()
    for note in filter(None, map(page_note, (text.partition("\n")[0], text.rpartition("\n")[2]))):
        if not note["part"] or int(note["part"].replace(",", "")) < int(note["whole"].replace(",", "")):
            return note.string
    return None
