"""The ``airflow-mcp`` command."""
