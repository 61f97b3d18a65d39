import json

import pytest

from airflow_provider_mcp import MCPHook, parsers
from airflow_provider_mcp.cli.guessing import MAX_CALLS
from airflow_provider_mcp.paging import Cursor, Offset, PageNumber
from benchmarks.paged_tools import answer, row
from tests.dag_runs import new_dag
from tests.servers.scripted import structured, text

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
ALL = [row(number) for number in range(23)]


@pytest.fixture
def serve(server):
    def add(handler, **properties):
        schema = {"type": "object", "properties": properties}
        server.add_tool("list", handler, schema, annotations={"readOnlyHint": True})

    return add


@pytest.fixture
def paged(serve):
    def add(argument, kind, shape, total=23, **properties):
        def handle(given):
            return answer(kind, shape, given.get(argument), given.get("limit", 5), total)

        serve(handle, **{argument: STRING if kind in ("token", "last_id") else INTEGER} | properties)

    return add


@pytest.fixture
def extract(cli, conn):
    def run(*words):
        code, out, err = cli("extract", conn, "list", *words)
        assert code == 0, err
        return out

    return run


def task_in(out):
    names = {}
    exec(out[out.index("\nfrom airflow") :], names)
    return names["rows"]


def rows_of(task):
    hook = MCPHook(task.mcp_conn_id)
    return list(
        hook.iter_rows("list", task.arguments, rows=task.rows, paging=task.paging, parser=task.parser)
    )


@pytest.mark.parametrize(
    ("argument", "kind", "shape", "paging"),
    [
        (
            "after",
            "token",
            "graphql",
            Cursor("after", next="pageInfo.endCursor", more="pageInfo.hasNextPage"),
        ),
        ("offset", "token", "airtable", Cursor("offset", next="offset")),
        (
            "starting_after",
            "last_id",
            "stripe",
            Cursor("starting_after", next="data[-1].id", more="has_more"),
        ),
        ("starting_after", "last_id", "array", Cursor("starting_after", next="[-1].id")),
        ("cursor", "integer", "redis", Cursor("cursor", next="cursor", more="cursor != `0`")),
        ("cursor", "token", "csv", Cursor("cursor", next="[-1].cursor")),
        ("continue", "token", "yaml", Cursor("continue", next="metadata.continue")),
        ("page", "page1", "search", PageNumber("page", total="total_count")),
        ("page", "page1", "commit", PageNumber("page")),
        ("page", "page0", "python", PageNumber("page", first=0)),
        ("offset", "page0", "blocks", PageNumber("offset", first=0)),
        ("offset", "offset", "counted", Offset("offset")),
        ("offset", "offset", "markdown", Offset("offset")),
        ("start_at", "offset", "jira", Offset("start_at", total="total")),
        ("start_at", "offset", "desk", Offset("start_at", more="isLastPage == `false`")),
    ],
)
@pytest.mark.parametrize("seen", [23, 4])
def test_printed_options_get_every_row(paged, extract, argument, kind, shape, paging, seen):
    paged(argument, kind, shape, seen, limit=INTEGER)
    out = extract()
    paged(argument, kind, shape, limit=INTEGER)
    task = task_in(out)
    assert "NOT PROVEN" not in out
    assert (task.paging, task.arguments) == (paging, None)
    assert [each if isinstance(each, str) else each["id"] for each in rows_of(task)] == [r["id"] for r in ALL]


def test_printed_code_runs_as_a_dag_and_renders_no_text(paged, extract, server, run_dag, monkeypatch):
    paged("after", "token", "graphql", query=STRING, api_token=STRING)
    out = extract("query={{ 6 * 7 }}'\n\"", "api_token=hunter2-hunter2")
    assert "hunter2" not in out
    assert "Row 4" in out
    monkeypatch.setenv("AIRFLOW_VAR_MCP_API_TOKEN", "hunter2-hunter2")
    with new_dag() as dag:
        task_in(out)
    assert run_dag(dag).value("list") == ALL
    assert {(given["query"], given["api_token"]) for _, given in server.calls} == {
        ("{{ 6 * 7 }}'\n\"", "hunter2-hunter2")
    }


@pytest.mark.parametrize("hints", [{}, {"idempotentHint": True}, {"destructiveHint": True}])
def test_tool_that_may_write_is_called_only_if_vouched_for(cli, conn, server, extract, hints):
    server.add_tool("list", lambda _: text("[1, 2]"), annotations=hints)
    code, out, err = cli("extract", conn, "list")
    assert (code, out, server.calls) == (2, "", [])
    assert "add --idempotent" in err
    assert task_in(extract("--idempotent")).idempotent is True


def test_nested_argument_is_named_with_a_dot(serve, extract):
    serve(
        lambda given: answer("offset", "array", given["query"].get("skip"), 5, 23),
        query={"type": "object", "properties": {"skip": INTEGER, "word": STRING}},
    )
    task = task_in(extract('query={"word": "a"}'))
    assert (task.paging, task.arguments) == (Offset("query.skip"), {"query": {"word": "a"}})


def test_given_page_is_where_the_list_starts(paged, extract):
    paged("page", "page1", "search")
    out = extract("page=2")
    assert "starts at the 'page' that you gave" in out
    assert rows_of(task_in(out)) == ALL[5:]


def test_ignored_arguments_are_no_proof_and_calls_are_bounded(serve, extract, server):
    def handle(_):
        rows = [each | {"age": len(server.calls)} for each in ALL]
        return structured({"items": rows} | {f"next_{letter}": letter for letter in "abcdefghijklmnopqrst"})

    serve(handle, page=INTEGER, cursor=STRING, limit=INTEGER)
    out = extract()
    assert "# NOT PROVEN: the tool seems to page by 'cursor', 'page'" in out
    assert task_in(out).paging is None
    assert len(server.calls) == MAX_CALLS


@pytest.mark.parametrize("total", [0, 1])
@pytest.mark.parametrize("shape", ["array", "okta"])
def test_too_few_rows_are_no_proof(paged, extract, total, shape):
    paged(*(("page", "page1") if shape == "array" else ("after", "token")), shape, total)
    out = extract()
    assert "NOT PROVEN" in out
    assert "match more rows" in " ".join(out.replace("#", "").split())
    assert (task_in(out).paging is None) == (shape == "array" and not total)


@pytest.mark.parametrize(
    ("result", "doubt"),
    [
        ({"items": ALL, "has_more": True}, "more rows may follow"),
        ({"ids": [1, 2], "names": ["a", "b"]}, "a list for each column"),
        ({"temperature": 3}, "no list of rows"),
        (row(1), "may itself be one row"),
    ],
)
def test_doubt_is_in_the_code(serve, extract, result, doubt):
    serve(lambda _: text(json.dumps(result)))
    assert any(doubt in line for line in extract().splitlines() if line.startswith("# NOT PROVEN"))


def test_one_block_with_one_row_is_a_list(serve, extract):
    serve(lambda _: text('{"id": 1}'))
    assert task_in(extract()).parser == parsers.Json(many=True)


def test_total_that_the_server_does_not_deliver_is_kept_and_doubted(serve, extract):
    serve(
        lambda given: structured({"total_count": 99, "items": ALL[given.get("skip", 0) :][:5]}), skip=INTEGER
    )
    out = extract()
    assert "NOT PROVEN: the last of 99 rows did not come" in out
    assert task_in(out).paging.total == "total_count"


def test_last_page_that_repeats_is_doubted(serve, extract):
    serve(lambda given: answer("page1", "array", min(given.get("page", 1), 5), 5, 23), page=INTEGER)
    assert "NOT PROVEN: a far page still has rows" in extract()


@pytest.mark.parametrize(
    "words", [("--regex", r"n=(?P<n>\d+)"), ("--template", "n={n}"), ("--parser", "key-value")]
)
def test_named_parser_is_printed(serve, extract, words):
    serve(lambda _: text("n=1\n\nn=2"))
    assert rows_of(task_in(extract(*words, "--many", "--type", "n=int"))) == [{"n": 1}, {"n": 2}]


def test_server_text_is_inert_and_stays_a_literal(serve, extract):
    odd = "[/b]\x1b[2J\u202e'\"`{{ x }}\nraise SystemExit"

    def handle(given):
        if not 0 < given.get("page", 1) < 99:
            return text(odd) | {"isError": True}
        return structured({odd: [{odd: odd, "id": given.get("page", 1)}] if given.get("page", 1) < 3 else []})

    serve(handle, page=INTEGER)
    out = extract()
    assert all(line.isprintable() for line in out.split("\n"))
    assert out.count("[/b]") >= 4
    assert rows_of(task_in(out)) == [{odd: odd, "id": 1}, {odd: odd, "id": 2}]


def test_no_credential_is_printed(cli, connect, server, serve):
    key = "s3cret-s3cret"
    serve(
        lambda given: structured({"rows": [{"echo": json.dumps(given)}]}),
        note=STRING,
        auth={"type": "object"},
    )
    words = (f"note=a {key}", 'auth={"password": "open-sesame-1"}')
    code, out, err = cli("extract", connect(server.url, password=key), "list", *words)
    assert code == 0
    assert key not in out + err
    assert "sesame" not in out + err
    code, out, _ = cli("extract", f"{server.url}?key={key}", "list")
    assert key not in out
    assert task_in(out).mcp_conn_id == "mcp_default"


def test_failure_of_the_first_call_is_the_commands_error(cli, conn, serve):
    serve(lambda _: text("no such table") | {"isError": True})
    code, out, err = cli("extract", conn, "list")
    assert (code, out) == (2, "")
    assert err.splitlines()[-1].count("Tool 'list'") == 1
    assert "no such table" in err


def test_page_before_the_one_given_is_a_doubt(serve, extract):
    serve(lambda given: structured({"items": ALL[given["page"] * 5 :][:5]}), page=INTEGER)
    assert "NOT PROVEN: page=0 gives other rows" in extract("page=1")
    assert "NOT PROVEN" not in extract("page=0")


def test_cursor_that_forbids_the_filter_goes_alone(serve, extract):
    def handle(given):
        if "cursor" in given and "query" in given:
            return text("query cannot be combined with cursor") | {"isError": True}
        start = int(given.get("cursor", 0))
        return structured({"items": ALL[start : start + 5], "next_cursor": str(start + 5) * (start < 20)})

    serve(handle, cursor=STRING, query=STRING)
    task = task_in(extract("query=a"))
    assert (task.paging, rows_of(task)) == (Cursor("cursor", next="next_cursor", alone=True), ALL)


def test_rows_that_are_hidden_after_the_limit_get_a_step(serve, extract):
    visible = [one for number, one in enumerate(ALL) if number % 3 != 1]

    def handle(given):
        page = ALL[given.get("offset", 0) :][: given["limit"]]
        return structured({"items": [one for one in page if one in visible]})

    serve(handle, offset=INTEGER, limit=INTEGER)
    task = task_in(extract("limit=6"))
    assert (task.paging, rows_of(task)) == (Offset("offset", step=6), visible)
