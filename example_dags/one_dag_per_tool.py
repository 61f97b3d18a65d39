"""An Airflow DAG for each tool, with the tool's input schema as its trigger form."""

from airflow_provider_mcp import MCPTools, build_dags, parsers

build_dags(
    MCPTools("demo", catalog="demo.mcp.json"),
    include=["geocode", "search_places", "get_weather"],
    per_tool={"get_weather": {"arguments": {"location": "Oslo"}, "parser": parsers.KeyValue()}},
)
