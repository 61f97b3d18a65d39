import re
from datetime import date

import pytest
from airflow.sdk import task

from airflow_provider_mcp import MCPWatch, parsers
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError
from airflow_provider_mcp.parsers.recipe import parser_from, recipe_of
from airflow_provider_mcp.watch import comparison as comparing
from airflow_provider_mcp.watch import delivery as changes_module
from airflow_provider_mcp.watch.state import WatchState
from tests.dag_runs import clear_and_run, new_dag, serialized
from tests.servers.issues import BY_CURSOR, Issues
from tests.servers.scripted import structured, text

LISTING = {"tool": "list_issues", "rows": "issues", "paging": BY_CURSOR, "key": "id"}


@pytest.fixture
def issues(server):
    return Issues(server, 60, annotations={"readOnlyHint": True})


@pytest.fixture
def dag(conn, tmp_path):
    def build(reader="a", **options):
        watch = MCPWatch(conn, name=tmp_path.name, **(options if "tool" in options else LISTING | options))
        with new_dag(f"{tmp_path.name}_{reader}", schedule=watch.asset) as built:
            watch.changes(retries=0)
        return built

    return build


def ids(run):
    rows = run.value("changes")
    assert run.instances["changes", -1].state == ("success" if rows else "skipped")
    return [row["id"] for row in rows or ()]


def add(issues, *keys):
    issues.rows += [{"id": key, "at": 0} for key in keys]


def test_each_dag_gets_each_row_once_and_a_clear_gets_the_same(run_dag, dag, issues):
    assert "only set the baseline" in run_dag(dag()).record("changes")["warnings"][0]
    add(issues, "x", "y")
    first = run_dag(dag())
    issues.rows[0]["at"] = 1
    del issues.rows[-1]
    add(issues, "z")
    assert (ids(first), ids(run_dag(dag()))) == (["x", "y"], ["z"])
    add(issues, "y")
    assert ids(run_dag(dag())) == []
    assert ids(clear_and_run(dag(), first)) == ["x", "y"]
    assert ids(run_dag(dag("b"))) == ["x", "z", "y"]


def test_changed_gives_new_and_different_rows(run_dag, dag, issues):
    run_dag(dag(on="changed"))
    issues.rows[3] = dict(reversed(issues.rows[3].items()))
    issues.rows[55]["at"] = 1
    add(issues, "x")
    assert ids(run_dag(dag(on="changed"))) == [55, "x"]


def test_without_a_key_it_is_the_whole_value(run_dag, dag, server):
    values = iter([{"n": 1}, {"n": 1}, {"n": 0}, {"n": 1}, []])
    server.add_tool("read", lambda _: structured(next(values)), annotations={"readOnlyHint": True})
    runs = [run_dag(dag(tool="read")) for _ in range(5)]
    assert [run.value("changes") for run in runs] == [None, None, {"n": 0}, {"n": 1}, []]


@pytest.mark.parametrize(
    ("step", "in_next_run", "after_clear"), [("set_seen", ["x"], []), ("set_receipt", [], ["x"])]
)
def test_task_that_dies_at_any_step_leaves_the_row_to_one_run(
    run_dag, dag, issues, step, in_next_run, after_clear
):
    run_dag(dag())
    add(issues, "x")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(WatchState, step, lambda *_, **__: 1 / 0)
        failed = run_dag(dag())
    assert failed.state == "failed"
    assert ids(run_dag(dag())) == in_next_run
    assert ids(clear_and_run(dag(), failed)) == after_clear


def test_rows_past_airflows_map_limit_go_to_the_next_run(run_dag, dag, issues, monkeypatch, tmp_path):
    monkeypatch.setenv("AIRFLOW__CORE__MAX_MAP_LENGTH", "2")
    monkeypatch.setattr(changes_module, "MAX_CLAIMS", 1)
    WatchState(tmp_path.name).open_receipts(None)
    run_dag(dag())
    add(issues, "x", "y", "z")
    for wanted, has_more in (["x", "y"], True), (["z"], False):
        assert ids(run_dag(dag())) == wanted
        assert [receipt["has_more"] for receipt in WatchState(tmp_path.name).receipts().values()] == [
            has_more
        ]


def test_run_whose_claim_is_long_forgotten_still_gets_its_rows(run_dag, dag, issues, monkeypatch):
    monkeypatch.setattr(changes_module, "MAX_CLAIMS", 1)
    runs = [run_dag(dag())] + [add(issues, key) or run_dag(dag()) for key in "xyz"]
    assert ids(clear_and_run(dag(), runs[1])) == ["x"]


def test_rows_stay_data(run_dag, conn, issues, tmp_path):
    def build():
        watch = MCPWatch(conn, name=tmp_path.name, **LISTING)
        with new_dag(tmp_path.name, schedule=watch.asset) as dag:
            task(lambda id, at: [id, at], task_id="label").expand_kwargs(watch.changes())
        return dag

    run_dag(build())
    issues.rows.append({"id": "{{ 6 * 7 }}", "at": 1})
    assert run_dag(build()).value("label", map_index=0) == ["{{ 6 * 7 }}", 1]


def test_what_has_been_seen_is_bounded(monkeypatch):
    monkeypatch.setattr(comparing, "MAX_KEYS", 3)
    seen, found = {}, []
    for listing in [1, 2], [1, 3], [1, 4], [1, 3], [1, 2]:
        (comparison := comparing.Comparison(seen, "@", on_changed=False, most=9)).take_rows(listing)
        seen = comparison.seen_after()
        found.append(comparison.rows)
    assert (found, len(seen)) == ([[1, 2], [3], [4], [], [2]], 3)
    with pytest.raises(comparing.MCPOutputError, match="at most 3 rows"):
        comparing.Comparison({}, "@", on_changed=False).take_rows([1, 2, 3, 4])


@pytest.mark.parametrize(("key", "message"), [("idd", "picks nothing"), ("`1`", "two different rows")])
def test_key_that_would_lose_rows_is_an_error(run_dag, dag, issues, key, message):
    assert message in run_dag(dag(key=key)).error("changes")


def test_fail_if_keeps_an_error_from_passing_for_a_change(run_dag, dag, server):
    server.add_tool("read", lambda _: text("Error: down"), annotations={"readOnlyHint": True})
    assert "Error: down" in run_dag(dag(tool="read", fail_if="starts_with(@, 'Error')")).error("changes")


def test_parsing_is_offline_and_makes_no_new_version(dag, server):
    options = {
        "parser": parsers.Table(types={"n": int}),
        "arguments": {"day": date(2026, 1, 2), "a": {"x", "y"}},
    }
    assert serialized(dag(**options)) == serialized(dag(**options))
    assert not server.requests


@pytest.mark.parametrize(
    "parser",
    [
        parsers.Regex(re.compile("(?P<a>x)", re.I), many=True, allow_empty=re.compile("none", re.I)),
        parsers.Table(columns=["a", "b"], types={"a": "json", "b": date}, allow_empty="none"),
        parsers.Template("{a:d}", many=True),
        parsers.KeyValue(keys=["a"], types={"a": "decimal"}),
        parsers.Lines(keep_blank=True),
        parsers.Yaml(many=True),
        parsers.Text(),
        int,
    ],
    ids=repr,
)
def test_triggerer_builds_an_equal_parser(parser):
    assert parser_from(recipe_of(parser)) == parser


def test_subclass_of_a_parser_is_refused_before_the_triggerer_gets_it():
    with pytest.raises(MCPConfigError, match="cannot build your subclass Table"):
        recipe_of(type("Table", (parsers.Table,), {})())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"uri": "a://b"}, "either a tool or a uri"),
        ({"name": "new issues"}, "name must be"),
        ({"arguments": {"since": "{{ ds }}"}}, "fixed values"),
        ({"parser": lambda text: text}, "the triggerer cannot import"),
        ({"on": "new"}, "'created' or 'changed'"),
        ({"key": "a b"}, "not valid JMESPath"),
        ({"poll_interval": 0}, "above zero"),
    ],
)
def test_wrong_watch_is_refused_when_it_is_parsed(options, message):
    with pytest.raises(MCPConfigError, match=message):
        MCPWatch("a", **{"name": "n", "tool": "t"} | options)


def test_catalog_checks_a_watch(run_dag, issues, locked, server, tmp_path):
    options = {"name": tmp_path.name, "rows": "issues", "key": "id"}
    with pytest.raises(MCPArgumentError, match="no argument 'rpo'"):
        locked().list_issues.watch(arguments={"rpo": "a"}, **options)
    with pytest.raises(MCPConfigError, match="read-only or idempotent"):
        locked().write.watch(**options)
    with new_dag() as dag:
        locked().list_issues.watch(arguments={"repo": "a"}, paging=BY_CURSOR, **options).changes()
    del server.tools["list_issues"]["inputSchema"]["properties"]["repo"]
    assert run_dag(dag).error("changes").startswith("MCPDriftError")
