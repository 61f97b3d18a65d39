import asyncio
import itertools
import json

import pytest
from airflow.sdk import Asset, task

from airflow_provider_mcp import Incremental, MCPExtractOperator, MCPHook, paging, parsers
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError, MCPToolError
from airflow_provider_mcp.operators import extract as extract_module
from tests.dag_runs import clear_and_run, new_dag, serialized
from tests.servers.issues import BY_CURSOR, Issues
from tests.servers.scripted import text

pytestmark = pytest.mark.usefixtures("quick_retries")

SINCE = Incremental("since", field="at", key="id", start=1)


@pytest.fixture
def issues(server):
    return Issues(server, 230)


@pytest.fixture
def extract(conn, run_dag):
    def build(dag_id=None, **options):
        defaults = {"tool": "list_issues", "rows": "issues", "paging": BY_CURSOR}
        with new_dag(dag_id) as dag:
            MCPExtractOperator(task_id="t", mcp_conn_id=conn, **defaults | options)
        return dag

    return build


def ids(run):
    assert run.state == "success"
    return [row["id"] for row in run.value("t")]


def test_every_page_comes_on_one_session_through_faults(run_dag, extract, issues, server):
    limited = text("rate limit") | {"isError": True}
    server.script(
        "tools/call", server.serve, lambda request: request.drop(), lambda request: request.answer(limited)
    )
    run = run_dag(extract(retry_if="contains(@, 'rate limit')"))
    assert ids(run) == list(range(230))
    assert len(server.seen("initialize")) == len(server.seen("tools/list")) == 1
    record = run.record("t")
    assert (record["kind"], record["extract"]["rows"], record["extract"]["pages"]) == ("extract", 230, 5)
    assert [bool(attempt["error"]) for attempt in record["attempts"]] == [False, True, True]


def test_parser_and_fail_if_apply_to_each_page(run_dag, extract, server, tmp_path):
    pages = ["id,name\n1,a\n", "id,name\n2,stop\n", ""]
    server.add_tool("csv", lambda given: text(pages[given["page"] - 1]))
    options = {"tool": "csv", "rows": "@", "paging": paging.PageNumber("page"), "parser": parsers.Table()}
    assert ids(run_dag(extract(**options))) == ["1", "2"]
    run = run_dag(extract(**options, fail_if="[?name == 'stop']", output_path=tmp_path / "a.jsonl"))
    assert run.error("t").startswith("MCPToolError: Page 2: Tool 'csv'")
    assert run.record("t")["extract"]["rows"] == 1
    assert not list(tmp_path.iterdir())


def test_file_is_the_value_and_the_outlets_event(run_dag, extract, issues, tmp_path):
    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session

    def events(dag):
        with create_session() as session:
            return [event.extra for event in session.query(AssetEvent).filter_by(source_dag_id=dag.dag_id)]

    path = tmp_path / "a.jsonl"
    options = {"output_path": str(path), "outlets": [Asset(tmp_path.name)], "skip_if_empty": True}
    run = run_dag(dag := extract(**options))
    assert run.value("t") == {"uri": f"file://{path}", "rows": 230, "pages": 5, "bytes": path.stat().st_size}
    assert [json.loads(line) for line in path.read_text().splitlines()] == issues.rows
    assert events(dag) == [{"uri": f"file://{path}", "rows": 230}]

    issues.rows.clear()
    path.unlink()
    run = run_dag(dag := extract(**options))
    assert (run.instances["t", -1].state, events(dag), list(tmp_path.iterdir())) == ("skipped", [], [])
    assert run.record("t")["extract"]["rows"] == 0
    assert run_dag(extract()).value("t") == []


def test_too_many_rows_for_xcom_name_output_path(run_dag, extract, issues, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.operators.extract_run.MAX_XCOM_MEGABYTES", 0.001)
    assert "Set output_path" in run_dag(extract()).error("t")


def test_one_page_of_several_is_never_silent(run_dag, extract, issues, server, conn):
    assert "pageInfo.hasNextPage is true" in run_dag(extract(paging=None)).error("t")
    server.add_tool("top", lambda _: text("[1, 2]"), {"properties": {"limit": {"default": 2}}})
    assert "limit=2" in run_dag(extract(tool="top", rows="@", paging=None)).record("t")["warnings"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "marks the tool as destructive"),
        (
            {"idempotent": True, "paging": paging.Cursor("aftr", next="a")},
            "no argument 'aftr'. Did you mean 'after'?",
        ),
        (
            {"idempotent": True, "incremental": Incremental("snce", field="at", key="id")},
            "no argument 'snce'",
        ),
        ({"idempotent": True, "incremental": SINCE, "arguments": {"since": 3}}, "leave it out"),
    ],
)
def test_wrong_task_calls_nothing(run_dag, extract, server, options, message):
    Issues(server, 1, annotations={"destructiveHint": True})
    assert message in run_dag(extract(**options)).error("t")
    assert not server.calls


def test_tool_that_says_it_is_not_read_only_is_not_taken_for_a_list(run_dag, extract, server, conn):
    Issues(server, 1, annotations={"readOnlyHint": False, "destructiveHint": False})
    assert "marks the tool as not read-only" in run_dag(extract()).error("t")
    with pytest.raises(MCPConfigError, match="set idempotent=True"):
        list(MCPHook(conn).iter_rows("list_issues", rows="issues", paging=None))
    assert not server.calls


def test_hook_takes_every_option_that_reads_a_result(conn, server):
    said = iter(["busy", 'Rows: {"rows": [1], "ok": true}', 'Rows: {"rows": [2], "ok": false}'] * 2)
    server.add_tool("list", lambda _: text(next(said)), annotations={"readOnlyHint": True})
    reading = {
        "parser": parsers.Json(),
        "parse_from": "text",
        "retry_if": "@ == 'busy'",
        "fail_if": "!ok",
        "select": "rows",
    }
    hook = MCPHook(conn)
    for rows in (
        lambda: hook.call_tool("list", **reading).value,
        lambda: list(hook.iter_rows("list", paging=None, **reading)),
    ):
        assert rows() == [1]
        with pytest.raises(MCPToolError, match="fail_if"):
            rows()


class TestIncrements:
    @pytest.fixture
    def dag(self, extract, tmp_path):
        return lambda **options: extract(tmp_path.name, incremental=SINCE, **options)

    @staticmethod
    def variables():
        from airflow.models import Variable

        return Variable

    def test_later_runs_get_only_what_is_new(self, run_dag, dag, issues, server):
        assert ids(run_dag(dag())) == list(range(1, 230))
        assert ids(run_dag(dag(arguments={"perPage": 7}))) == []
        issues.rows += [{"id": "new", "at": 300}, {"id": "tie", "at": 229}]
        issues.rows[5]["at"] = 250
        run = run_dag(dag())
        assert (ids(run), server.calls[-1][1]) == ([5, "new", "tie"], {"since": 229})
        summary = run.record("t")["extract"]
        assert (summary["since"], summary["watermark"], summary["dropped"]) == (229, 300, 1)
        assert json.loads(self.variables().get(summary["variable"])) == {"version": 1, "watermark": 300}
        assert len(ids(run_dag(dag(arguments={"repo": "other"})))) == 231

    def test_failed_run_loses_nothing(self, run_dag, dag, issues, server):
        def fail(*_, **__):
            raise RuntimeError("after the output was complete")

        server.script(
            "tools/call", server.serve, lambda request: request.answer(text("no") | {"isError": True})
        )
        assert run_dag(dag()).state == "failed"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(extract_module, "tell_outlets", fail)
            assert run_dag(dag()).state == "failed"
        assert len(ids(run_dag(dag()))) == 229

    def test_clear_reads_its_own_window_and_leaves_the_watermark(self, run_dag, dag, server):
        issues = Issues(server, 3)
        run_dag(dag())
        issues.rows += [{"id": "tie", "at": 2}, {"id": "own", "at": 5}]
        second = run_dag(dag())
        issues.rows.append({"id": "later", "at": 9})
        assert ids(run_dag(dag())) == ["later"]
        assert ids(clear_and_run(dag(), second)) == ids(second) == ["tie", "own"]
        assert ids(run_dag(dag())) == []

    def test_person_can_lower_delete_or_spoil_the_watermark(self, run_dag, dag, server):
        issues, variables = Issues(server, 4), self.variables()
        name = run_dag(dag()).record("t")["extract"]["variable"]
        issues.rows.append({"id": 4, "at": 4})
        second = run_dag(dag())
        variables.set(name, '{"version": 1, "watermark": 2}')
        assert ids(clear_and_run(dag(), second)) == [4]
        assert ids(run_dag(dag())) == [2, 3, 4]
        variables.set(name, "yesterday")
        assert f"the Variable {name} cannot be read. To read from the start" in run_dag(dag()).error("t")
        variables.delete(name)
        assert ids(run_dag(dag())) == [1, 2, 3, 4]

    def test_fixed_path_never_replaces_earlier_rows(self, run_dag, dag, issues, tmp_path):
        path = tmp_path / "a.jsonl"
        first = run_dag(dag(output_path=str(path)))
        assert "Put {{ run_id }} in output_path" in run_dag(dag(output_path=str(path))).error("t")
        assert len(path.read_text().splitlines()) == 229
        assert clear_and_run(dag(output_path=str(path)), first).value("t")["rows"] == 229

    def test_argument_that_differs_in_each_run_is_refused(self, run_dag, dag, server):
        Issues(server, 2)
        assert "an argument has run_id" in run_dag(dag(arguments={"repo": "{{ run_id }}"})).error("t")
        runs = [run_dag(dag(arguments={"repo": name})) for name in "abc"]
        assert [run.state for run in runs] == ["success", "success", "failed"]
        assert "the arguments differ in each run" in runs[2].error("t")

    def test_filter_that_is_called_as_a_size_makes_another_source(self, run_dag, dag, server):
        Issues(server, 3)
        server.tools["list_issues"]["inputSchema"]["properties"]["size"] = {}
        runs = [run_dag(dag(arguments=arguments)) for arguments in ({}, {"size": "large"})]
        assert list(map(ids, runs)) == [[1, 2], [1, 2]]

    def test_field_that_always_differs_can_be_left_out(self, run_dag, dag, server):
        issues, rows = Issues(server, 2), "issues[*].merge(@, {link: `null`})"
        issues.rows[1]["link"] = "first"
        assert ids(run_dag(dag(rows=rows))) == [1]
        issues.rows[1]["link"] = "second"
        assert ids(run_dag(dag(rows=rows))) == []

    def test_many_ties_fit_the_tasks_state(self, run_dag, dag, server):
        issues = Issues(server)
        issues.rows = [{"id": n, "at": 1} for n in range(6000)]
        options = {"arguments": {"perPage": 9000}, "rows": "issues"}
        run_dag(dag(**options))
        issues.rows.append({"id": "new", "at": 1})
        second = run_dag(dag(**options))
        assert ids(clear_and_run(dag(**options), second)) == ids(second) == ["new"]


def test_catalog_checks_an_extract_and_makes_no_new_version(run_dag, issues, locked):
    def build(**options):
        with new_dag("from_catalog") as dag:
            options = {"task_id": "t", "rows": "issues", "paging": BY_CURSOR} | options
            locked().list_issues.override(**options).extract(repo="shop")
        return dag

    assert len(ids(run_dag(build()))) == 230
    assert serialized(build(incremental=SINCE)) == serialized(build(incremental=SINCE))
    with pytest.raises(MCPArgumentError, match="no argument 'cursor'"):
        build(paging=paging.Cursor("cursor", next="a"))
    with pytest.raises(MCPConfigError, match="rows and select both pick"):
        build(select="issues")


@pytest.mark.parametrize(
    "mapped",
    [
        {"arguments": [{"repo": "a"}, {"repo": "b"}]},
        {"arguments": [{"size": "L"}, {"size": "S"}]},
        {"rows": ["issues", "issues[*]"]},
    ],
)
def test_mapped_extracts_have_a_watermark_each(run_dag, conn, server, mapped):
    Issues(server, 3)
    server.tools["list_issues"]["inputSchema"]["properties"]["size"] = {}
    fixed = {"tool": "list_issues", "paging": BY_CURSOR} | ({} if "rows" in mapped else {"rows": "issues"})
    with new_dag() as dag:
        task = MCPExtractOperator.partial(task_id="t", mcp_conn_id=conn, incremental=SINCE, **fixed).expand(
            **mapped
        )
    run = run_dag(dag)
    assert [len(run.value("t", map_index=index)) for index in (0, 1)] == [2, 2]
    assert task.max_active_tis_per_dag == 1


def test_hook_yields_rows_as_they_are_needed(run_dag, conn, issues, server):
    options = {"rows": "issues[*].id", "paging": BY_CURSOR}
    assert list(itertools.islice(MCPHook(conn).iter_rows("list_issues", **options), 60)) == list(range(60))
    assert (len(server.calls), server.sessions) == (2, set())

    async def read():
        async with MCPHook(conn).async_session() as session:
            return [row async for row in session.iter_rows("list_issues", {"since": 100}, **options)]

    assert asyncio.run(read()) == list(range(100, 230))

    with new_dag() as dag:

        @task
        def count():
            with MCPHook(conn).session() as session:
                return sum(1 for _ in session.iter_rows("list_issues", **options))

        count()
    run = run_dag(dag)
    assert (run.value("count"), len(run.record("count")["steps"])) == (230, 5)
