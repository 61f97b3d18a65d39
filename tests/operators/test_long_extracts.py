"""Extracts that are read again, that go on from a checkpoint, and that read each row's children."""

import json
import threading

import pytest

from airflow_provider_mcp import MCPExtractOperator, paging
from tests.dag_runs import new_dag
from tests.servers.issues import BY_CURSOR, Issues
from tests.servers.scripted import structured, text

pytestmark = pytest.mark.usefixtures("quick_retries")

REFUSED = text("no such cursor") | {"isError": True}
BUSY = text("Try again in 900 s") | {"isError": True}


def rows_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_list_that_moved_is_read_again(run_dag, conn, server):
    pages = iter(["ab", "bd", "ac", "bd", ""] + ["ab", "bd"] * 3)
    server.add_tool("list", lambda _: structured({"items": [{"id": one} for one in next(pages)]}))
    with new_dag() as dag:
        MCPExtractOperator(
            task_id="t", mcp_conn_id=conn, tool="list", rows="items[*].id", paging=paging.Offset("at")
        )
    assert run_dag(dag).value("t") == list("acbd")
    assert "a row of the page before" in run_dag(dag).error("t")


@pytest.mark.parametrize("meanwhile", ["nothing", "expired", "moved"])
def test_retry_goes_on_from_the_checkpoint(run_dag, conn, server, tmp_path, meanwhile):
    issues, path = Issues(server, 200), tmp_path / "a.jsonl"

    def fail(request):
        if meanwhile == "moved":
            del issues.rows[0]
        request.fail(-32603, "Internal error", status=500)

    def before_retry(context):
        if context["ti"].try_number == 2:
            server._scripts.clear()
            server.script("tools/call", *[lambda request: request.answer(REFUSED)] * (meanwhile == "expired"))

    server.script("tools/call", *[server.serve] * 90, fail, *[lambda request: request.drop()] * 200)
    with new_dag() as dag:
        MCPExtractOperator(
            task_id="t",
            mcp_conn_id=conn,
            tool="list_issues",
            arguments={"perPage": 2},
            rows="issues",
            paging=BY_CURSOR,
            output_path=str(path),
            retries=1,
            pre_execute=before_retry,
        )
    run = run_dag(dag)
    assert (run.tries("t"), rows_in(path), list(tmp_path.iterdir())) == (2, issues.rows, [path])
    has_started_again = "checkpoint's cursor has expired" in str(run.record("t")["warnings"])
    assert (has_started_again, len(server.calls) > 101) == (meanwhile != "nothing",) * 2


def test_last_try_leaves_no_checkpoint(run_dag, conn, server, tmp_path):
    server.add_tool("list", lambda given: structured({"items": [given["at"]]}) if given["at"] < 30 else BUSY)
    options = {"rows": "items", "paging": paging.Offset("at"), "retry_if": "contains(@, 'again in')"}
    with new_dag() as dag:
        MCPExtractOperator(
            task_id="t", mcp_conn_id=conn, tool="list", output_path=tmp_path / "a.jsonl", retries=1, **options
        )
    assert (run_dag(dag).tries("t"), len(server.calls), list(tmp_path.iterdir())) == (2, 33, [])


class TestChildren:
    @pytest.fixture
    def comments(self, server, conn):
        def serve(given):
            count = given["ticket"] if given["page"] > 0 else 0
            return structured({"items": [{"id": n} for n in range(count)][given["page"] * 2 - 2 :][:2]})

        server.add_tool("comments", serve)
        return lambda task_id, **options: MCPExtractOperator(
            task_id=task_id,
            mcp_conn_id=conn,
            tool="comments",
            rows="items",
            paging=paging.PageNumber("page"),
            **{"row_arguments": "{ticket: id}"} | options,
        )

    def test_every_page_of_every_parent_comes_in_order(self, run_dag, conn, server, comments, tmp_path):
        Issues(server, 5)
        with new_dag() as dag:
            listing = {"tool": "list_issues", "rows": "issues", "paging": BY_CURSOR}
            path = str(tmp_path / "tickets.parquet")
            tickets = MCPExtractOperator(task_id="tickets", mcp_conn_id=conn, output_path=path, **listing)
            comments("t", for_each=tickets.output)
            comments("none", for_each=[])
            comments("wrong", for_each=[{"id": 1}], row_arguments="id")
        run = run_dag(dag)
        assert run.value("t") == [{"id": n, "_parent": {"ticket": of}} for of in range(5) for n in range(of)]
        assert (run.value("none"), len(server.seen("initialize"))) == ([], 2)
        assert "must build an object of arguments" in run.error("wrong")

    def test_parents_are_read_at_once_and_one_that_fails_is_named(self, run_dag, server, comments):
        together = threading.Barrier(3, timeout=20)

        def serve(given):
            if given["page"] == 1:
                together.wait()
            return REFUSED if given["ticket"] == 2 else structured({"items": []})

        server.add_tool("comments", serve)
        with new_dag() as dag:
            comments("t", for_each=[{"id": n} for n in range(3)])
        assert "Row 2 of for_each: " in run_dag(dag).error("t")
