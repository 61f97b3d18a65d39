import datetime
import decimal
import pathlib
import uuid

import pytest
from airflow.sdk import task
from airflow.sdk.definitions.template import literal

from airflow_provider_mcp import MCPToolOperator
from tests.dag_runs import new_dag

PARAMS = {"none": None, "list": [1, "2"], "zip": "12345", "two": 2, "word": "True"}


@pytest.mark.parametrize("native", [False, True], ids=["text-mode", "native-mode"])
def test_lone_expression_keeps_its_type_and_plain_text_its_bytes(run_dag, conn, server, native):
    plain = ["line\r\nline\n", "007", "[1]", "report.json", "{#fff}", '{"a": {"b": 1}}', " ", ""]
    arguments = {name: f"{{{{ params.{name} }}}}" for name in PARAMS} | {
        "deep": [{"doubled": "{{ params.two * 2 }}", "filtered": "{{ params.list | map('string') }}"}],
        "mixed": "{{ params.two }}{{ params.two }}",
        "ending": "SELECT {{ params.two }}\n",
        "kept": literal("{{ 1 }}"),
        "plain": plain,
    }
    with new_dag(params=PARAMS, render_template_as_native_obj=native) as dag:
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="read", arguments=arguments)
    run_dag(dag, unrelated="x")
    deep = [{"doubled": 4, "filtered": ["1", "2"]}]
    expected = PARAMS | {
        "deep": deep,
        "mixed": "22",
        "ending": "SELECT 2\n",
        "kept": "{{ 1 }}",
        "plain": plain,
    }
    assert server.calls == [("read", expected)]


def test_undefined_name_fails_before_the_call(run_dag, conn, server):
    with new_dag() as dag:
        MCPToolOperator(
            task_id="call", mcp_conn_id=conn, tool="write", arguments={"a": "{{ [params.typo] }}"}
        )
    assert (run_dag(dag).state, server.calls) == ("failed", [])


def test_python_values_and_upstream_results_become_json_at_any_depth(run_dag, conn, server):
    server.add_tool(
        "pay", schema={"properties": {"amount": {"type": "number"}}, "additionalProperties": True}
    )
    key = uuid.UUID(int=1)
    with new_dag() as dag:
        squares = task(lambda n: n * n, task_id="square").expand(n=[2, 3])
        arguments = {
            "amount": "0.12345678901234567890123",
            "from": {"items": [{"squares": squares}]},
            "owner": [datetime.date(2026, 1, 2), decimal.Decimal("1.5"), key, pathlib.Path("/a/b")],
            "params": "{{ 2 ** 70 }}",
        }
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="pay", arguments=arguments)
    assert run_dag(dag).state == "success"
    [(_, sent)] = server.calls
    assert sent["from"] == {"items": [{"squares": [4, 9]}]}
    assert (sent["owner"], sent["params"]) == (["2026-01-02", 1.5, str(key), "/a/b"], 2**70)
    assert b'"amount":0.12345678901234567890123' in server.seen("tools/call")[0].body
