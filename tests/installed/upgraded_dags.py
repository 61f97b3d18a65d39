"""DAGs as a user of the first release wrote them."""

from datetime import timedelta

from airflow.sdk import DAG, task

from airflow_provider_mcp import MCPBatchOperator, MCPToolOperator, MCPTools, MCPToolSensor, publish_as_tool

with DAG("waiting", default_args={"mcp_conn_id": "scripted", "deferrable": True}):
    MCPToolOperator(task_id="job", tool="long", arguments={"a": 1})
    MCPToolSensor(task_id="sensor", tool="is_ready", until="ready", poke_interval=0.5)

with DAG("half_done", default_args={"mcp_conn_id": "scripted", "retries": 1, "retry_delay": 0}):
    MCPBatchOperator(task_id="batch", tool="write", arguments=[{"n": n} for n in range(6)], concurrency=1)

with DAG("signed_in"):
    MCPTools("guarded", catalog="guarded.mcp.json").read()

with DAG("published", description="Names its run."):
    answer = task(lambda run_id: run_id, task_id="answer")()
    publish_as_tool(answer, mode="async", reuse_for=timedelta(hours=1))
