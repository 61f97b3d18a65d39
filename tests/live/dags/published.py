import time
from datetime import date, timedelta

from airflow.sdk import DAG, Param, task

from airflow_provider_mcp import MCPToolOperator, publish_as_tool


@task
def echo(params, run_id):
    time.sleep(params["seconds"])
    if params["text"] == "fail":
        raise ValueError("as asked")
    return {"text": params["text"], "run_id": run_id, "day": date(2026, 1, 2)}


KINDS = {
    "echo_sync": {},
    "echo_async": {"mode": "async", "output_schema": {"type": "object", "required": ["text"]}},
    "echo_reused": {"mode": "async", "reuse_for": timedelta(hours=1)},
    "echo_disabled": {"enabled": False},
    "echo_paused": {},
    "twin_a": {"name": "twin"},
    "twin_b": {"name": "twin"},
}
PARAMS = {"text": Param(type="string", description="What to say."), "seconds": 0.0}

for dag_id, options in KINDS.items():
    with DAG(dag_id, description="Says it back.", params=PARAMS, is_paused_upon_creation="paused" in dag_id):
        publish_as_tool(echo(), **options)

with DAG("one_at_a_time", description="Says it back.", params=PARAMS, max_active_runs=1):
    publish_as_tool(echo(), mode="async")

with DAG("unpublished", params=PARAMS):
    echo()

with DAG("number", description="A number.", params={"value": None}):
    value = task(lambda params: params["value"], task_id="value")()
    publish_as_tool(value, output_schema={"type": "integer"})

PLAIN = {"id": 1234567890123456789, "note": "one\ntwo"}
with DAG("totals", description="Says it back.", params=PLAIN):
    publish_as_tool(task(lambda params: {**params, "warnings": []}, task_id="totals")())

REMINDER = {
    "when": Param(type="string", format="date-time"),
    "note": "urgent",
    "limit": Param(5, type=["integer", "null"]),
    "count": 1,
}
with DAG("reminder", description="Says it back.", params=REMINDER):
    publish_as_tool(task(lambda params: dict(params), task_id="remind")())

with DAG("calls_published"):
    MCPToolOperator(
        task_id="call",
        mcp_conn_id="airflow",
        tool="echo_async",
        arguments={"text": "hi", "seconds": 4},
        deferrable=True,
    )
