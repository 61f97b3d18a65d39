"""Lists as real servers send them, through a real session."""

import pytest

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.exceptions import (
    MCPConfigError,
    MCPConnectionError,
    MCPOutcomeUnknownError,
    MCPOutputError,
)
from airflow_provider_mcp.paging import Cursor, Offset, PageNumber
from airflow_provider_mcp.paging.walk import PageWalk
from tests.servers.scripted import structured, text

pytestmark = pytest.mark.usefixtures("quick_retries")

CURSOR = Cursor("cursor", next="next")


def page(ids, **fields):
    return {"items": [{"id": one} for one in ids], **fields}


@pytest.fixture
def read(server, conn):
    def read(paging, pages, arguments=None, rows="items", **options):
        """``pages`` is a function of the arguments, or the answers in turn."""
        answers = None if callable(pages) else iter(pages)

        def answer(given):
            value = next(answers) if answers else pages(given)
            return value if "content" in value else structured(value)

        server.add_tool("list", answer)
        found = MCPHook(conn).iter_rows("list", arguments, rows=rows, paging=paging, **options)
        return "".join(row["id"] for row in found)

    return read


@pytest.mark.parametrize(
    ("paging", "pages", "sign"),
    [
        (Offset("at"), [page("ab", total=4), page("bd", total=4)], "a row of the page before"),
        (Offset("at"), [page("ab"), page("da"), page("")], "a row of the page before"),
        (Offset("at"), [page("ab"), page("de"), page("a"), page("")], "a row came on two pages"),
        (Offset("at"), [page("ab", total=5), page("de", total=4), page("f", total=5)], "fell from 5 to 4"),
        (CURSOR, [page("ab", hasNextPage=False, totalCount=7)], "totalCount has said 7"),
        (CURSOR, [page("ab", meta={"total": 7})], "meta.total has said 7"),
        (CURSOR, [page("a", next="x"), page("b", truncated=True)], "truncated is true"),
        (CURSOR, [page("a", next="x", status="incomplete"), page("b")], "status is incomplete"),
        (CURSOR, [page("a", incomplete_results=True)], "incomplete_results is true"),
        (CURSOR, [page("ab", totalCount="7")], "totalCount has said 7"),
        (CURSOR, [page("ab", count=7, next=None, previous=None)], "count has said 7"),
        (CURSOR, [page("ab", timed_out=True)], "timed_out is true"),
        (CURSOR, [{"items": [None], "data": 1, "errors": ["no"]}], "a row is null"),
        (Offset("at", step=4, total="n"), [page("ab", n=4), *[page("", n=4)] * 3], "has said 4"),
        (Offset("at"), [page("a", msg="ok"), page("", msg="No data, try again")], "'msg' tells of a fault"),
        (Offset("at"), [page("a"), page("", message="Quota exceeded")], "'message' tells of a fault"),
    ],
)
def test_sign_of_missing_rows_is_named(read, paging, pages, sign):
    with pytest.raises(MCPOutputError, match=sign):
        read(paging, pages)


def test_error_is_no_empty_page(read):
    with pytest.raises(Exception, match=r"Page 2: .*quota"):
        read(Offset("at"), [page("a"), {"error": "quota"}], rows="items || `[]`")


@pytest.mark.parametrize("name", ["id", "ticket_id", "issueId", "number"])
def test_edited_row_that_moved_is_known_by_its_id(read, name):
    pages = [
        {"items": [{name: n, "id": "x", "edits": edits} | {name: n} for n in ids]}
        for ids, edits in [("ab", 0), ("da", 1)]
    ]
    with pytest.raises(MCPOutputError, match=f"known by '{name}'"):
        read(Offset("at"), pages)


@pytest.mark.parametrize(("field", "key"), [("type", None), ("version", "[id, version]"), ("note", "`null`")])
def test_one_id_may_name_several_rows(read, field, key):
    pages = [{"items": [{"id": "a", field: n}]} for n in (1, 2)]
    assert read(Offset("at", key=key), [*pages, page("")]) == "aa"


def test_page_0_that_is_page_1_with_other_links_passes():
    def listing(link):
        return {"items": [{"name": name, "link": link + name} for name in "ab"]}

    walk = PageWalk(PageNumber("p"), "items", {})
    walk.take(listing("first"))
    assert not walk.has_other_rows(listing("second"))


def test_partial_list_can_be_allowed_and_a_fault_cannot(read):
    with pytest.raises(MCPOutputError, match="tells of a fault"):
        read(Offset("at"), [page("a"), page("", message="Rate limit exceeded")], allow_partial=True)
    assert (
        read(CURSOR, [page("ab", total=9, next="x"), page("b", truncated=True)], allow_partial=True) == "abb"
    )


@pytest.mark.parametrize(
    ("paging", "pages"),
    [
        (Offset("at"), [page("ab", total=2), page("c", total=1), page("", total=0)]),
        (Offset("at"), [page("ab", total=3), page("c", total=1), page("", total=0)]),
        (Offset("at"), [page("ab", total=3), page("c", total=3), page("", total=0)]),
        (Offset("at"), [page("abc"), page("", message="No more results")]),
        (Offset("at"), [page("abc"), page("", message="Found 0 items")]),
        (CURSOR, [page("abc", total=1500, currency="USD")]),
        (CURSOR, [{"items": [{"id": one, "amount": 5} for one in "abc"], "total": 15}]),
        (CURSOR, [page("ab", next="x", truncated=True), page("c", truncated=False)]),
        (CURSOR, [page("abc", next="x"), page("", next="x")]),
        (CURSOR, [page("a", next="x"), page("b", next="x"), page("c", next="x"), page("", next="x")]),
        (CURSOR, [page("ab", next=7), page("c", next=0), page("ab", next=7)]),
        (CURSOR, [page("abc", next="0"), page("abc", next="0")]),
        (CURSOR, [page("a", next=1), page("b", next=0), page("c")]),
    ],
)
def test_whole_list_passes(read, server, paging, pages):
    assert (read(paging, pages), len(server.calls)) == ("abc", len(pages))


@pytest.mark.parametrize("at", [2, 3])
def test_lost_page_of_a_scroll_is_never_passed_over(read, server, at):
    def lose(request):
        request.execute()
        request.drop()

    server.script("tools/call", *[server.serve] * (at - 1), lose)
    with pytest.raises(MCPOutputError, match="cursor has moved on"):
        read(CURSOR, [page(ids, next="x") for ids in ("a", "b", "c", "d", "")])


def test_cursor_goes_alone(read, server):
    pages = [page("a", next="x"), page("b")]
    assert read(Cursor("cursor", next="next", alone=True), pages, {"query": "q", "limit": 1}) == "ab"
    assert server.calls[1][1] == {"limit": 1, "cursor": "x"}


def test_hidden_rows_need_a_step(read):
    def serve(given):
        return page("a.b....c.d"[given["at"] :][:3].replace(".", ""))

    with pytest.raises(MCPOutputError, match="give Offset a step"):
        read(Offset("at"), serve)
    assert read(Offset("at", step=3), serve) == "abcd"
    with pytest.raises(MCPConfigError, match="must be the page's size"):
        read(Offset("at", step=5), serve, {"limit": 3})


@pytest.mark.parametrize("page_0", [page("ab"), page(""), text("page must be positive") | {"isError": True}])
def test_page_numbers_are_checked_for_a_page_0(read, page_0):
    pages = [page("ab"), page("c"), page(""), page("")]
    assert read(PageNumber("p"), lambda given: [page_0, *pages][given["p"]]) == "abc"
    with pytest.raises(MCPConfigError, match="Set first=0"):
        read(PageNumber("p"), lambda given: pages[given["p"]])


def test_outage_does_not_end_a_list_and_is_never_an_unknown_write(read, server):
    pages, outage = {None: page("a", next="x"), "x": page("b")}, [lambda request: request.drop()]
    server.script("tools/call", server.serve, *outage * 9)
    assert read(CURSOR, lambda given: pages[given.get("cursor")]) == "ab"
    server.script("tools/call", server.serve, *outage * 200)
    with pytest.raises(MCPConnectionError) as caught:
        read(CURSOR, lambda given: pages[given.get("cursor")])
    assert not isinstance(caught.value, MCPOutcomeUnknownError)


def test_scroll_that_the_caller_has_opened_is_read_to_its_end(read):
    pages = [page("ab", next="abc"), page("cd", next="abc"), page("", next="abc")]
    assert read(CURSOR, pages, {"cursor": "abc"}) == "abcd"
    assert read(CURSOR, pages[2:], {"cursor": "abc"}) == ""


def test_first_cursor_does_not_end_a_list_that_says_it_goes_on(read):
    assert read(CURSOR, [page("a", next="0", has_more=True), page("b")], {"cursor": "0"}) == "ab"


@pytest.mark.parametrize("key", ["idd", "[idd, kind]", "{a: idd}"])
def test_misspelt_key_is_refused(read, key):
    with pytest.raises(MCPOutputError, match="picks nothing from any row"):
        read(Offset("at", key=key), [page("ab"), page("bc"), page("")])


def test_row_without_a_key_does_not_hide_the_repeats_of_others(read):
    with pytest.raises(MCPOutputError, match="a row of the page before"):
        read(Offset("at", key="id"), [page(["a", None, "b"]), page("bc"), page("")])


def test_misspelt_field_of_the_rows_is_no_empty_list(read):
    with pytest.raises(MCPOutputError, match="reads 'idd', which the rows lack"):
        read(CURSOR, [page("ab")], rows="items[*].idd")
    assert read(CURSOR, [page("ab")], rows="items[?parent].parent") == ""
