from collections import Counter

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.exceptions import MCPOutcomeUnknownError
from tests.servers.faults import AFTER_RUNNING, BEFORE_RUNNING
from tests.servers.jobs import Jobs


def test_span_is_a_child_of_the_tasks_and_the_server_gets_its_traceparent(conn, server, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer", provider.get_tracer)
    with provider.get_tracer("airflow").start_as_current_span("task"):
        MCPHook(conn).call_tool("write")
    call, task = exporter.get_finished_spans()
    assert (call.name, call.parent.span_id) == ("tools/call write", task.context.span_id)
    sent = server.seen("tools/call")[0].params["_meta"]["traceparent"]
    assert sent.startswith(f"00-{call.context.trace_id:032x}-{call.context.span_id:016x}-")


def test_retries_and_errors_are_tagged_where_the_backend_has_tags(
    conn, server, monkeypatch, mocker, quick_retries
):
    monkeypatch.setenv("AIRFLOW__METRICS__STATSD_DATADOG_ENABLED", "True")
    stats = mocker.patch("airflow_provider_mcp.records.telemetry.Stats")
    server.script("tools/call", BEFORE_RUNNING["429"], BEFORE_RUNNING["429"], AFTER_RUNNING["500"])
    with pytest.raises(MCPOutcomeUnknownError):
        MCPHook(conn).call_tool("write")
    tags = {"conn_id": conn, "tool": "write"}
    assert stats.incr.call_args_list == [
        mocker.call("mcp.calls", tags=tags),
        mocker.call("mcp.retries", 2, tags=tags),
        mocker.call("mcp.errors", tags=tags | {"error": "MCPOutcomeUnknownError"}),
    ]


def test_each_call_for_a_vendors_job_is_counted(conn, server, monkeypatch, mocker):
    monkeypatch.setenv("AIRFLOW__METRICS__STATSD_DATADOG_ENABLED", "True")
    stats = mocker.patch("airflow_provider_mcp.records.telemetry.Stats")
    MCPHook(conn).call_tool("long", **Jobs(server, "vendor").options)
    counted = Counter(call.kwargs["tags"]["tool"] for call in stats.incr.call_args_list)
    assert counted == server.executions == {"long": 1, "job_status": 4, "job_result": 1}
