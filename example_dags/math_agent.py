"""A model picks the tools. It needs the extra ``agent``, and a ``pydanticai`` connection ``llm``."""

from airflow.sdk import DAG, Param

from airflow_provider_mcp import MCPAgentOperator, publish_as_tool

with DAG(
    "math_agent",
    description="Work out an arithmetic expression.",
    params={"MathEquation": Param("10 + 50 * 25", type="string")},
):
    solve = MCPAgentOperator(
        task_id="solve",
        llm_conn_id="llm",
        mcp_conn_ids=["demo"],
        allowed_tools=["add", "subtract", "multiply", "divide", "power"],
        system_prompt="Do every operation with a tool. Answer with the number alone.",
        prompt="{{ params.MathEquation }}",
        output_type=float,
    )
    publish_as_tool(solve, output_schema={"type": "number"})
