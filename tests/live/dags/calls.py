from airflow.sdk import DAG

from airflow_provider_mcp import MCPToolOperator

with DAG("logged_call", params={"password": "hunter2-hunter2"}):
    MCPToolOperator(
        task_id="count",
        mcp_conn_id="sdk",
        tool="count_to",
        arguments={"limit": "2", "password": "{{ params.password }}", "note": "token-of-the-sdk"},
    )

with DAG("killed_write"):
    MCPToolOperator(task_id="call", mcp_conn_id="scripted", tool="slow_write", retries=2, retry_delay=0)
