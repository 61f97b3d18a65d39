"""The official suite starts one command for each scenario. That command hands the work to this process."""

import re
import subprocess
import threading
import traceback
from urllib.parse import parse_qsl

import httpx
import pytest

from tests.peers.conformance_client import play
from tests.peers.programs import NODE_ENV, node_program

OPTIONAL = {
    "auth/client-credentials-basic",
    "auth/client-credentials-jwt",
    "json-schema-2020-12-preservation",
}
RELAY = """
exec curl --silent --fail-with-body {url} --data-urlencode "url=$1" \\
  --data-urlencode "scenario=$MCP_CONFORMANCE_SCENARIO" --data-urlencode "context=$MCP_CONFORMANCE_CONTEXT"
"""


@pytest.mark.parametrize(("revision", "required"), [("2025-11-25", 18), ("2026-07-28", 32)])
def test_client_passes_every_required_scenario(
    revision, required, server, connect, cli, run_dag, monkeypatch, tmp_path
):
    one_at_a_time = threading.Lock()

    def take(request):
        try:
            with one_at_a_time:
                play(connect, cli, **dict(parse_qsl(request.body.decode(), keep_blank_values=True)))
            request.reply(200)
        except Exception:
            request.reply(500, traceback.format_exc())
        return True

    server.gate = take
    monkeypatch.setattr("webbrowser.open", lambda url: httpx.get(url, follow_redirects=True))
    (tmp_path / "relay.sh").write_text(RELAY.format(url=server.url))
    command = [node_program("conformance"), "client", "--command", f"sh {tmp_path}/relay.sh", "-o", tmp_path]
    command += ["--requirements", revision, "--timeout", "200000"]
    done = subprocess.run(command, env=NODE_ENV, cwd=tmp_path, capture_output=True, text=True)
    summary = done.stdout.partition("SUITE SUMMARY")[2].partition("Total:")[0]
    assert done.returncode == 0, summary + done.stderr
    passed = set(re.findall(r"✓ (\S+): [1-9]\d* passed, 0 failed$", summary, re.M))
    assert passed >= OPTIONAL
    assert len(passed - OPTIONAL) == required
