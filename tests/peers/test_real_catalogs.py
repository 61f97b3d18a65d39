"""Real servers' catalogs as DAGs, from the folder that MCP_TEST_DATA names."""

import json
import os
import random
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from jsonschema import Draft202012Validator

from airflow_provider_mcp import MCPTools, build_dags
from tests.dag_runs import serialized
from tests.schema.samples import sample


@pytest.fixture
def catalogs():
    if "MCP_TEST_DATA" not in os.environ:
        pytest.skip("MCP_TEST_DATA is not set")
    files = sorted(Path(os.environ["MCP_TEST_DATA"], "catalogs").glob("*.json"))
    assert files
    return {file: json.loads(file.read_bytes())["tools"] for file in files}


def test_every_tool_becomes_a_dag_that_airflow_serializes(catalogs):
    for file, entries in catalogs.items():
        dags = build_dags(MCPTools("server", catalog=file))
        for dag in dags:
            dag.validate()
        assert len({serialized(dag)["dag"]["dag_id"] for dag in dags}) == len(entries), file


def test_generated_arguments_reach_the_server_unchanged(catalogs, server, conn):
    chance, unsampled = random.Random(0), []
    for file, entries in catalogs.items():
        dags = build_dags(MCPTools(conn, catalog=file), task_options={"validate_output": False})
        for entry, dag in zip(entries, dags, strict=True):
            (task,) = dag.tasks
            schema = task.expectation.tool.input_schema
            if not Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema):
                continue
            tries = (sample(schema, schema, chance) for _ in range(50))
            conf = next(filter(Draft202012Validator(schema).is_valid, tries), None)
            if conf is None:
                unsampled.append(entry["name"])
                continue
            server.tools, server.handlers[entry["name"]] = {"only": entry}, lambda _: {"content": []}
            dag.params.update(conf)  # Validates, as a trigger does.
            ti = Mock(try_number=1, map_index=-1)
            task.execute({"params": dag.params.validate(), "dag_run": SimpleNamespace(conf=conf), "ti": ti})
            name, sent = server.calls[-1]
            assert (name, json.dumps(sent, sort_keys=True)) == (
                entry["name"],
                json.dumps(conf, sort_keys=True),
            )
    print(len(server.calls), "tools called")
    assert unsampled == []
