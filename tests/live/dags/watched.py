from airflow.sdk import DAG

from airflow_provider_mcp import MCPWatch, paging

issues = MCPWatch(
    "watched",
    name="live_issues",
    tool="list_issues",
    arguments={"repo": "a/b", "perPage": 2},
    rows="issues",
    key="id",
    paging=paging.Cursor("after", next="pageInfo.endCursor", more="pageInfo.hasNextPage"),
    poll_interval=0.5,
)

for dag_id in ("triage", "archive"):
    with DAG(dag_id, schedule=issues.asset, is_paused_upon_creation=True):
        issues.changes()
