"""Real servers' catalogs, from the folder that MCP_TEST_DATA names."""

import json
import os
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.checker import SchemaChecker
from airflow_provider_mcp.schema.outline import outline
from airflow_provider_mcp.schema.tool import Tool, read_tools


@pytest.fixture(scope="module")
def tools():
    if "MCP_TEST_DATA" not in os.environ:
        pytest.skip("MCP_TEST_DATA is not set")
    files = sorted(Path(os.environ["MCP_TEST_DATA"], "catalogs").glob("*.json"))
    catalogs = [json.loads(file.read_text(encoding="utf-8"))["tools"] for file in files]
    loaded = [tool for entries in catalogs for tool in read_tools(entries)]
    assert len(loaded) == sum(map(len, catalogs)) > 0
    return loaded


def test_every_tool_survives_a_round_trip(tools):
    assert [Tool.from_wire(tool.to_wire()) for tool in tools] == tools


def test_every_tool_names_its_missing_arguments(tools):
    for tool in tools:
        if required := [field.name for field in outline(tool.input_schema) if field.required]:
            with pytest.raises(MCPArgumentError) as caught:
                ArgumentPreparer(tool).prepare({})
            assert all(f"argument {name!r} is required" in str(caught.value) for name in required), tool.name


def test_every_tool_sends_valid_arguments_or_refuses_them(tools):
    schema_of_schemas = Draft7Validator(Draft7Validator.META_SCHEMA)
    for tool in tools:
        preparer = ArgumentPreparer(tool)
        sound = schema_of_schemas.is_valid(tool.input_schema)
        for value in ("1", None, "[{}]"):
            try:
                prepared = preparer.prepare({field.name: value for field in outline(tool.input_schema)})
            except MCPArgumentError:
                continue
            assert not sound or Draft7Validator(tool.input_schema).is_valid(prepared), tool.name


def test_every_output_schema_refuses_a_result_of_the_wrong_type(tools):
    for tool in tools:
        if tool.output_schema and tool.output_schema.get("type") == "object":
            assert "the value must be an object, got 1." in SchemaChecker(
                tool.output_schema, label="x"
            ).faults(1)
