"""The operator, run by Airflow."""

import asyncio

import pytest
from airflow.sdk import task

from airflow_provider_mcp import MCPHook, MCPToolOperator, parsers
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_2_PLUS
from airflow_provider_mcp.exceptions import MCPConfigError
from tests.conftest import ERAS
from tests.dag_runs import new_dag


@pytest.mark.parametrize("era", ERAS)
def test_a_field_of_one_result_is_the_next_tools_argument(run_dag, connect, sdk_url, era):
    conn = connect(f"{sdk_url}/mcp", protocol_version=era)
    with new_dag(params={"conn": conn, "tool": "get_weather", "city": "Oslo"}) as dag:
        weather = MCPToolOperator(
            task_id="weather",
            mcp_conn_id="{{ params.conn }}",
            tool="{{ params.tool }}",
            arguments={"city": "{{ params.city }}"},
        )
        MCPToolOperator(
            task_id="add",
            mcp_conn_id=conn,
            tool="add",
            arguments={"a": weather.output["temperature"], "b": "1"},
        )
    run = run_dag(dag)
    assert run.value("weather") == {"city": "Oslo", "temperature": 72, "wind": None}
    assert run.value("weather", "temperature") == 72
    assert run.value("add") == 73
    record = run.record("add")
    assert (record["server"], record["protocol"], record["status"]) == ("sdk-peer 1.2", era, "success")
    assert (record["arguments"], record["result"], len(record["attempts"])) == ({"a": 72, "b": 1}, 73, 1)


def test_mapping_over_a_selected_list(run_dag, sdk):
    with new_dag(default_args={"mcp_conn_id": sdk}) as dag:
        rows = MCPToolOperator(
            task_id="rows",
            tool="say",
            arguments={"text": "a,b\n1,2\n3,4"},
            parser=parsers.Table(),
            select="[*]",
        )
        MCPToolOperator.partial(task_id="add", tool="add").expand(arguments=rows.output)
    run = run_dag(dag)
    assert [run.value("add", map_index=index) for index in (0, 1)] == [3, 7]


def test_failed_tries_push_their_record(run_dag, sdk):
    with new_dag(default_args={"mcp_conn_id": sdk}) as dag:
        MCPToolOperator(task_id="refused", tool="refuse")
        MCPToolOperator(task_id="misspelt", tool="get_wether")
        MCPToolOperator(task_id="wrong", tool="add", arguments={"a": "three", "b": 1})
        MCPToolOperator(task_id="nowhere", tool="add", mcp_conn_id="undefined")
    run = run_dag(dag)
    assert {ti.state for ti in run.instances.values()} == {"failed"}
    assert "no such table: orders" in run.error("refused")
    assert "Did you mean 'get_weather'?" in run.error("misspelt")
    assert run.error("wrong") == (
        f"MCPArgumentError: Tool 'add' on connection '{sdk}': argument 'a' must be an integer, got 'three'."
    )
    assert run.record("wrong")["arguments"] == {"a": "three", "b": 1}
    assert "Connection 'undefined' is not defined" in run.error("nowhere")


def test_record_is_masked_and_cut(run_dag, conn, server):
    server.add_tool("login", lambda _: {"content": []})
    with new_dag() as dag:
        arguments = {"user": "ada", "auth": {"password": "hunter2-hunter2"}, "note": "x" * 50_000}
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="login", arguments=arguments)
    record = run_dag(dag).record("call")
    assert server.calls == [("login", arguments)]
    assert record["arguments"]["auth"] == {"password": "***"}
    assert (len(record["arguments"]["note"]) < 3000, record["truncated"]) == (True, ["arguments"])


def test_hook_inside_tasks(run_dag, sdk):
    async def add_async():
        async with MCPHook(sdk).async_session() as session:
            return (await session.call_tool("add", {"a": 3, "b": 4})).value

    with new_dag() as dag:
        task(lambda: MCPHook(sdk).call_tool("add", {"a": 1, "b": 2}).value, task_id="blocking")()
        task(add_async if AIRFLOW_V_3_2_PLUS else lambda: asyncio.run(add_async()), task_id="coroutine")()
    run = run_dag(dag)
    assert (run.value("blocking"), run.value("coroutine")) == (3, 7)


@pytest.mark.parametrize(
    "options",
    [
        {"select": "a["},
        {"fail_if": "a =="},
        {"parser": parsers.Json},
        {"call_timeout": 0},
        {"idempotent": "no"},
    ],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.parametrize("build", [MCPToolOperator, MCPToolOperator.partial], ids=["plain", "mapped"])
def test_option_that_cannot_work_fails_when_the_dag_is_parsed(build, options):
    with new_dag(), pytest.raises(MCPConfigError, match=f"Task 'call': .*{next(iter(options))}"):
        build(task_id="call", tool="add", **options)
