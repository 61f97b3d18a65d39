"""Published DAGs as MCP tools. All state is in Airflow's database."""
