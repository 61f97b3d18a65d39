from airflow_provider_mcp import MCPTools, build_dags

build_dags(MCPTools("scripted", catalog="forms.mcp.json"))
