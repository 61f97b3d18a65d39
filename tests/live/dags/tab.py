"""Tasks that end in each way that their tab must tell. Every one has a tool of its own name."""

from datetime import timedelta

from airflow.sdk import DAG

from airflow_provider_mcp import (
    Incremental,
    MCPBatchOperator,
    MCPExtractOperator,
    MCPSyncOperator,
    MCPToolOperator,
    paging,
    sync,
)

OWN_SERVER = {"mcp_conn_id": "{{ dag_run.conf.conn }}", "tool": "{{ task.task_id }}"}
PAGES = {"paging": paging.PageNumber("page"), "rows": "rows"}
SINCE = Incremental("since", field="id", key="id", start=5)

with DAG("tab_settled", default_args=OWN_SERVER):
    items = [{"note": "long " * 200, "name": name} for name in ("ann", "bob", "cy")]
    MCPBatchOperator(task_id="charge", arguments=items, on_error="collect")

with DAG("tab_endings", default_args=OWN_SERVER):
    MCPToolOperator(task_id="written")
    MCPToolOperator(task_id="retried", retries=1, retry_delay=timedelta(days=1))
    MCPBatchOperator(task_id="many", arguments=[{"n": n} for n in range(200)], max_failures=200)
    MCPSyncOperator(
        task_id="synced",
        for_each=[{"email": "ann@example.com"}],
        key="email",
        create=sync.Call("synced", "@"),
        state_path="{{ dag_run.conf.folder }}",
    )
    MCPExtractOperator(task_id="failed", **PAGES)
    MCPExtractOperator(task_id="stopped", **PAGES)
    MCPExtractOperator(task_id="killed", incremental=SINCE, **PAGES)
