"""Run as a program, since Airflow reads OpenLineage's settings once for each process."""

import sys

from airflow.sdk import Asset, task

from airflow_provider_mcp import MCPBatchOperator, MCPExtractOperator, MCPHook, MCPToolOperator, MCPToolSensor
from tests.dag_runs import new_dag, run
from tests.servers.issues import BY_CURSOR
from tests.servers.jobs import POLLING

folder = sys.argv[1]
PAGES = {"rows": "issues", "paging": BY_CURSOR}

with new_dag("lineage", default_args={"mcp_conn_id": "Geo", "trigger_rule": "all_done"}) as dag:
    MCPToolOperator(task_id="read", tool="read", outlets=[Asset("file:///declared")])
    MCPToolOperator(task_id="draw", tool="draw", files_path=f"{folder}/images")
    MCPToolOperator(
        task_id="unsent", tool="draw", arguments={"size": "big"}, output_path=f"{folder}/no.jsonl"
    )
    MCPToolOperator(task_id="failed", tool="write", fail_if="`true`", output_path=f"{folder}/no.jsonl")
    MCPToolOperator(task_id="deferred", tool="long", job=POLLING, deferrable=True)
    MCPBatchOperator(task_id="batch", tool="write", arguments=[{"n": 1}, {}], output_path=f"{folder}/b.jsonl")
    MCPExtractOperator(task_id="extract", tool="list_issues", output_path=f"{folder}/e.jsonl", **PAGES)
    MCPToolSensor(task_id="sensor", tool="write", idempotent=True, until="`true`")

    @task
    def own():
        for tool in ("read", "read", "a/b c?#%41é"):
            MCPHook("Geo").call_tool(tool)
        list(MCPHook("Geo").iter_rows("list_issues", **PAGES))

    # These tasks share one process here, and with it Airflow's collector.
    dag.get_task("unsent") >> own() >> dag.get_task("draw")

run(dag)
