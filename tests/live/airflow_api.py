"""A running Airflow, driven through its REST API as a user would."""

import contextlib
import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import time
from pathlib import Path
from unittest import mock
from urllib.parse import quote

import httpx
import psutil

from airflow_provider_mcp.compat.version import AIRFLOW_V_3_4_PLUS
from demo.local_airflow import EXAMPLES, LocalAirflow, demo_server
from demo.processes import wait_for
from tests.servers.scripted import ScriptedServer

ENDED = ("success", "failed")
HOSTED_CALLBACK = "https://client.invalid/callback"


class PatientTransport(httpx.HTTPTransport):
    """On SQLite, Airflow's own API sometimes answers a write with 500 while tasks are writing."""

    def handle_request(self, request):
        may_repeat = request.method != "GET" and "/api/v2/" in request.url.path
        for _ in range(2 * may_repeat):
            if (reply := super().handle_request(request)).status_code != 500:
                return reply
            reply.close()
            time.sleep(1)  # The requests that the lock has held up go first.
        return super().handle_request(request)


class LiveRun:
    def __init__(self, api, dag_id, run_id):
        self.api, self.dag_id, self.run_id = api, dag_id, run_id
        self.path = f"/dags/{dag_id}/dagRuns/{quote(run_id)}"

    def get(self, tail="", **query):
        return self.api.get(self.path + tail, params=query).raise_for_status().json()

    def wait(self, seconds=90):
        what = f"{self.dag_id} to end"
        return wait_for(lambda: (state := self.get()["state"]) in ENDED and state, what, seconds)

    def instance(self, task_id):
        return self.get(f"/taskInstances/{task_id}")

    def states(self):
        return {ti["task_id"]: ti["state"] for ti in self.get("/taskInstances")["task_instances"]}

    def wait_for_task(self, task_id, *states):
        ends = (*states, *ENDED)
        state = wait_for(
            lambda: (now := self.instance(task_id)["state"]) in ends and now, f"{task_id}: {states}"
        )
        assert state in states, self.log(task_id)

    def value(self, task_id, key="return_value", **query):
        return self.get(f"/taskInstances/{task_id}/xcomEntries/{key}", stringify=False, **query)["value"]

    def error(self, task_id):
        error = self.value(task_id, "mcp_call")["error"]
        return f"{error['type']}: {error['message']}"

    def log(self, task_id, try_number=1):
        lines = self.get(f"/taskInstances/{task_id}/logs/{try_number}", full_content=True)["content"]
        return "\n".join(f"{line['event']} {line.get('error_detail', '')}" for line in lines)

    def kill(self, task_id):
        """Kill the process of a running task, as the kernel does when memory runs out."""
        os.kill(self.instance(task_id)["pid"], signal.SIGKILL)

    def answer(self, task_id, option, **fields):
        """Reply to the task's question as a person would, and return the form."""
        self.wait_for_task(task_id, "awaiting_input", "deferred")
        path = f"{self.path}/taskInstances/{task_id}/-1/hitlDetails"
        form = wait_for(lambda: (reply := self.api.get(path)).is_success and reply.json(), "the form", 60)
        self.wait_for_task(task_id, "awaiting_input", "deferred")
        time.sleep(3)  # Airflow fails a task that is queued again before the executor has reported its pause.
        self.api.patch(path, json={"chosen_options": [option], "params_input": fields}).raise_for_status()
        return form

    def set_state(self, task_id, state):
        self.api.patch(f"{self.path}/taskInstances/{task_id}", json={"new_state": state}).raise_for_status()

    def clear(self, only_failed=False, keep_task_state=False):
        body = {"dry_run": False, "dag_run_id": self.run_id, "only_failed": only_failed}
        if keep_task_state and AIRFLOW_V_3_4_PLUS:  # Earlier versions always keep it.
            body["keep_task_state"] = True
        self.api.post(f"/dags/{self.dag_id}/clearTaskInstances", json=body).raise_for_status()


class LiveAirflow:
    def __init__(self, airflow, server, statsd=None):
        self._statsd, self._metrics = statsd, ""
        self.airflow, self.server, self.url = airflow, server, airflow.url
        self.token = airflow.token()
        self.mcp_url = f"{self.url}/mcp-provider/mcp"
        headers = {"authorization": f"Bearer {self.token}"}
        # A new connection each time, so that none is closed under a request.
        transport = PatientTransport(limits=httpx.Limits(max_keepalive_connections=0))
        self.api = httpx.Client(
            base_url=f"{self.url}/api/v2", headers=headers, timeout=60, transport=transport
        )

    def wait_for_dag(self, dag_id):
        def is_parsed():
            assert self.api.get("/importErrors").json()["import_errors"] == []
            return self.api.get(f"/dags/{dag_id}").is_success

        wait_for(is_parsed, f"{dag_id} to be parsed")

    def trigger(self, dag_id, logical_date=None, **conf):
        self.wait_for_dag(dag_id)
        run = self.api.post(f"/dags/{dag_id}/dagRuns", json={"logical_date": logical_date, "conf": conf})
        assert run.is_success, run.text
        return LiveRun(self.api, dag_id, run.json()["dag_run_id"])

    def replace_scheduler(self, **settings):
        """Kill the scheduler's own process and start another. Return the processes that it leaves behind."""
        scheduler, env = self.airflow.services["scheduler"], self.airflow.env
        orphans = psutil.Process(scheduler.process.pid).children(recursive=True)
        scheduler.process.kill()
        scheduler.process.wait()
        # Airflow would take five minutes to see that it is dead.
        database = sqlite3.connect(self.airflow.home / "airflow.db", timeout=60)
        with contextlib.closing(database), database:
            database.execute("UPDATE job SET state = 'failed' WHERE job_type = 'SchedulerJob'")
        with mock.patch.dict(env, settings):
            scheduler.start()
        return orphans

    def shell(self, script, **variables):
        """Run commands as someone on Airflow's own machine would."""
        where = {"env": self.airflow.env | variables, "cwd": self.airflow.home}
        done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, **where)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def metrics(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self._metrics += self._statsd.recv(4096).decode() + "\n"
        return self._metrics

    def runs_of(self, dag_id):
        return self.api.get(f"/dags/{dag_id}/dagRuns", params={"order_by": "id"}).json()["dag_runs"]

    def pause(self, dag_id, is_paused):
        self.api.patch(f"/dags/{dag_id}", json={"is_paused": is_paused}).raise_for_status()

    def parse_again(self, dag_id):
        before = self.api.get(f"/dags/{dag_id}").json()
        self.api.put(f"/parseDagFile/{before['file_token']}").raise_for_status()
        wait_for(
            lambda: self.api.get(f"/dags/{dag_id}").json()["last_parsed_time"] != before["last_parsed_time"],
            f"{dag_id} to be parsed again",
        )

    def watch(self, name):
        """Its row of the Health page."""
        health = self.api.get(f"{self.url}/mcp-provider/ui/api/health").raise_for_status().json()
        return next(watch for watch in health["watches"] if watch["name"] == name)

    def deliveries(self, dag_id):
        """Return each run whose task ``changes`` has succeeded, with its rows."""
        query = {"task_id": "changes", "state": "success", "order_by": "run_after", "limit": 100}
        found = self.api.get(f"/dags/{dag_id}/dagRuns/~/taskInstances", params=query).raise_for_status()
        runs = [LiveRun(self.api, dag_id, ti["dag_run_id"]) for ti in found.json()["task_instances"]]
        return [(run, run.value("changes")) for run in runs]

    def add_connection(self, conn_id, host, password=None, **extra):
        fields = {"connection_id": conn_id, "conn_type": "mcp_server", "host": host, "password": password}
        self.api.post("/connections", json=fields | {"extra": json.dumps(extra)}).raise_for_status()
        return conn_id

    def add_model(self, conn_id, model):
        fields = model.connection | {"connection_id": conn_id, "extra": json.dumps(model.extra)}
        self.api.post("/connections", json=fields).raise_for_status()


@contextlib.contextmanager
def running_airflow(home, sdk_url):
    dags = home / "dags"
    shutil.copytree(EXAMPLES, dags)
    shutil.copytree(Path(__file__).parent / "dags", dags, dirs_exist_ok=True)
    (home / "config").mkdir()
    shutil.copy(Path(__file__).with_name("airflow_local_settings.py"), home / "config")
    statsd = socket.socket(type=socket.SOCK_DGRAM)
    statsd.bind(("127.0.0.1", 0))
    statsd.setblocking(False)
    settings = {
        "AIRFLOW__METRICS__STATSD_ON": "True",
        "AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1",
        "AIRFLOW__METRICS__STATSD_PORT": str(statsd.getsockname()[1]),
        "AIRFLOW__METRICS__METRICS_ALLOW_LIST": r"^mcp\.\w+\.sdk\.(say|refuse)",
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
        "AIRFLOW__MCP_PROVIDER__OAUTH": "True",
        "AIRFLOW__MCP_PROVIDER__OAUTH_REDIRECT_URIS": HOSTED_CALLBACK,
        "AIRFLOW__MCP_PROVIDER__SYNC_TIMEOUT": "20",
        "AIRFLOW__MCP_PROVIDER__MAX_QUEUED_RUNS": "3",
        "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "3",
        "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
    }
    with (
        statsd,
        ScriptedServer() as server,
        demo_server(home) as connection,
        LocalAirflow(home, dags, settings | connection, path_prefix="/airflow") as airflow,
    ):
        live = LiveAirflow(airflow.start(), server, statsd)
        with live.api:
            live.add_connection("sdk", f"{sdk_url}/mcp", password="token-of-the-sdk")
            live.add_connection("scripted", server.url)
            yield live
