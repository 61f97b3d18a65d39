"""The DAGs of the benchmark ``on_airflow``."""

from airflow.sdk import DAG, get_parsing_context, task

from airflow_provider_mcp import MCPBatchOperator, MCPToolOperator, geojson_param, publish_as_tool


@task
def items(count):
    return [{"n": n} for n in range(count)]


with DAG("mapped"):
    MCPToolOperator.partial(task_id="calls", mcp_conn_id="bench", tool="echo").expand(arguments=items(100))

for dag_id, tool in (("batch", "echo"), ("batch_of_writes", "write")):
    with DAG(dag_id):
        MCPBatchOperator(
            task_id="calls",
            mcp_conn_id="bench",
            tool=tool,
            arguments=items(10_000),
            concurrency=32,
            retries=1,
        )

for dag_id, tool in (("one_read", "echo"), ("one_write", "write")):
    with DAG(dag_id):
        MCPToolOperator(task_id="call", mcp_conn_id="bench", tool=tool, arguments={"n": 1}, retries=1)

with DAG("large", description="Takes shapes.", params={"shapes": geojson_param()}):
    publish_as_tool(items(1))

for dag_id in (f"published_{number}" for number in range(200)):
    if get_parsing_context().dag_id in (None, dag_id):
        with DAG(dag_id, description="Counts.", params={"count": 1, "label": "a"}) as dag:
            publish_as_tool(items(dag.param("count")))
