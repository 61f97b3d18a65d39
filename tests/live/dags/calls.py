from airflow.sdk import DAG

from airflow_provider_mcp import MCPBatchOperator, MCPToolOperator

with DAG("logged_call", params={"password": "hunter2-hunter2"}):
    MCPToolOperator(
        task_id="count",
        mcp_conn_id="sdk",
        tool="count_to",
        arguments={"limit": "2", "password": "{{ params.password }}", "note": "token-of-the-sdk"},
    )

with DAG("troubled", default_args={"mcp_conn_id": "sdk"}):
    MCPToolOperator(
        task_id="refused",
        tool="refuse",
        arguments={"table": "orders", "limit": 100},
        idempotent=True,
        retries=1,
        retry_delay=0,
    )
    MCPToolOperator(
        task_id="script", tool="say", arguments={"text": "<script>window.hacked = 1</script><b>x</b>"}
    )
    MCPToolOperator.partial(task_id="cities", tool="get_weather").expand(
        arguments=[{"city": "Oslo"}, {"city": "Rome"}]
    )
    MCPBatchOperator(
        task_id="batch",
        tool="get_weather",
        arguments=[{"city": city} for city in ("Oslo", "Atlantis", "Rome")],
        fail_if="city == 'Atlantis'",
        on_error="collect",
    )
