"""Results recorded from real servers, in ``outputs.json`` of the folder that ``MCP_TEST_DATA`` names."""

from __future__ import annotations

import json
import os
from pathlib import Path

import pytest

from airflow_provider_mcp.exceptions import MCPToolError
from airflow_provider_mcp.parsers import KeyValue, Lines, Regex, Table, Template
from airflow_provider_mcp.results.attachments import attachments
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.results.tool_result import ResultReader
from tests.results.shaping import shaped

FOLDER = os.environ.get("MCP_TEST_DATA")
pytestmark = pytest.mark.skipif(not FOLDER, reason="MCP_TEST_DATA is not set")

RECORDS = json.loads(Path(FOLDER, "outputs.json").read_text(encoding="utf-8")) if FOLDER else []
# A protocol error has no result: it never gets past the client.
ANSWERED = [record for record in RECORDS if record["result"] is not None]

# For each tool: how a user would shape its result, and what must then hold, given the call's arguments.
RECIPES = {
    "echo": (Shaping(Template("Echo: {message}")), lambda value, given: value == given),
    "get-sum": (
        Shaping(Template("The sum of {a:f} and {b:f} is {sum:f}.")),
        lambda value, given: value == {**given, "sum": given["a"] + given["b"]},
    ),
    "get-structured-content": (Shaping(select="temperature"), lambda value, _: isinstance(value, int)),
    "get-resource-links": (Shaping(Template("are {count:d} resource")), lambda value, given: value == given),
    "list_directory": (
        Shaping(Template("[{kind}] {name}", many=True), select="[*].kind"),
        lambda value, _: value == ["FILE", "FILE", "FILE", "DIR"],
    ),
    "directory_tree": (
        Shaping(json.loads, select="[?children].type"),
        lambda value, _: value == ["directory"],
    ),
    "read_text_file": (
        Shaping(Table(types={"id": int, "total": float}), select="[*].[id, type(zip), type(total)]"),
        lambda value, _: value == [[1, "string", "number"], [2, "string", "null"]],
    ),
    "search_files": (Shaping(Lines(), select="[?starts_with(@, '/')]"), lambda value, _: value == []),
    "read_multiple_files": (
        Shaping(Regex(r"^(?P<path>/.+?):(?: Error - (?P<error>\w+).*|\n(?P<text>.*))", many=True)),
        lambda value, given: (
            [(row["path"], row["error"]) for row in value]
            == list(zip(given["paths"], [None, "ENOENT"], strict=True))
        ),
    ),
    "create_entities": (Shaping(), lambda value, given: value == given),
    "read_graph": (Shaping(select="entities[*].entityType"), lambda value, _: value == ["person"]),
    "convert_time": (
        Shaping(select="target.timezone"),
        lambda value, given: value == given["target_timezone"],
    ),
    "git_log": (
        Shaping(KeyValue(many=True, types={"Date": "datetime"})),
        lambda value, given: (
            [list(commit) for commit in value]
            == [["Commit", "Author", "Date", "Message"]] * given.get("max_count", 2)
            and "\nAuthor: " in value[1]["Message"]
        ),
    ),
    "git_status": (Shaping(Template("On branch {branch}")), lambda value, _: value == {"branch": "main"}),
    "git_branch": (Shaping(Template("* {current}")), lambda value, _: value == {"current": "main"}),
    "git_show": (
        Shaping(Template("commit {sha}\nAuthor: {author} <{email}>\nDate: {date:ti}")),
        lambda value, _: (
            len(value["sha"]) == 40 and "@" in value["email"] and value["date"].endswith("+01:00")
        ),
    ),
    "execute_query": (
        Shaping(select="rows[*][0]", fail_if="success == `false`"),
        lambda value, _: value == [1, 2],
    ),
    "list_columns": (
        Shaping(select="length(columns) == columnCount", fail_if="success == `false`"),
        lambda value, _: value is True,
    ),
}


def read(record):
    # The recordings have no schemas; FastMCP marks the results whose schema only wraps "result".
    wraps = record["result"].get("_meta", {}).get("fastmcp", {}).get("wrap_result")
    schema = {"type": "object", "properties": {"result": {"type": "string"}}} if wraps else None
    return ResultReader(schema, tool_name=record["tool"]).read(record["result"])


@pytest.mark.parametrize("record", ANSWERED, ids=[record["tool"] for record in ANSWERED])
def test_real_result_gives_useful_fields_or_its_own_error(record):
    text = record["result"]["content"][0]["text"]
    if record["result"].get("isError"):
        with pytest.raises(MCPToolError) as caught:
            read(record)
        assert text in str(caught.value)
        return

    shaping, holds = RECIPES[record["tool"]]
    result = read(record)
    if '"success": false' in text:
        with pytest.raises(MCPToolError) as caught:
            shaped(shaping, result)
        assert json.loads(text)["error"] in str(caught.value)
        return

    value, _ = make_storable(shaped(shaping, result))
    assert holds(value, record["arguments"]), value
    links = [block["uri"] for block in result.content if block["type"] == "resource_link"]
    assert [found.describe()["uri"] for found in attachments(result)] == links
