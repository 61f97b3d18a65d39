import json

import pytest

from airflow_provider_mcp import build_dags, parsers
from airflow_provider_mcp.exceptions import MCPConfigError
from tests.dag_runs import serialized
from tests.schema.helpers import INTEGER, NULL, STRING, list_of, object_of
from tests.servers.scripted import text

SEARCH = object_of(
    {
        "query": STRING | {"title": "Query", "description": "What to find"},
        "limit": INTEGER | {"minimum": 1, "default": 10},
        "unit": {"anyOf": [{"enum": ["km", "mi"]}, NULL], "default": None},
        "since": STRING | {"format": "date"},
        "ids": list_of(INTEGER),
        "filter": {"$ref": "#/$defs/Filter"},
    },
    required=["query"],
    **{"$defs": {"Filter": object_of({"kind": STRING})}},
)


@pytest.fixture
def tools(server, locked):
    server.add_tool("search", schema=SEARCH, description="Finds {{ 7 * 7 }} <img src=x> [a](b).")
    return locked()


def test_ids_filters_and_tags(tools, conn):
    def ids(**options):
        return [dag.dag_id for dag in build_dags(tools, prefix="p", **options)]

    assert ids() == ["p__write", "p__read", "p__search"]
    assert ids(include=["*e*"], exclude="s*") == ["p__write", "p__read"]
    assert ids(read_only=True) == ["p__read"]
    write, read, _ = build_dags(tools, dag_options={"tags": ["team"]}, task_options={"retries": 4})
    assert (write.dag_id, write.tasks[0].retries) == (f"{conn}__write", 4)
    assert set(write.tags) == {"mcp", conn, "destructive", "team"}
    assert "read-only" in read.tags
    with pytest.raises(MCPConfigError, match="Did you mean 'search'"):
        ids(include="serch")


def test_dags_follow_airflows_configuration_unless_options_are_given(tools, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__MAX_ACTIVE_RUNS_PER_DAG", "3")
    monkeypatch.setenv("AIRFLOW__CORE__MAX_ACTIVE_TASKS_PER_DAG", "4")
    dags = build_dags(tools, dag_options={"max_active_tasks": 5})
    assert {(dag.max_active_runs, dag.max_active_tasks) for dag in dags} == {(3, 5)}


def test_odd_names_get_valid_stable_and_distinct_ids(server, locked):
    for name in ("a b", "a/b", "a_b", "..", "x" * 300, "天気"):
        server.add_tool(name)
    ids = [serialized(dag)["dag"]["dag_id"] for dag in build_dags(locked(), prefix="p")]
    assert len(set(ids)) == 8
    del server.tools["a b"]
    assert {dag.dag_id for dag in build_dags(locked(), prefix="p")} < set(ids)


def test_schema_becomes_the_form(tools):
    (dag,) = build_dags(tools, include="search")
    form = {name: dag.params.get_param(name) for name in dag.params}
    assert form["query"].schema == {"type": "string", "title": "Query"}
    assert form["query"].description == "What to find"
    assert (form["limit"].value, form["limit"].description) == (10, "A whole number, at least 1.")
    taken = [form["limit"].resolve(value, suppress_exception=True) for value in (5, "5", 0, "five")]
    assert taken == [5, "5", None, None]
    assert form["unit"].schema["enum"] == ["km", "mi", None]
    assert form["since"].schema["format"] == "date"
    assert form["filter"].schema["type"] == ["string", "object", "null"]


def test_only_the_filled_arguments_are_sent_exactly_as_typed(run_dag, tools, server):
    (dag,) = build_dags(tools, include="search", dag_options={"params": {"team": "a"}})
    run = run_dag(dag, query="{{ 7 * 7 }} 007\n", unit=None, filter={"kind": "1"}, other="x")
    assert run.state == "success"
    assert server.calls == [("search", {"query": "{{ 7 * 7 }} 007\n", "filter": {"kind": "1"}})]


def test_presets_schedule_and_parser(run_dag, tools, server):
    server.handlers["search"] = lambda arguments: text(f"Found: {arguments['query']} {arguments['limit']}")
    options = {"schedule": "@daily", "parser": parsers.KeyValue()}
    with pytest.raises(
        MCPConfigError, match="has a schedule, but no value for its required argument 'query'"
    ):
        build_dags(tools, per_tool={"search": options})
    options["arguments"] = {"query": "{{ task.task_id }}", "limit": 3}
    (dag,) = build_dags(tools, include="search", per_tool={"search": options})
    assert dag.schedule == "@daily"
    assert list(run_dag(dag).value("search").values()) == ["search 3"]


def test_servers_text_stays_text_in_the_docs(tools):
    (dag,) = build_dags(tools, include="search")
    assert r"Finds \{\{ 7 \* 7 \}\} &lt;img src=x> \[a\](b)." in dag.doc_md
    assert "| query | string | yes | What to find |" in dag.doc_md


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "nonsense", "properties": [], "required": True},
        object_of({"x": {"type": 5, "enum": 3, "minimum": "a", "items": 1}}, required=["x", 1]),
        object_of({"x": {"$ref": "https://example.invalid/schema"}, "y": {"$ref": "#"}, "z": None}),
        object_of({"x": STRING | {"default": None}, "y": INTEGER | {"default": "a"}}, required=["x"]),
        object_of({"": STRING, "a\0": STRING, "y": {"default": {"__type": "x", "__var": float("nan")}}}),
    ],
)
def test_odd_tool_gets_a_dag_and_costs_the_others_nothing(server, locked, schema):
    server.add_tool("odd", schema=schema, description="report.md\0")
    stored = [json.dumps(serialized(dag), allow_nan=False) for dag in build_dags(locked())]
    assert len(stored) == 3
    assert "\\u0000" not in stored[2]


def test_running_task_builds_only_its_own_dag(tools, monkeypatch):
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "p__read")
    assert [dag.dag_id for dag in build_dags(tools, prefix="p")] == ["p__read"]
