from airflow.sdk import DAG

from airflow_provider_mcp import MCPWatch, paging

rows = MCPWatch(
    "rows",
    name="cluster_rows",
    tool="list_rows",
    rows="rows",
    key="id",
    paging=paging.Cursor("cursor", next="next"),
    poll_interval=1,
)

with DAG("watched_rows", schedule=rows.asset, is_paused_upon_creation=True):
    rows.changes(retries=10, retry_delay=1)
