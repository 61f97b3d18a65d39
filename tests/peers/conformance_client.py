"""What a user would do in each scenario of the official conformance suite, through the public API."""

import json
import re
import shlex

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.exceptions import MCPAuthError


def oauth_options(scenario, context):
    if "client-credentials" in scenario or "pre-registration" in scenario:
        names = {"private_key_pem": "private_key", "signing_algorithm": "algorithm"}
        options = {names.get(name, name): value for name, value in context.items() if name != "name"}
        return options | ({"grant": "authorization_code"} if "pre-registration" in scenario else {})
    return {"client_metadata_url": "https://conformance-test.local/client-metadata.json"}


def play(connect, cli, url, scenario, context):
    context = json.loads(context or "{}")
    if not scenario.startswith("auth/"):
        return use_everything(connect(url), context)
    conn = connect(url, oauth=oauth_options(scenario, context))
    for _ in range(3):
        try:
            return use_everything(conn, context)
        except MCPAuthError as error:
            code, _, err = cli(*shlex.split(re.search(r"airflow-mcp (login .*)", str(error))[1]))
            assert code == 0, err
    raise AssertionError("The server is never satisfied.")


def use_everything(conn, context):
    with MCPHook(conn, call_timeout=20).session() as session:
        tools = session.list_tools()
        calls = [(call["name"], call["arguments"]) for call in context.get("toolCalls", [])]
        if tools and tools[0].name == "json_schema_2020_12_tool":
            calls = [("json_schema_echo", {"schema": tools[0].input_schema})]
        for name, arguments in calls or [(tool.name, sample(tool.input_schema)) for tool in tools]:
            session.call_tool(name, arguments, answers={"confirmed": True}, validate_output=False)
        if "test_headers" in [tool.name for tool in tools]:
            session.read_resource(session.list_resources()[0]["uri"])
            session.get_prompt(session.list_prompts()[0]["name"])


def sample(schema):
    return dict.fromkeys(schema.get("required", []), "2")
