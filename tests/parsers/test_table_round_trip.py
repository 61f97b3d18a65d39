"""A table that a common library writes is read back right or refused, never misread."""

from __future__ import annotations

import contextlib
import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tabulate import tabulate

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.parsers import Table

BOXES = ["grid", "simple_grid", "fancy_grid", "double_grid", "outline", "rounded_outline", "psql", "pretty"]
CLOSED = [*BOXES, "rst"]
STYLES = [*CLOSED, "github", "pipe", "orgtbl", "presto", "simple", "plain", "tsv", ",", ";", "\t", "|"]
NAMES = ["id", "city", "AMOUNT", "unit price", "größe", "n"]
ORDINARY = st.sampled_from(["1", "-20", "3.25", "Oslo", "New York", "a=1,b=2", "2026-01-31", "é", "NULL"])
ODD = st.sampled_from(["", "", "-", "--", "1", "2 rows"]) | st.text('a1 ,;|"-+=:#東│', max_size=6).map(
    str.strip
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


@st.composite
def tables(draw, cells):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=2, max_size=4, unique=True))
    row = st.lists(cells, min_size=len(names), max_size=len(names))
    return names, draw(st.lists(row, min_size=1, max_size=4))


def render(style, names, rows):
    if len(style) > 1:
        return tabulate(rows, names, tablefmt=style, disable_numparse=True, stralign="left")
    written = io.StringIO()
    csv.writer(written, delimiter=style).writerows([names, *rows])
    return written.getvalue()


def records(names, rows):
    return [dict(zip(names, row, strict=True)) for row in rows]


@pytest.mark.parametrize("style", STYLES)
@seeded
@given(tables(ORDINARY))
def test_ordinary_table_is_read(style, table):
    assert Table()(render(style, *table)) == records(*table)


@pytest.mark.parametrize("style", STYLES)
@seeded
@given(tables(ORDINARY | ODD))
def test_odd_table_is_read_right_or_refused(style, table):
    names, rows = table
    if style in ("plain", "simple", "tsv") and not any(rows[-1]):
        return  # These write a last row of nulls as a line break, which leaves nothing to read.
    if style == "tsv" and any(not any(row) or '"' in "".join(row) for row in rows):
        return  # It writes a row of nulls as a blank line, and its bare quotes look like CSV's.
    if style in ("|", "plain") and all(cell and not cell.strip("-=+:") for cell in rows[0]):
        return  # A first row of dashes is, character for character, a rule under the header.
    if style == "rst":
        rows = [[row[0] or "..", *row[1:]] for row in rows]  # As it writes an empty first cell.
    with contextlib.suppress(MCPOutputError):
        assert Table()(render(style, names, rows)) == records(names, rows)


@pytest.mark.parametrize("style", [style for style in STYLES if len(style) > 1])
def test_numbers_aligned_at_the_right_or_the_point_are_read(style):
    rows = [["1", "Oslo", "19.5"], ["200", "New York", "3.125"]]
    assert Table()(tabulate(rows, NAMES[:3], tablefmt=style)) == records(NAMES[:3], rows)


@pytest.mark.parametrize("style", [*CLOSED, "github", "pipe"])
def test_table_cut_at_any_character_gives_no_damaged_row(style):
    rows = [["1", "Oslo", "1250"], ["2", "Lima", "3400"]]
    text = render(style, NAMES[:3], rows)
    for end in range(len(text)):
        with contextlib.suppress(MCPOutputError):
            read = Table()(text[:end])
            assert read == records(NAMES[:3], rows)[: len(read)], text[:end]
