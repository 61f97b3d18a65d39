from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task, task_group

from airflow_provider_mcp import MCPToolOperator, publish_as_tool
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_4_PLUS


@task_group
def body():
    arguments = {"text": "pass {{ loop.index }}"}
    publish_as_tool(MCPToolOperator(task_id="say", mcp_conn_id="sdk", tool="say", arguments=arguments).output)


if AIRFLOW_V_3_4_PLUS:
    with DAG("looping", description="Says which pass it is."):
        body.loop(max_iterations=2) >> EmptyOperator(task_id="empty") >> task(lambda: 1, task_id="own")()
