"""An error that is not marked as one fails the call, and data that mentions errors does not."""

import json

import pytest

from airflow_provider_mcp import parsers
from airflow_provider_mcp.exceptions import MCPToolError
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.tool_result import ResultReader, read_resource_result


def said(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return ResultReader(None, tool_name="t").read({"content": [{"type": "text", "text": text}]})


ERRORS = [
    "Error: 403 Forbidden",
    "Failed to create the issue: no such project",
    "Traceback (most recent call last):\n  File x\nKeyError: 1",
    {"result": "Error: no such table"},
    {"success": False, "error": "no such list"},
    {"ok": False},
    {"error": "quota"},
    {"error": {"code": 404, "message": "gone"}, "items": [], "request_id": "a1"},
    {"error": "no such repo", "repo": "a/b"},
    {"status": "error", "message": "bad token"},
    {"statusCode": 403, "message": "Forbidden"},
    {"isError": True, "message": "no"},
    {"data": None, "errors": [{"message": "Unknown field"}]},
    {"data": {"repository": None}, "errors": [{"type": "NOT_FOUND"}]},
    {"errorMessages": ["Issue does not exist"], "errors": {}},
    {"errorMessages": [], "errors": {"summary": "required"}},
    {"object": "error", "status": 404, "code": "object_not_found", "message": "no", "request_id": "a1"},
    {"message": "Bad credentials", "documentation_url": "https://example.com"},
    {"Error": {"Code": "AccessDenied"}, "ResponseMetadata": {"HTTPStatusCode": 403}},
    {"__type": "ResourceNotFoundException", "message": "no table"},
    {"status": "error", "message": "bad", "correlationId": "x", "category": "AUTH"},
    [{"message": "Session expired", "errorCode": "INVALID_SESSION_ID"}],
    {"code": "42P01", "details": None, "hint": None, "message": "relation does not exist"},
    {"error": "timeout", "query": "select 1"},
    {"isError": True, "content": [{"type": "text", "text": "no"}]},
    "Request failed with status code 401",
    "ERROR 1146 (42S02): Table missing",
    "psycopg2.errors.UndefinedTable: no",
    "Error handling the request: no session",
]
DATA = [
    "The log has 3 errors. Error: disk full is the first.",
    "Error: none",
    "Error tracking is enabled for this project.",
    "Error handling in Rust\n\nA guide",
    {"data": {"count": 0}, "errors": [{"message": "One field is hidden"}]},
    "Standard error: 0.5",
    {"error": None, "rows": [1]},
    {"error": ""},
    {"error": 0.05},
    {"error": False, "message": "done"},
    {"id": 7, "status": "failed", "error": "timeout"},
    {"errors": [{"line": 3}]},
    {"data": {"a": 1}, "errors": []},
    {"code": 404},
    {"build": {"success": False}},
    [{"success": False, "error": "a row of a log"}],
]


@pytest.mark.parametrize("parser", [None, parsers.Text(), str.strip])
@pytest.mark.parametrize("value", ERRORS, ids=str)
def test_plain_error_fails_unless_fail_if_says_otherwise(value, parser):
    with pytest.raises(MCPToolError, match="fail_if='`false`'"):
        Shaping(parser).checked(said(value), ["repo"])
    assert Shaping(parser, fail_if="`false`").checked(said(value))


@pytest.mark.parametrize("value", DATA, ids=str)
def test_data_that_mentions_errors_passes(value):
    assert Shaping().checked(said(value)) == value


@pytest.mark.parametrize(
    "parser", [parsers.Lines(), parsers.Json(), parsers.Table(), parsers.Json(many=True), int]
)
def test_error_in_place_of_a_parsers_text_is_the_tools_failure(parser):
    with pytest.raises(MCPToolError, match="reads as an error"):
        Shaping(parser).checked(said("Error: no such table"))


def test_author_who_reads_the_error_gets_it():
    assert Shaping(parsers.Template("Error: {why}")).checked(said("Error: full")) == {"why": "full"}
    assert Shaping(select="ok").checked(said({"ok": False})) == {"ok": False}
    assert Shaping().checked(said({"ok": False}), until=Expression("ok", option="until")) == {"ok": False}
    log = read_resource_result({"contents": [{"uri": "a://log", "text": "Error: disk full"}]})
    assert Shaping().checked(log) == "Error: disk full"


@pytest.mark.parametrize(
    ("refusal", "options", "seconds"),
    [
        ('Error executing tool t: {"error": "rate_limited", "retry_after": 40}', {}, 40),
        ('{"error": "rate_limited", "details": {"retryAfterMs": "1500"}}', {}, 1.5),
        ('{"error": "rate_limited", "message": "Try again in 2 minutes."}', {}, 120),
        ('{"error": "rate_limited", "message": "Try again in 2026-01-02"}', {}, None),
        ('{"error": "rate_limited", "cool": 7, "retry_after": 1}', {"retry_after": "cool"}, 7),
        ({"code": -32000, "message": "no", "data": {"error": "rate_limited", "retry_after": 3}}, {}, 3),
        (
            {"code": -32000, "message": "rate limit: try in 900 s"},
            {"retry_if": "contains(@, 'rate limit')"},
            900,
        ),
    ],
)
def test_refusal_is_seen_with_the_wait_that_it_states(refusal, options, seconds):
    shaping = Shaping(**{"retry_if": "error == 'rate_limited'"} | options)
    assert shaping.refusal_in(refusal).seconds == seconds


def answer(said):
    return ResultReader(None, tool_name="t").read({"content": [{"type": "text", "text": said}]})


RPC_ERROR = {"code": -32603, "message": "Internal error", "data": None}


@pytest.mark.parametrize(
    ("retry_if", "options", "refusal", "others"),
    [
        (
            "status != 'ok'",
            {"parser": parsers.KeyValue()},
            answer("status: busy"),
            [answer("status: ok\nid: 7"), answer("Created"), "The disk is full", RPC_ERROR],
        ),
        (
            "status != 'ok'",
            {"parse_from": "value.body"},
            answer(json.dumps({"body": '{"status": "busy"}'})),
            [answer(json.dumps({"body": '{"status": "ok"}'})), answer('{"other": 1}')],
        ),
        ("!charged", {}, '{"charged": false}', ['{"charged": true}', RPC_ERROR | {"data": {"charged": 1}}]),
        (
            "id == `null`",
            {},
            answer('{"id": null}'),
            [answer('{"id": 7}'), answer("Created"), answer("[7]")],
        ),
        ("!starts_with(@, 'Sent')", {}, "Busy", ["Error executing tool t: Sent", answer('{"Sent": 1}')]),
        ("@ != 'ok'", {"parser": parsers.Lines()}, answer("busy"), [answer("ok")]),
        ("@ == 'busy' || !id", {}, answer("busy"), [answer("Created"), '{"id": 7}']),
        ("contains(@, 'busy') || !id", {}, answer('{"id": ""}'), [answer("Created"), answer("{}")]),
        ("status != 'ok' || contains(@, 'limit')", {}, "A limit", [answer("Created 7"), "Lost after commit"]),
        ("status != 'ok'", {}, '{"status": 429}', [answer('{"id": 7}'), answer("{}"), '{"error": "late"}']),
        ("@ != 'ok'", {}, answer("busy"), [answer('{"status": "ok"}'), answer("")]),
    ],
)
def test_negation_is_not_true_of_an_answer_that_it_cannot_read(retry_if, options, refusal, others):
    shaping = Shaping(retry_if=retry_if, **options)
    assert shaping.refusal_in(refusal)
    assert [shaping.refusal_in(other) for other in others] == [None] * len(others)
