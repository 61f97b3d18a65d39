"""A URL or a command in place of a connection."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from airflow_provider_mcp.cli.main import main
from tests.conftest import COMMAND, SERVERS
from tests.servers.scripted import structured


@pytest.fixture
def stdio(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return "stdio:" + shlex.join(["NOTES=my notes", sys.executable, str(SERVERS / "odd_stdio.py")])


def test_commands_take_a_stdio_command(cli, stdio, tmp_path):
    assert json.loads(cli("tools", stdio, "--json")[1])[0]["name"] == "work"
    assert cli("call", stdio, "work")[:2] == (0, "done\n")
    assert "which call connection 'odd'" in cli("lock", stdio, "-o", "odd.mcp.json", "--stubs")[1]
    assert cli("check", stdio, "odd.mcp.json")[:2] == (0, "No changes.\n")
    assert "'work'" in cli("extract", stdio, "wrk")[2]
    assert "login is for an HTTP connection" in cli("login", stdio)[2]
    assert (tmp_path / "my notes").read_text().splitlines().count("called") == 1


def test_catalog_of_a_runner_is_named_after_its_package(cli, stdio, tmp_path):
    (runner := tmp_path / "npx").write_text(f"#!/bin/sh\nexec {sys.executable} {SERVERS / 'odd_stdio.py'}")
    runner.chmod(0o700)
    out = cli("lock", "stdio:NOTES=notes ./npx -y @ada/weather@1.2")[1]
    assert out.startswith("Wrote 1 tool to weather.mcp.json.\nWrote weather_mcp.py and")


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("stdio:", "needs a command"),
        ("stdio:a --token 'blue-sky", "cannot be split into words"),
        ("stdio:no-such-program --token blue-sky", "'no-such-program' cannot be started"),
        ("touch blue-sky", "To start a command, put stdio: before it"),
    ],
)
def test_bad_command_is_explained_without_its_words(cli, stdio, tmp_path, run_dag, target, cause):
    code, _, err = cli("tools", target)
    assert (code, cause in err, "blue-sky" in err, list(tmp_path.iterdir())) == (2, True, False, [])


def test_command_without_quotes_is_explained_without_its_values(capsys):
    with pytest.raises(SystemExit):
        main(["lock", "stdio:server", "--token=blue-sky", "blue-sky"])
    assert "--token .... Put quotes around" in capsys.readouterr().err


def packages_loaded_by(*words):
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([COMMAND, *words], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return set(re.findall(r"(?m)^import time:.*\| +(\w+)", done.stderr))


def test_only_a_connection_loads_airflow(server, conn, stdio, tmp_path):
    server.add_tool("rows", lambda _: structured({"rows": [{"id": 1}]}), annotations={"readOnlyHint": True})
    (tmp_path / "config.json").write_text(json.dumps({"mcpServers": {"shop": {"url": server.url}}}))
    for words in (
        ["tools", server.url],
        ["call", server.url, "read"],
        ["extract", server.url, "rows"],
        ["import", "config.json", "--env", "--lock"],
        ["check", server.url, "shop.mcp.json"],
        ["call", stdio, "work"],
        ["lock", stdio, "--stubs"],
    ):
        assert "airflow" not in packages_loaded_by(*words), words
    assert "airflow" in packages_loaded_by("tools", conn)
