"""One page is never passed off as the whole list."""

import pytest

from airflow_provider_mcp import Tool
from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.paging.partial import selected_whole
from airflow_provider_mcp.results.shaping import Shaping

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
