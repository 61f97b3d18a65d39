"""1,000 tool DAGs, from reading the catalog on, beside 1,000 EmptyOperator DAGs with the same Params."""

from __future__ import annotations

import json
import os
from typing import Any
from unittest.mock import patch

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Param

from airflow_provider_mcp import MCPTools, build_dags
from benchmarks.measuring import HOME, interleaved, judge, seconds, show

CATALOG = HOME / "catalog.json"


def tool(number: int) -> dict[str, Any]:
    properties = {
        "query": {"type": "string", "description": "What to look for."},
        "limit": {"type": "integer", "minimum": 1, "default": 10, "description": "The most results to give."},
        "unit": {"anyOf": [{"type": "string", "enum": ["km", "mi"]}, {"type": "null"}], "default": None},
        "ids": {"type": "array", "items": {"type": "integer"}},
    }
    schema = {"type": "object", "properties": properties, "required": ["query"]}
    return {"name": f"search_{number}", "description": "Searches the index.", "inputSchema": schema}


def ours() -> list[DAG]:
    return build_dags(MCPTools("server", catalog=CATALOG))


def main() -> None:
    CATALOG.write_text(json.dumps({"tools": [tool(number) for number in range(1000)]}))
    forms = {dag.dag_id: [(name, dag.params.get_param(name)) for name in dag.params] for dag in ours()}

    def empty() -> None:
        for dag_id, form in forms.items():
            params = {name: Param(p.value, p.description, schema=p.schema) for name, p in form}
            with DAG(dag_id, params=params):
                EmptyOperator(task_id="call")

    def in_a_task() -> None:
        with patch.dict(os.environ, _AIRFLOW_PARSING_CONTEXT_DAG_ID="server__search_7"):
            assert len(ours()) == 1

    contestants = {"build_dags": ours, "EmptyOperator": empty, "in a running task": in_a_task}
    times = interleaved({name: lambda work=work: seconds(work) for name, work in contestants.items()}, 9)
    show("1,000 DAGs", times, "s")
    judge("build_dags / EmptyOperator", times["build_dags"] / times["EmptyOperator"], at_most=1.2)


if __name__ == "__main__":
    main()
