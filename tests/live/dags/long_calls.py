from datetime import timedelta

from airflow.sdk import DAG

from airflow_provider_mcp import MCPToolOperator, MCPToolSensor

KINDS = {
    "deferred": {"deferrable": True},
    "in_worker": {"retries": 1, "retry_delay": 0},
    "impatient": {"deferrable": True, "execution_timeout": timedelta(seconds=8)},
    "asking": {"deferrable": True, "answers": "human"},
    "asking_briefly": {"answers": "human", "execution_timeout": timedelta(seconds=5)},
}

for dag_id, options in KINDS.items():
    with DAG(dag_id):
        MCPToolOperator(
            task_id="call",
            mcp_conn_id="{{ dag_run.conf.conn }}",
            tool="{{ dag_run.conf.tool }}",
            arguments="{{ dag_run.conf.arguments }}",
            **options,
        )

with DAG("awkward_keys", default_args={"mcp_conn_id": "fastmcp", "deferrable": True}):
    extra = {"__type": "datetime", "__var": "no date"}
    MCPToolOperator(task_id="call", tool="work", arguments={"name": "awkward", "extra": extra})
    MCPToolSensor(
        task_id="wait",
        mcp_conn_id="scripted",
        tool="is_ready",
        arguments=extra,
        until="ready",
        poke_interval=0.3,
    )

with DAG("never_ready", default_args={"mcp_conn_id": "scripted"}):
    options = {"tool": "read", "until": "ready", "poke_interval": 1, "timeout": 3}
    MCPToolSensor(task_id="deferred", deferrable=True, **options)
    MCPToolSensor(task_id="rescheduled", mode="reschedule", **options)

with DAG("rescheduled"):
    MCPToolSensor(
        task_id="wait",
        mcp_conn_id="scripted",
        tool="polls",
        until="n > `1`",
        mode="reschedule",
        poke_interval=5,
    )
