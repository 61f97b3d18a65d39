"""Each release stores its formats in a running Airflow. The provider is upgraded in place, then Airflow."""

import contextlib
import math
import shutil
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import httpx
import pytest

from airflow_provider_mcp import MCPHook, __version__
from demo.local_airflow import LocalAirflow
from demo.processes import ROOT, wait_for
from tests.installed.environments import install, new_environment, run, use_versions, wheel
from tests.live.airflow_api import LiveAirflow
from tests.servers.authority import Authority
from tests.servers.issues import Issues
from tests.servers.jobs import Jobs
from tests.servers.scripted import ScriptedServer, structured

NAME = "airflow-provider-mcp"


def sign_in(live, conn_id):
    command = [live.airflow.home / "venv/bin/airflow-mcp", "login", conn_id, "--no-browser"]
    with Popen(command, env=live.airflow.env, stdin=DEVNULL, stderr=PIPE, text=True) as login:
        address = next(line for line in login.stderr if "/authorization?" in line)
        httpx.get(address.strip(), follow_redirects=True)
        assert login.wait(60) == 0


def install_release(home, release, versions):
    python = new_environment(home, versions)
    run("git", "archive", "--prefix=release/", "-o", home / "release.tar.gz", release, cwd=ROOT)
    install(home, f"{NAME}[server] @ {(home / 'release.tar.gz').as_uri()}")
    return python


@contextlib.contextmanager
def stopped(airflow):
    for service in reversed(airflow.services.values()):
        service.stop()
    yield
    api_server, *others = airflow.services.values()
    api_server.start()
    api_server.wait_for_port(airflow.port)
    # Its first answer takes longer than a task that is due at once would wait.
    httpx.get(f"{airflow.url}/execution/health/ping", timeout=120)
    for service in others:
        service.start()


def install_this(live):
    home = live.airflow.home
    shutil.rmtree(home / "dist", ignore_errors=True)
    install(home, "--reinstall-package", NAME, f"{NAME}[server] @ {wheel(home).as_uri()}")
    assert (
        live.shell("python -c 'import airflow_provider_mcp as it; print(it.__version__)'")
        == f"{__version__}\n"
    )


def test_all_that_the_first_release_stored_goes_on_or_opens_whole(tmp_path, server, connect):
    python, dags = install_release(tmp_path, "641967d", "airflow-3.3"), tmp_path / "dags"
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

        with stopped(airflow):
            install_this(live)
            server.gate, jobs.polls, readiness["ready"] = lambda request: False, 0, True
            authority.access.clear()  # The stored refresh token has to work.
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


@pytest.mark.timeout(900)
@pytest.mark.parametrize("versions", ["airflow-3.2", "airflow-3.3"])
def test_state_of_the_second_release_outlasts_both_upgrades_and_a_clear(tmp_path, server, versions):
    python, dags = install_release(tmp_path, "a16096a", versions), tmp_path / "dags"
    dags.mkdir()
    shutil.copy(Path(__file__).with_name("upgraded_state_dags.py"), dags)
    jobs = Jobs(server, "extension", polls=math.inf)
    issues = Issues(server, 2, annotations={"readOnlyHint": True})
    settings = {"AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "5"}
    with LocalAirflow(tmp_path, dags, settings, python=python) as airflow:
        live = LiveAirflow(airflow.start(), server)
        airflow.callback(live.api.close)
        live.add_connection("scripted", server.url)

        def turn_away_the_fourth(request):
            arguments = request.params.get("arguments", {})
            if arguments.get("n") == 3 and arguments["of"] == "retried":
                live.pause("retried", True)  # So that its retry waits for the upgrades.
            return arguments.get("n") == 3 and not request.reply(429, retry_after=3600)

        def add_a_row():
            """Return the runs of the extract and of the watch, each of which must get just that row."""
            issues.rows = [*issues.rows, row := {"id": len(issues.rows), "at": len(issues.rows)}]
            extract = live.trigger("extract")
            assert (extract.wait(180), extract.value("rows")) == ("success", [row])
            watch, rows = wait_for(lambda: live.deliveries("watch")[row["id"] - 2 :], "the watch's run", 180)[
                0
            ]
            assert (watch.wait(), rows) == ("success", [row])
            return extract, watch

        server.gate = turn_away_the_fourth
        job, retried, cleared, first = map(live.trigger, ("job", "retried", "cleared", "extract"))
        job.wait_for_task("job", "deferred")
        retried.wait_for_task("batch", "up_for_retry")
        assert (cleared.wait(), first.wait(), server.executions["write"]) == ("failed", "success", 6)
        wait_for(lambda: live.watch("upgraded")["good_look_at"], "the baseline")
        old_extract, old_watch = add_a_row()

        with stopped(airflow):
            install_this(live)
        add_a_row()

        with stopped(airflow):
            use_versions(tmp_path, "default")
            install_this(live)
            airflow.run("db", "migrate")
            server.gate, jobs.polls = lambda request: False, 0
        assert live.api.get("/version").json()["version"].startswith("3.4")
        add_a_row()
        live.pause("retried", False)
        for each in (cleared, old_extract, old_watch):
            each.clear()
        assert [each.wait(180) for each in (job, retried, cleared, old_extract, old_watch)] == ["success"] * 5
        for each in (retried, cleared):
            assert each.value("batch") == [{"of": each.dag_id, "n": n} for n in range(6)]
        assert (job.value("job"), server.executions["long"], server.executions["write"]) == ({"a": 1}, 1, 12)
        assert (old_extract.instance("rows")["try_number"], old_extract.value("rows")) == (
            2,
            issues.rows[2:3],
        )
        assert (old_watch.instance("changes")["try_number"], old_watch.value("changes")) == (
            2,
            issues.rows[2:3],
        )
