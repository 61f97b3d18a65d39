"""The published endpoint against the TypeScript client and the conformance suite."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from airflow_provider_mcp import MCPHook
from tests.peers.programs import NODE_ENV, PEERS, node_program
from tests.samples import samples

COMMON = (
    "tools-list",
    "tools-call-simple-text",
    "tools-call-error",
    "tools-call-with-progress",
    "dns-rebinding-protection",
)
SCENARIOS = [
    *(("2025-11-25", name) for name in ("server-initialize", "ping", *COMMON)),
    *(("2026-07-28", name) for name in ("server-stateless", "caching", "http-header-validation", *COMMON)),
]
# These need prompts, resources, or diagnostic tools that ask questions and write logs.
NOT_APPLICABLE = {
    *(f"sep-2549-{kind}-list-caching-hints" for kind in ("prompts", "resources", "resources-templates")),
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
}


def test_typescript_client(live):
    live.wait_for_dag("number")
    command = ["node", Path(__file__).with_name("typescript_client.mjs"), PEERS, live.mcp_url, live.token]
    seen = json.loads(subprocess.check_output(command, env=NODE_ENV))
    assert {"number", "echo_async", "get_job_status"} <= set(seen["names"])
    assert (seen["sync"]["structuredContent"], seen["progress"]) == ({"result": 5}, [0, 1])
    assert seen["job"]["structuredContent"]["status"] == "working"


@pytest.mark.parametrize(("revision", "scenario"), SCENARIOS)
def test_server_scenario(live, tmp_path, revision, scenario):
    live.wait_for_dag("test_simple_text")
    # The suite has no option for a header, so a preloaded file adds the token.
    options = f"{NODE_ENV['NODE_OPTIONS']} --require {Path(__file__).with_name('with_token.cjs')}"
    command = [node_program("conformance"), "server", "--url", live.mcp_url, "--scenario", scenario]
    env = NODE_ENV | {"NODE_OPTIONS": options, "TOKEN": live.token}
    done = subprocess.run(
        [*command, "--spec-version", revision], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    checks = re.findall(r"\[([\w-]+) *\] \S*?(SUCCESS|FAILURE)", done.stdout)
    assert {name for name, outcome in checks if outcome == "FAILURE"} <= NOT_APPLICABLE, done.stdout
    assert "SUCCESS" in dict(checks).values(), done.stdout + done.stderr


def test_guides_script_gives_a_header_that_works(live, connect):
    login = {"AIRFLOW_URL": live.url, "AIRFLOW_USER": "admin", "AIRFLOW_PASSWORD": live.airflow.password}
    headers = live.shell(samples("#!/bin/sh")[0].code, **login)
    assert "get_job_status" in [
        tool.name for tool in MCPHook(connect(live.mcp_url, headers=headers)).list_tools()
    ]
