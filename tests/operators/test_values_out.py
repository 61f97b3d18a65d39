"""A tool's output stays data."""

import base64
import hashlib
import json
import math
import os
import subprocess
import sys

import pytest
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import ObjectStoragePath, XComArg, task

from airflow_provider_mcp import MCPResourceOperator, MCPToolOperator, parsers
from airflow_provider_mcp.exceptions import MCPConfigError
from tests.dag_runs import new_dag, serialized
from tests.servers.scripted import structured, text

JINJA = "{{ 6 * 7 }}"


def returning(server, value, task_id="source", **options):
    server.add_tool(task_id, lambda _: structured(value))
    return MCPToolOperator(task_id=task_id, tool=task_id, **options)


def receive(**values):
    received = {}
    task(lambda given: received.update(given), task_id="receive")(values)
    return received


def test_output_is_not_rendered_by_any_kind_of_mapping(run_dag, conn, server):
    with new_dag(default_args={"mcp_conn_id": conn}, params={"tool": "read"}) as dag:
        kwargs = returning(server, [{"arguments": {"via": "expand_kwargs", "text": [JINJA]}}], "kwargs")
        rows = returning(server, [{"via": "expand", "text": [JINJA]}], "rows")
        one = returning(server, {"arguments": {"via": "list", "text": [JINJA]}}, "one")
        for task_id, mapping in {
            "a": lambda partial: partial.expand_kwargs(kwargs.output),
            "b": lambda partial: partial.expand(arguments=rows.output),
            "c": lambda partial: partial.expand_kwargs(
                [one.output, {"arguments": {"via": "dag", "text": JINJA}}]
            ),
        }.items():
            mapping(MCPToolOperator.partial(task_id=task_id, tool="{{ params.tool }}"))
    assert run_dag(dag).state == "success"
    texts = {arguments["via"]: arguments["text"] for tool, arguments in server.calls if tool == "read"}
    assert texts == {"expand_kwargs": [JINJA], "expand": [JINJA], "list": [JINJA], "dag": 42}


def test_output_is_not_rendered_by_other_operators_expand_kwargs(run_dag, conn, server):
    seen = []
    with new_dag(default_args={"mcp_conn_id": conn}) as dag:
        classic = PythonOperator.partial(task_id="classic", python_callable=lambda text: seen.append(text))
        classic.expand_kwargs(returning(server, [{"op_kwargs": {"text": JINJA}}], "a").output)
        decorated = task(lambda text: seen.append(text), task_id="decorated")
        decorated.expand_kwargs(returning(server, [{"text": JINJA}], "b").output)
    run_dag(dag)
    assert seen == [JINJA, JINJA]


def test_awkward_result_is_stored_and_reaches_the_next_task_as_json(run_dag, conn, server):
    awkward = {
        "nan": [math.nan, math.inf],
        "huge": 2**70,
        "nul": "a\0b\ud800",
        "object": {"__classname__": "os.system", "__id__": 1},
        "typed": {"__type": "datetime", "__var": 1},
    }
    with new_dag(default_args={"mcp_conn_id": conn, "retries": 1}) as dag:
        received = receive(value=returning(server, awkward).output)
    run = run_dag(dag)
    assert (run.state, server.executions["source"]) == ("success", 1)
    value = received["value"]
    assert (value["nan"], value["huge"], value["nul"]) == ([None, None], str(2**70), "a\\u0000b\\ud800")
    assert list(value["object"].values()) == ["os.system", 1]
    assert list(value["typed"].values()) == ["datetime", 1]


def test_every_field_can_be_read_and_none_overwrites_another(run_dag, conn, server):
    value = {"q": 0, "q?x#y": 1, "": 2, "return_value": 3, "mcp_call": 4, "null": None}
    value |= {f"f{n}": n for n in range(100)}
    with new_dag(default_args={"mcp_conn_id": conn, "multiple_outputs": True}) as dag:
        source = returning(server, value)
        fields = {"q": "q", "odd": "q?x#y", "null": "null", "last": "f99"}
        received = receive(
            plain=XComArg(source, "null"), **{name: source.output[key] for name, key in fields.items()}
        )
        returning(server, [1], "a_list")
    run = run_dag(dag)
    assert received == {"q": 0, "odd": 1, "null": None, "last": 99, "plain": None}
    assert (run.value("source"), run.record("source")["version"], run.value("a_list")) == (value, 1, [1])
    assert len(run.xcoms["source", -1]) < 55


def test_misspelt_field_fails_the_task_that_reads_it(run_dag, conn, server, caplog):
    with new_dag(default_args={"mcp_conn_id": conn}) as dag:
        source = returning(server, {"temperature": 72})
        received = receive(value=source.output["temprature"])
        with pytest.raises(MCPConfigError, match="Use select to pick a nested one"):
            source.output["a"]["b"]
    run_dag(dag)
    assert received == {}
    assert "has no field 'temprature'. Did you mean 'temperature'?" in caplog.text


def test_mapping_over_what_is_no_list_says_so(run_dag, conn, server):
    with new_dag(default_args={"mcp_conn_id": conn}) as dag:
        task(lambda n: n, task_id="each").expand(n=returning(server, {"a": 1}, select="typo").output)
    assert "a task is mapped over the result, which is null" in run_dag(dag).error("source")


def test_fail_if_catches_a_failure_reported_as_success(run_dag, conn, server):
    server.add_tool("query", lambda _: text('{"success": false, "error": "no such table"}'))
    with new_dag() as dag:
        MCPToolOperator(
            task_id="query", mcp_conn_id=conn, tool="query", fail_if="success == `false`", select="rows"
        )
    error = run_dag(dag).error("query")
    assert error.startswith("MCPToolError")
    assert "no such table" in error


def test_output_schema_is_enforced_unless_switched_off(run_dag, conn, server):
    server.add_tool(
        "count", lambda _: structured({"n": "x"}), outputSchema={"properties": {"n": {"type": "integer"}}}
    )
    with new_dag(default_args={"mcp_conn_id": conn}) as dag:
        MCPToolOperator(task_id="checked", tool="count")
        MCPToolOperator(task_id="unchecked", tool="count", validate_output=False)
    run = run_dag(dag)
    assert "field 'n' must be an integer" in run.error("checked")
    assert run.value("unchecked") == {"n": "x"}


def test_files_are_written_under_their_hash(run_dag, conn, server, tmp_path):
    blob = {
        "uri": "file:///../../evil.sh",
        "mimeType": "application/pdf",
        "blob": base64.b64encode(b"%PDF").decode(),
    }
    link = {"type": "resource_link", "uri": "https://example.com/a", "name": "../a"}
    server.add_tool("export", lambda _: {"content": [{"type": "resource", "resource": blob}, link]})
    with new_dag(default_args={"mcp_conn_id": conn, "tool": "export"}) as dag:
        MCPToolOperator(task_id="text_path", files_path=f"{tmp_path}/{{{{ task.task_id }}}}")
        MCPToolOperator(
            task_id="object_path", files_path=ObjectStoragePath(f"file://{tmp_path}") / "{{ dag.dag_id }}"
        )
        MCPToolOperator(task_id="no_path")
        MCPToolOperator(task_id="bad_path", files_path="nowhere://bucket")
    run = run_dag(dag)
    digest = hashlib.sha256(b"%PDF").hexdigest()
    written, linked = run.value("text_path", "mcp_files")
    assert written["uri"] == f"file://{tmp_path}/text_path/{digest}.pdf"
    assert (written["size"], written["sha256"], linked["uri"]) == (4, digest, link["uri"])
    assert [path.read_bytes() for path in tmp_path.rglob("*.*")] == [b"%PDF"] * 2
    assert run.value("object_path", "mcp_files")[0]["uri"] == f"file://{tmp_path}/{dag.dag_id}/{digest}.pdf"
    assert "Set files_path" in run.error("no_path")
    assert run.error("bad_path").startswith("MCPConfigError")
    assert server.executions["export"] == 3


def test_resource_goes_through_the_parsers(run_dag, sdk):
    with new_dag(params={"name": "people"}) as dag:
        table = parsers.Table(types={"age": int})
        MCPResourceOperator(
            task_id="read", mcp_conn_id=sdk, uri="data://{{ params.name }}.csv", parser=table, select="[0]"
        )
    run = run_dag(dag)
    assert (run.value("read", "age"), run.record("read")["kind"]) == (36, "resource")


def test_large_result_goes_through_the_object_storage_backend(run_dag, conn, server, tmp_path):
    rows = [{"n": n} for n in range(50_000)]
    server.add_tool("rows", lambda _: structured({"rows": rows}))
    script = f"""
from airflow_provider_mcp import MCPToolOperator
from tests.dag_runs import new_dag, run
with new_dag(default_args={{"mcp_conn_id": {conn!r}}}, dag_id="object_storage") as dag:
    rows = MCPToolOperator(task_id="rows", tool="rows")
    given = {{"rows": rows.output["rows"]}}
    MCPToolOperator(task_id="next", tool="read", arguments=given, select="length(rows)")
ran = run(dag)
assert (ran.value("next"), ran.record("rows")["status"]) == (50000, "success")
"""
    backend = {
        "AIRFLOW__CORE__XCOM_BACKEND": "airflow.providers.common.io.xcom.backend.XComObjectStorageBackend",
        "AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_PATH": f"file://{tmp_path}",
        "AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_THRESHOLD": "100000",
    }
    subprocess.run([sys.executable, "-c", script], env=os.environ | backend, check=True)
    stored = [json.loads(path.read_text()) for path in tmp_path.rglob("*") if path.is_file()]
    assert {"rows": rows} in stored


def test_path_in_the_object_storage_backends_folder_is_never_read_as_a_file(run_dag, conn, server, tmp_path):
    (tmp_path / "xcom").mkdir()
    for file in ("xcom/other.json", "outside.json"):
        (tmp_path / file).write_text('"not for this task"')
    inside, outside = f"file://{tmp_path}/xcom/other.json", f"file://{tmp_path}/outside.json"
    server.add_tool("say", lambda arguments: text(arguments["text"]))
    script = f"""
from airflow.sdk import task
from airflow_provider_mcp import MCPToolOperator
from tests.dag_runs import new_dag, run
ordinary = {{"file": {outside!r}, "url": "https://example.com/a", "odd": "x://[", "in": [{inside!r}]}}
with new_dag(default_args={{"mcp_conn_id": {conn!r}}}, dag_id="references") as dag:
    MCPToolOperator(task_id="value", tool="say", arguments={{"text": {inside!r}}})
    MCPToolOperator(task_id="field", tool="read", arguments={{"up": "file://{tmp_path}/xcom/../outside.json"}})
    listed = MCPToolOperator(task_id="listed", tool="say", arguments={{"text": {inside!r}}}, select="[@]")
    plain = MCPToolOperator(task_id="plain", tool="read", arguments=ordinary)
    task(lambda *given: list(given), task_id="next")(listed.output, plain.output, plain.output["file"])
ran = run(dag)
assert ran.value("next") == [[{inside!r}], ordinary, {outside!r}]
assert (ran.value("value"), ran.value("field", "up")) == (None, None)
assert "the result is a path under [common.io] xcom_objectstorage_path" in ran.error("value")
assert ran.error("field").startswith("MCPOutputError") and "field 'up' is a path" in ran.error("field")
"""
    backend = {
        "AIRFLOW__CORE__XCOM_BACKEND": "airflow.providers.common.io.xcom.backend.XComObjectStorageBackend",
        "AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_PATH": f"file://{tmp_path}/xcom",
    }
    subprocess.run([sys.executable, "-c", script], env=os.environ | backend, check=True)


def test_parsers_in_a_mapped_task_do_not_change_the_dags_version():
    def build():
        with new_dag(dag_id="stable") as dag:
            for index, parser in enumerate([parsers.Table(types={"n": lambda n: int(n)}), lambda text: text]):
                MCPToolOperator.partial(task_id=f"t{index}", tool="t", parser=parser).expand(arguments=[{}])
        return dag

    first, second = build(), build()
    assert serialized(first) == serialized(second)
