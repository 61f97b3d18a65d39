"""DAGs as a user of the second release wrote them."""

from airflow.sdk import DAG

from airflow_provider_mcp import Incremental, MCPBatchOperator, MCPExtractOperator, MCPToolOperator, MCPWatch

DEFAULTS = {"mcp_conn_id": "scripted", "retry_delay": 0}
LISTING = {"tool": "list_issues", "rows": "issues"}

with DAG("job", default_args=DEFAULTS):
    MCPToolOperator(task_id="job", tool="long", arguments={"a": 1}, deferrable=True)

for dag_id, retries in (("retried", 1), ("cleared", 0)):
    with DAG(dag_id, default_args=DEFAULTS):
        items = [{"of": dag_id, "n": n} for n in range(6)]
        MCPBatchOperator(task_id="batch", tool="write", arguments=items, concurrency=1, retries=retries)

with DAG("extract", default_args=DEFAULTS):
    since = Incremental("since", field="at", key="id")
    MCPExtractOperator(task_id="rows", paging=None, incremental=since, **LISTING)

watch = MCPWatch("scripted", name="upgraded", key="id", poll_interval=1, **LISTING)
with DAG("watch", schedule=watch.asset):
    watch.changes()
