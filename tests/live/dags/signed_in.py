from airflow.sdk import DAG

from airflow_provider_mcp import MCPToolOperator

with DAG("signed_in"):
    MCPToolOperator(task_id="whoami", mcp_conn_id="crm", tool="whoami")
