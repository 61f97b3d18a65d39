import random

import pytest

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.paging import Cursor, Offset, PageNumber
from airflow_provider_mcp.paging import walk as paging_module
from airflow_provider_mcp.paging.signs import full_page_sign, missing_rows_sign
from airflow_provider_mcp.paging.walk import PageWalk


def walk(paging, serve, arguments=None, rows="items"):
    """``serve`` is a function of the arguments, or a list of pages. Return the rows and what was sent."""
    pages, found, sent = PageWalk(paging, rows, arguments or {}), [], []
    while not pages.is_over:
        sent.append(pages.arguments)
        found += pages.take(serve(pages.arguments) if callable(serve) else serve[len(sent) - 1])
    return found, sent


@pytest.mark.parametrize("end", [{"next": None}, {"next": ""}, {}])
def test_cursor_ends_on_nothing_and_goes_past_an_empty_page(end):
    pages = [
        {"items": [1], "next": "a"},
        {"items": [], "next": 0},
        {"items": [], "next": "b"},
        {"items": [2], **end},
    ]
    assert walk(Cursor("after", next="next"), pages, {"q": 1}) == (
        [1, 2],
        [{"q": 1}, {"q": 1, "after": "a"}, {"q": 1, "after": 0}, {"q": 1, "after": "b"}],
    )


def test_more_ends_a_list_whose_last_page_has_a_cursor():
    pages = [{"items": [1], "end": "a", "more": True}, {"items": [2], "end": "b", "more": False}]
    assert walk(Cursor("page.after", next="end", more="more"), pages, {"page": {"size": 1}}) == (
        [1, 2],
        [{"page": {"size": 1}}, {"page": {"size": 1, "after": "a"}}],
    )


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize(
    "ending", [{}, {"more": "more"}, {"total": "total"}, {"more": "more", "total": "total"}]
)
def test_every_row_comes_once_however_the_server_caps_its_pages(seed, ending):
    chance = random.Random(seed)
    rows, size, first = (
        list(range(chance.choice([0, 1, 2, 7, 30]))),
        chance.randint(1, 9),
        chance.randint(0, 1),
    )

    def page(start, count):
        return {"items": rows[start : start + count], "more": start + count < len(rows), "total": len(rows)}

    assert walk(Offset("at", **ending), lambda given: page(given["at"], chance.randint(1, 9)))[0] == rows
    numbered = PageNumber("page", first=first, **ending)
    assert walk(numbered, lambda given: page((given["page"] - first) * size, size))[0] == rows


def test_offset_starts_where_the_arguments_say():
    pages = [{"items": [3, 4], "total": "5"}, {"items": [5], "total": "5"}]
    assert walk(Offset("at", total="total"), pages, {"at": "2"}) == ([3, 4, 5], [{"at": 2}, {"at": 4}])


@pytest.mark.parametrize("ending", [{}, {"total": "data.total"}])
@pytest.mark.parametrize(
    "rows",
    [
        "data.items[?id > `6`].id",
        "data.items[?id > `6`].id || `[]`",
        "data.items[*].late",
        "data.items[].tags[]",
        "data | items[?id > `6`] | [*].id",
        "sort(data.items[?id > `6`].id)",
        "map(&id, data.items[?id > `6`])",
    ],
)
def test_pages_are_counted_before_rows_filters_them(rows, ending):
    items = [{"id": n, "late": n if n > 6 else None, "tags": [n] * (n > 6)} for n in range(10)]

    def page(start):
        return {"data": {"items": items[start : start + 3], "total": 10}}

    assert walk(Offset("at", **ending), lambda given: page(given["at"]), rows=rows)[0] == [7, 8, 9]
    assert walk(PageNumber("p", **ending), lambda given: page(given["p"] * 3 - 3), rows=rows)[0] == [7, 8, 9]


def test_offset_of_rows_that_were_taken_apart_is_refused():
    with pytest.raises(MCPOutputError, match="2 rows of 1 entries"):
        walk(Offset("at"), [{"items": [{"tags": [1, 2]}]}], rows="items[].tags[]")


def test_full_first_page_does_not_prove_its_total():
    pages = [{"items": [1, 2], "n": 2}, {"items": [3], "n": 1}, {"items": [], "n": 0}]
    assert walk(Offset("at", total="n"), pages, {"limit": 2})[0] == [1, 2, 3]
    assert walk(PageNumber("p", total="n"), [pages[0]] * 2, {"limit": 2})[0] == [1, 2]


@pytest.mark.parametrize("count", range(8))
def test_offset_that_counts_from_one_loses_no_row(count):
    def serve(given):
        return {"items": [{"id": n} for n in range(count)][max(given["at"] - 1, 0) :][:3], "total": count}

    assert {row["id"] for row in walk(Offset("at", total="total"), serve, {"at": 1})[0]} == set(range(count))
    if count > 3:
        with pytest.raises(MCPOutputError, match="start it at 1"):
            walk(Offset("at", total="total"), serve)


@pytest.mark.parametrize(
    ("paging", "page"),
    [
        (Cursor("cursor", next="next"), {"items": [], "cursor": "here", "next": None}),
        (PageNumber("p"), {"items": [], "total_pages": 1, "next_page": 2}),
    ],
)
def test_empty_list_is_no_error(paging, page):
    assert walk(paging, [page])[0] == []


def test_total_that_counts_pages_does_not_end_the_list():
    pages = [{"items": [1, 2, 3], "total": 2}, {"items": [4], "total": 2}, {"items": [], "total": 2}]
    assert walk(PageNumber("page", total="total"), pages)[0] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("paging", "pages", "message"),
    [
        (
            Cursor("c", next="n"),
            [{"items": [1], "n": "a"}, {"items": [2], "n": "b"}, {"items": [3], "n": "a"}],
            "cursor 'a' comes again",
        ),
        (Cursor("c", next="n"), [{"items": [1], "n": "a"}, {"items": [1], "n": "b"}], "same as page 1"),
        (
            Cursor("c", next="nxt"),
            [{"items": [1], "next_cursor": "a"}],
            "no cursor, though next_cursor is set",
        ),
        (
            Cursor("c", next="nxt", more="m"),
            [{"items": [1], "m": True}],
            "no cursor, though more='m' is true",
        ),
        (
            Cursor("c", next="n", more="mor"),
            [{"items": [1], "n": "a", "more": True}],
            "must be true or false",
        ),
        (PageNumber("p"), [{"items": [1]}, {"items": [2]}, {"items": [2]}], "same as page 2"),
        (PageNumber("p", more="mor"), [{"items": [1], "more": True}], "must be true or false"),
        (PageNumber("p", total="t"), [{"items": [1], "t": 3}, {"items": [], "t": 3}], "after 1 rows.*said 3"),
        (PageNumber("p", total="n"), [{"items": [1], "n": 1, "hasMore": True}], "though hasMore is true"),
        (Offset("o", total="t", more="m"), [{"items": [1], "t": 3, "m": False}], "after 1 rows.*said 3"),
        (Offset("o", total="t"), [{"items": [1], "t": 3}, {"items": [3], "t": 2}, {"items": []}], "said 3"),
        (Offset("o", total="totl"), [{"items": [1], "total": 3}], "must pick a number"),
        (Offset("o", more="m"), [{"items": [], "m": True}], "cannot advance"),
        (Cursor("cursor", next="next_cursor"), [{"items": [1], "cursor": 96}], "though cursor is set"),
        (PageNumber("p"), [{"items": [1]}, {"items": [], "total_pages": 5}], "total_pages is 5 and 1 came"),
        (PageNumber("p"), [{"items": [], "has_more": True}], "empty, though has_more is true"),
        (None, [{"item": [1]}], r"picks null. .* \|\| `\[\]`"),
        (None, [{"items": {"rows": [1]}}], "a list under 'rows'"),
        (None, ["Error: no such table"], "Error: no such table"),
    ],
)
def test_rows_that_may_be_missing_are_an_error(paging, pages, message):
    with pytest.raises(MCPOutputError, match=message):
        walk(paging, pages)


def test_endless_list_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(paging_module, "MAX_PAGES", 5)
    with pytest.raises(MCPOutputError, match="limit of 5 pages"):
        walk(PageNumber("p"), lambda given: {"items": [given["p"]]})


@pytest.mark.parametrize(
    "build",
    [
        lambda: Cursor("", next="a"),
        lambda: Cursor("a", next=None),
        lambda: Offset("a", more="b == true"),
        lambda: PageNumber("a", first="1"),
        lambda: PageWalk("cursor", "@", {}),
        lambda: PageWalk(PageNumber("page"), "@", {"page": 2}),
    ],
)
def test_wrong_options_are_refused(build):
    with pytest.raises(MCPConfigError):
        build()


@pytest.mark.parametrize(
    ("value", "sign"),
    [
        (
            {"issues": [1], "pageInfo": {"hasNextPage": True, "endCursor": "a"}},
            "pageInfo.hasNextPage is true",
        ),
        ({"values": [1], "isLast": False}, "isLast is false"),
        ({"members": [1], "response_metadata": {"next_cursor": "a"}}, "response_metadata.next_cursor is set"),
        ({"items": [1, 2], "total_count": 230}, "total_count is 230 and 2 came"),
        ({"items": [1, 2], "total": 230, "limit": 2}, "total is 230 and 2 came"),
        ({"items": [1, 2], "total": 230}, None),
        ({"items": [1], "next_cursor": "a", "has_more": False}, None),
        ({"items": [1], "next_cursor": ""}, None),
        ({"items": [{"has_more": True}]}, None),
        ({"next_page": "chapter 2"}, None),
    ],
)
def test_only_a_plain_next_page_is_named(value, sign):
    assert str(missing_rows_sign(value)) == str(sign)


def test_full_page_is_named():
    assert "perPage=50" in full_page_sign(50, {"perPage": 50})
    assert full_page_sign(49, {"perPage": 50}) is full_page_sign(50, {"issue": 50}) is None


def test_row_that_comes_twice_is_found_among_those_on_disk(monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.paging.repeats._MAX_HELD", 30)
    pages = [{"items": [{"id": n} for n in range(start, start + 20)]} for start in range(0, 200, 20)]
    assert len(walk(Offset("at"), [*pages, {"items": []}])[0]) == 200
    with pytest.raises(MCPOutputError, match="a row came on two pages"):
        walk(Offset("at"), [*pages, {"items": [{"id": 47}]}, {"items": []}])
