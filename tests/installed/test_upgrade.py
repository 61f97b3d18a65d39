"""The first release stores each of its formats in a running Airflow, and is then upgraded in place."""

import math
import shutil
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import httpx

from airflow_provider_mcp import MCPHook
from demo.local_airflow import LocalAirflow
from demo.processes import ROOT, wait_for
from tests.installed.environments import install, new_environment, run, wheel
from tests.live.airflow_api import LiveAirflow
from tests.servers.authority import Authority
from tests.servers.jobs import Jobs
from tests.servers.scripted import ScriptedServer, structured

RELEASE = "641967d"
NAME = "airflow-provider-mcp"


def sign_in(live, conn_id):
    command = [live.airflow.home / "venv/bin/airflow-mcp", "login", conn_id, "--no-browser"]
    with Popen(command, env=live.airflow.env, stdin=DEVNULL, stderr=PIPE, text=True) as login:
        address = next(line for line in login.stderr if "/authorization?" in line)
        httpx.get(address.strip(), follow_redirects=True)
        assert login.wait(60) == 0


def test_all_that_was_stored_goes_on_or_opens_whole(tmp_path, server, connect):
    python, dags = new_environment(tmp_path), tmp_path / "dags"
    run("git", "archive", "--prefix=release/", "-o", tmp_path / "release.tar.gz", RELEASE, cwd=ROOT)
    install(tmp_path, f"{NAME}[server] @ {(tmp_path / 'release.tar.gz').as_uri()}")
    dags.mkdir()
    jobs, readiness = Jobs(server, "extension", polls=math.inf), {"ready": False}
    server.add_tool("is_ready", lambda _: structured(readiness), annotations={"readOnlyHint": True})
    settings = {"AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "3"}
    with (
        ScriptedServer() as guarded,
        Authority(guarded) as authority,
        LocalAirflow(tmp_path, dags, settings, python=python) as airflow,
    ):
        live = LiveAirflow(airflow.start(), server)
        airflow.callback(live.api.close)
        live.add_connection("scripted", server.url)
        sign_in(live, live.add_connection("guarded", guarded.url, oauth=True))
        live.shell("airflow-mcp lock guarded -o dags/guarded.mcp.json")
        shutil.copy(Path(__file__).with_name("upgraded_dags.py"), dags)

        def turn_away_the_fourth(request):
            if request.params.get("arguments") == {"n": 3}:
                live.pause("half_done", True)  # So that its retry waits for the upgrade.
                request.reply(429, retry_after=3600)
                return True
            return False

        server.gate = turn_away_the_fourth
        waiting, half_done, earlier = map(live.trigger, ("waiting", "half_done", "signed_in"))
        endpoint = MCPHook(connect(live.mcp_url, password=live.token, protocol_version="2025-11-25"))
        published = endpoint.call_tool("published").value["job_id"]
        for task_id in ("job", "sensor"):
            waiting.wait_for_task(task_id, "deferred")
        half_done.wait_for_task("batch", "up_for_retry")
        assert (earlier.wait(), server.executions["write"]) == ("success", 3)
        wait_for(lambda: live.runs_of("published")[0]["state"] == "success", "the published run")

        for service in reversed(airflow.services.values()):
            service.stop()
        install(tmp_path, "--reinstall-package", NAME, f"{NAME}[server] @ {wheel(tmp_path).as_uri()}")
        assert "MCPWatch" in live.shell("python -c 'import airflow_provider_mcp as it; print(it.__all__)'")
        server.gate, jobs.polls, readiness["ready"] = lambda request: False, 0, True
        authority.access.clear()  # The stored refresh token has to work.
        for service in airflow.services.values():
            service.start()
        airflow.services["api-server"].wait_for_port(airflow.port)
        live.pause("half_done", False)

        later = live.trigger("signed_in")
        assert [each.wait(180) for each in (waiting, half_done, later)] == ["success"] * 3
        assert (waiting.value("job"), waiting.value("sensor")) == ({"a": 1}, {"ready": True})
        assert half_done.value("batch") == [{"n": n} for n in range(6)]
        assert (server.executions["long"], server.executions["write"]) == (1, 6)
        assert [form["grant_type"] for form in authority.forms] == ["authorization_code", "refresh_token"]
        assert live.shell("airflow-mcp check guarded dags/guarded.mcp.json && echo same").endswith("same\n")
        run_id = published.split("/")[1]
        assert endpoint.call_tool("get_job_result", {"job_id": published}).value == {"result": run_id}
        health = live.api.get(f"{live.url}/mcp-provider/ui/api/health").json()
        calls = {tool["tool"]: tool["calls"] for tool in health["tools"]}
        assert (health["unreadable"], calls["read"]) == (0, 2)
