"""One page is never passed off as the whole list."""

import pytest

from airflow_provider_mcp import MCPHook, Tool, parsers
from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.paging import PageNumber
from airflow_provider_mcp.paging.partial import selected_whole
from airflow_provider_mcp.results.shaping import Shaping
from tests.servers.scripted import text

PAGE = {"title": "Bug", "comments": [{"id": 1}, {"id": 2}]}


def select(source, more, takes="cursor", arguments=None, **options):
    tool = Tool("t", input_schema={"type": "object", "properties": {takes: {"type": "string"}}})
    shaping = Shaping(select=source, allow_partial=options.pop("allow_partial", False))
    return selected_whole(PAGE | more, shaping, tool, arguments, **options)


@pytest.mark.parametrize(
    "more",
    [
        {"next": "5"},
        {"next_cursor": "5"},
        {"pageInfo": {"hasNextPage": True}},
        {"total_count": 9},
        {"total": 9, "startAt": 0},
        {"last": False, "totalElements": 9},
        {"paging": {"page": 1, "pages": 5}},
        {"LastEvaluatedKey": {"id": 2}},
        {"truncated": True},
        {"status": "incomplete"},
    ],
    ids=str,
)
@pytest.mark.parametrize("source", ["comments", "comments[*].id", "length(comments)", "comments[-1]", None])
def test_dropping_the_sign_is_an_error(more, source):
    with pytest.raises(MCPOutputError, match=r"\.extract\(\).*allow_partial=True"):
        select(source, more, to_file=source is None)
    assert select(source, more, to_file=source is None, allow_partial=True)
    assert select(source, more, arguments={"per_page": 2}, to_file=source is None)


@pytest.mark.parametrize(
    ("source", "more", "takes"),
    [
        ("comments", {"next": "Tuesday"}, "repo"),
        ("comments", {"next": "Tuesday"}, "updated_after"),
        ("comments", {"next": None, "truncated": False}, "cursor"),
        ("comments", {"endCursor": "2", "hasNextPage": False}, "after"),
        ("comments", {"total": 250}, "cursor"),
        ("comments", {"labels": {"nodes": [1], "pageInfo": {"hasNextPage": True}}}, "cursor"),
        ("columns", {"columns": ["id"], "has_more": True}, "cursor"),
        ("title", {"next": "5"}, "cursor"),
        ("comments[0].id", {"next": "5"}, "cursor"),
        ("{rows: comments, go_on: next}", {"next": "5"}, "cursor"),
        (None, {"next": "5"}, "cursor"),
    ],
)
def test_what_is_no_sign_or_is_not_dropped_passes(source, more, takes):
    assert select(source, more, takes)


@pytest.mark.parametrize(
    ("source", "more"),
    [
        (
            "data.repo.issues.nodes",
            {"data": {"repo": {"issues": {"nodes": [1], "pageInfo": {"hasNextPage": True}}}}},
        ),
        ("hits.hits", {"hits": {"hits": [1], "total": {"value": 50}}}),
        ("comments", {"offset": "itrX/recY"}),
    ],
)
def test_sign_is_found_wherever_the_list_lies(source, more):
    with pytest.raises(MCPOutputError, match="one page of several"):
        select(source, more, "offset")


def test_rows_may_be_named_as_the_count_of_pages_is():
    with pytest.raises(MCPOutputError, match=r"pagination\.pages is 3 and 1 came"):
        select("pages", {"pages": [{"id": 1}], "pagination": {"page": 1, "pages": 3}})


TEXTS = [
    (parsers.Json(), '[{"id": "1"}, {"id": "2"}]'),
    (parsers.Table(), "| id |\n|---|\n| 1 |\n| 2 |"),
    (parsers.KeyValue(many=True), "id: 1\n\nid: 2"),
]
ROWS = [{"id": "1"}, {"id": "2"}]


@pytest.mark.parametrize(("parser", "data"), TEXTS, ids=repr)
@pytest.mark.parametrize("form", ["{note}\n\n{data}", "{data}\n\n{note}"])
def test_parser_does_not_drop_a_line_that_tells_of_more(server, conn, parser, data, form):
    said = {}
    server.add_tool(
        "list", lambda given: text(form.format(data=data, **said) if given.get("page") in (None, 1) else "")
    )
    more = ("Showing 2 of 900 results", "Showing 1-2 of 1,900", "(2 of 9 rows shown)", "Page 1 of 450")
    with MCPHook(conn).session() as session:
        for said["note"] in (*more, "More results available. Use cursor abc"):
            with pytest.raises(MCPOutputError, match="one page of several"):
                session.call_tool("list", parser=parser)
            with pytest.raises(MCPOutputError, match="one page of several"):
                list(session.iter_rows("list", parser=parser, rows="@", paging=None))
            assert session.call_tool("list", parser=parser, allow_partial=True).value == ROWS
            assert session.call_tool("list", {"limit": 2}, parser=parser).value == ROWS
        for said["note"] in ("Showing 2 of 2 results", "Showing first 2 of 2 rows", "Page 1 of 1"):
            assert session.call_tool("list", parser=parser).value == ROWS
        if parser.gives_list:
            said["note"] = more[0]
            assert list(session.iter_rows("list", parser=parser, rows="@", paging=PageNumber("page"))) == ROWS
