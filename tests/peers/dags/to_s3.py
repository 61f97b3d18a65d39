from datetime import timedelta

from airflow.sdk import DAG

from airflow_provider_mcp import Incremental, MCPExtractOperator, paging

with DAG("to_s3"):
    MCPExtractOperator(
        task_id="extract",
        mcp_conn_id="issues",
        tool="list_issues",
        arguments={"repo": "{{ dag_run.conf.repo }}", "perPage": 1000},
        rows="issues",
        paging=paging.Cursor("after", next="pageInfo.endCursor", more="pageInfo.hasNextPage"),
        incremental=Incremental("since", field="at", key="id"),
        output_path="s3://aws@{{ dag_run.conf.path }}",
        retries=1,
        retry_delay=timedelta(0),
    )
