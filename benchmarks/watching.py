"""500 watches in the triggerer of a running Airflow with SQLite and LocalExecutor."""

from __future__ import annotations

import os
import statistics
import time
from datetime import datetime
from functools import partial
from typing import Any

import httpx

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.watch.state import HEARTBEAT_SECONDS
from benchmarks.clients import connect
from benchmarks.measuring import HOME, cheap_server, judge, show
from demo.local_airflow import LocalAirflow
from demo.processes import ROOT, wait_for

WATCHES = 500
INTERVAL = 10
# They are spread over a whole round of the watches' heartbeats.
CHANGES = 25
BLOCKS = HOME / "blocks"

PROBE = """
from airflow.sdk import DAG, Asset, AssetWatcher
from benchmarks.watch_probe import Probe

dag = DAG("probe", schedule=Asset("probe", watchers=[AssetWatcher(name="probe", trigger=Probe())]))
"""
DAGS = f"""
from airflow.sdk import DAG, get_parsing_context
from airflow_provider_mcp import MCPWatch

for n in range({WATCHES}):
    if get_parsing_context().dag_id in (None, name := f"watch_{{n}}"):
        options = dict(tool="listing", arguments=dict(n=n), rows="rows", key="id", poll_interval={INTERVAL})
        watch = MCPWatch("bench", name=name, **options)
        with DAG(name, schedule=watch.asset):
            watch.changes()
"""


def watching(api: httpx.Client) -> int:
    time.sleep(2)  # The page must not be the load.
    watches = api.get("/mcp-provider/ui/api/health").json()["watches"]
    return sum(watch["state"] == "watching" for watch in watches)


def started_at(api: httpx.Client, n: int) -> float | None:
    runs = api.get(f"/api/v2/dags/watch_{n}/dagRuns").json()["dag_runs"]
    return (
        datetime.fromisoformat(runs[0]["start_date"]).timestamp() if runs and runs[0]["start_date"] else None
    )


def judge_blocks(when: str, since: float, until: float) -> None:
    lines = [tuple(map(float, line.split())) for line in BLOCKS.read_text().splitlines()]
    blocks = [(0.0, 0.0), *((block, collecting) for at, block, collecting in lines if since < at <= until)]
    judge(f"longest block {when}, ms", 1000 * max(blocks)[0], at_most=200)
    judge("the same without garbage collection", 1000 * max(block - gc for block, gc in blocks), at_most=200)


def call(tool: str, n: int = 0) -> Any:
    """Each call opens one connection."""
    return MCPHook("bench").call_tool(tool, {"n": n}).value


def measure(api: httpx.Client) -> None:
    wait_for(BLOCKS.exists, "the probe")
    began, before = time.time(), call("connections")["n"]
    (HOME / "dags" / "watches.py").write_text(DAGS)
    wait_for(lambda: watching(api) == WATCHES, "the baselines", 900)
    settled = time.time()
    show("from saving the file", {"to the last baseline": settled - began}, "s")
    print(f"  load average while they start: {os.getloadavg()[0]:.1f}", flush=True)
    time.sleep(2 * INTERVAL)
    # Before any task runs, since each opens one too.
    judge("connections opened", call("connections")["n"] - before - 1, at_most=16)
    changed_at = {}
    for n in range(0, WATCHES, WATCHES // CHANGES):
        changed_at[n] = time.time()
        call("grow", n)
        time.sleep(HEARTBEAT_SECONDS / CHANGES)
    time.sleep(INTERVAL)
    delays = [wait_for(partial(started_at, api, n), "a run", 300) - at for n, at in changed_at.items()]
    judge_blocks("while they start", began, settled)
    judge_blocks("afterwards", settled, time.time())
    show("from a change to the run's start", {"least": min(delays), "median": statistics.median(delays)}, "s")
    judge("the longest, s", max(delays), at_most=INTERVAL + 3)
    print(f"  load average afterwards: {os.getloadavg()[0]:.1f}", flush=True)


with cheap_server() as url:
    (HOME / "dags").mkdir()
    (HOME / "dags" / "probe.py").write_text(PROBE)
    settings = {
        "AIRFLOW_CONN_BENCH": os.environ[f"AIRFLOW_CONN_{connect(url).upper()}"],
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
        "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "3",
        "BLOCKS": str(BLOCKS),
        "PYTHONPATH": str(ROOT),
    }
    with LocalAirflow(HOME, HOME / "dags", settings) as airflow:
        headers = {"authorization": f"Bearer {airflow.start().token()}"}
        with httpx.Client(base_url=airflow.url, headers=headers, timeout=600) as api:
            measure(api)
