import json
import os
import subprocess
import sys
from datetime import date
from unittest.mock import Mock

import pytest

from airflow_provider_mcp import (
    Incremental,
    MCPBatchOperator,
    MCPExtractOperator,
    MCPHook,
    MCPToolOperator,
    MCPTools,
    MCPToolSensor,
    MCPWatch,
    testing,
)
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError, MCPToolError
from tests.dag_runs import new_dag
from tests.watch.watching import Watching


def object_of(**types):
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(types)}


@pytest.fixture
def catalog(tmp_path):
    tools = [
        {"name": "add", "inputSchema": object_of(a="integer"), "outputSchema": object_of(result="integer")},
        {"name": "locate", "outputSchema": object_of(lat="number"), "annotations": {"readOnlyHint": True}},
        {"name": "slow", "execution": {"taskSupport": "required"}},
    ]
    (path := tmp_path / "tools.json").write_text(json.dumps({"tools": tools}))
    return path


def call(tool, **arguments):
    return MCPHook("faked").call_tool(tool, arguments).value


@pytest.mark.parametrize("value", ["0123", "", 3, 2**70, False, None, [], [{"a": 1}], {"result": 1}])
def test_value_comes_back_as_it_was_given(value):
    with testing.fake_server("faked", results={"t": value}) as server:
        assert repr(call("t", x=1)) == repr(value)
    assert server.calls == [("t", {"x": 1})]


async def doubled(n):
    return 2 * n


@pytest.mark.parametrize(
    "function", [lambda n: 2 * n, lambda given: 2 * given["n"], lambda **given: 2 * given["n"], doubled]
)
def test_function_gets_the_arguments(function):
    with testing.fake_server("faked", results={"t": function}):
        assert call("t", n=4) == 8


@pytest.mark.parametrize(
    ("result", "said"),
    [
        (ValueError("no"), "no"),
        (KeyError, "KeyError"),
        (lambda: 1 / 0, "zero"),
    ],
)
def test_exception_is_the_tools_error(result, said):
    with testing.fake_server("faked", results={"t": result}), pytest.raises(MCPToolError, match=said):
        call("t")


@pytest.mark.parametrize(
    ("results", "said"),
    [
        ({}, "no result for it. Add 'locate'"),
        ({"locate": {"lat": "north"}}, "does not fit the tool's output schema: field 'lat'"),
        ({"locate": "north"}, "does not fit"),
        ({"locate": lambda **_: pytest.fail("x")}, "its own check: x"),
        ({"locate": Mock().assert_called}, "its own check"),
        ({"locate": object()}, "is not JSON"),
        ({"locate": lambda a, b: 1}, "cannot take the arguments"),
    ],
)
def test_gap_in_the_test_is_no_error_of_the_tool(catalog, results, said):
    with (
        testing.fake_server("faked", results=results, catalog=catalog),
        pytest.raises(MCPConfigError, match=said),
    ):
        MCPHook("faked").call_tool("locate", validate_output=False)


def test_catalog_checks_names_and_arguments(catalog):
    with (
        pytest.raises(MCPConfigError, match="Did you mean 'locate'"),
        testing.fake_server("faked", results={"lcoate": 1}, catalog=catalog),
    ):
        pass
    results = {"add": lambda a: a + 1, "slow": [date(2026, 1, 2)]}
    with testing.fake_server("faked", results=results, catalog=catalog) as server:
        assert (call("add", a="2"), call("slow")) == (3, ["2026-01-02"])
        with pytest.raises(MCPArgumentError, match="'a' must be an integer"):
            call("add", a="two")
    assert server.calls == [("add", {"a": 2}), ("slow", {})]


def test_real_connection_is_neither_used_inside_nor_changed_after(conn, server, monkeypatch):
    hook, before = MCPHook(conn), dict(os.environ)
    hook.call_tool("write")
    with testing.fake_server(conn, results={"write": "outer"}):
        with testing.fake_server(conn, results={"write": "inner"}), monkeypatch.context() as patch:
            patch.setenv("HTTP_PROXY", server.origin)
            assert hook.call_tool("write").value == "inner"
        assert hook.call_tool("write").value == "outer"
    assert (server.executions["write"], dict(os.environ)) == (1, before)
    hook.call_tool("write")
    assert server.executions["write"] == 2


def test_child_process_reaches_it_without_the_sdk():
    code = (
        "import sys; sys.modules['mcp'] = None; from airflow_provider_mcp import MCPHook, testing\n"
        "assert MCPHook('faked').call_tool('t', {'n': 1}).value == 'hi'"
    )
    with testing.fake_server("faked", results={"t": "hi"}) as server:
        subprocess.run([sys.executable, "-c", code], check=True)
    assert server.calls == [("t", {"n": 1})]


def test_operator_runs_with_no_dag_and_no_context(caplog):
    with testing.fake_server("faked", results={"t": {"a": 1}}):
        assert MCPToolOperator(task_id="t", mcp_conn_id="faked", tool="t").execute({}) == {"a": 1}
        batch = MCPBatchOperator(task_id="b", mcp_conn_id="faked", tool="t", arguments=[{}, {}], select="a")
        assert batch.execute({}) == [1, 1]
    assert not [line for line in caplog.records if line.levelname == "ERROR"]


@pytest.mark.parametrize(
    ("operator", "options"),
    [(MCPToolOperator, {}), (MCPBatchOperator, {"arguments": [{}]}), (MCPExtractOperator, {"paging": None})],
)
def test_rows_are_written_with_no_context(tmp_path, operator, options):
    with testing.fake_server("faked", results={"t": [{"a": 1}]}):
        operator(
            task_id="t", mcp_conn_id="faked", tool="t", output_path=tmp_path / "a.jsonl", **options
        ).execute({})
    assert [json.loads(file.read_text())["a"] for file in tmp_path.iterdir()] == [1]


def test_extract_runs_with_no_context_unless_it_keeps_a_watermark():
    options = {"task_id": "t", "mcp_conn_id": "faked", "tool": "t", "paging": None}
    with testing.fake_server("faked", results={"t": [{"a": 1}]}):
        assert MCPExtractOperator(**options).execute({}) == [{"a": 1}]
        with pytest.raises(MCPConfigError, match=r"dag\.test\(\)"):
            MCPExtractOperator(**options, incremental=Incremental("since", field="a", key="a")).execute({})


@pytest.mark.parametrize("has_catalog", [True, False])
def test_dag_runs_with_its_trigger_and_a_write_is_still_a_write(run_dag, catalog, has_catalog):
    tools, lats = MCPTools("faked", catalog=catalog), iter([0, 0, 5, 5])
    with new_dag(default_args={"mcp_conn_id": "faked", "retries": 1}) as dag:
        sensor = MCPToolSensor(
            task_id="s", tool="locate", until="lat > `1`", select="lat", deferrable=True, poke_interval=0.01
        )
        tools.add(a=sensor.output)
        tools.slow()
    results = {"locate": lambda: {"lat": next(lats)}, "add": lambda a: a + 1, "slow": OSError("full")}
    with testing.fake_server("faked", results=results, catalog=catalog if has_catalog else None) as server:
        run = run_dag(dag)
    assert run.value("add") == 6
    assert "full" in run.error("slow")
    assert sorted(name for name, _ in server.calls) == ["add", *["locate"] * 4, "slow"]


def test_watch_sees_a_resource_change(run_dag):
    results = {"config://app": {"level": 1}}
    watch = MCPWatch("faked", name="faked_config", uri="config://app", poll_interval=0.05)
    with testing.fake_server("faked", results=results), Watching(watch) as watching:
        results["config://app"] = {"level": 2}
        assert watching.wait_for_events(1) == ["change"]
        assert MCPHook("faked").read_resource("config://app").value == {"level": 2}
