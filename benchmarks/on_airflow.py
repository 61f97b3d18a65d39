"""On a running Airflow with SQLite and LocalExecutor: batches, published DAGs, and the page of health."""

from __future__ import annotations

import json
import multiprocessing
import os
import sqlite3
import time
import uuid
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import msgspec

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.records.summary import summary_of
from benchmarks.clients import connect
from benchmarks.measuring import HOME, cheap_server, interleaved, judge, seconds, show
from demo.local_airflow import LocalAirflow
from demo.processes import wait_for

RECORDS = 100_000


def run(api: httpx.Client, dag_id: str, task_id: str = "items") -> str:
    started = api.post(f"/api/v2/dags/{dag_id}/dagRuns", json={"logical_date": None})
    assert started.is_success, started.text
    run_id = started.json()["dag_run_id"]
    ending = api.get(
        f"/api/v2/dags/{dag_id}/dagRuns/{run_id}/wait", params={"interval": 0.1, "result": task_id}
    )
    assert json.loads(ending.text.splitlines()[-1])["state"] == "success"
    return run_id


def batches(api: httpx.Client) -> None:
    sizes = {"mapped": 100, "batch": 10_000, "batch_of_writes": 10_000}
    rates = {dag_id: size / seconds(partial(run, api, dag_id)) for dag_id, size in sizes.items()}
    show("calls, from trigger to end", rates, "/s")
    judge("batch / mapped", rates["batch"] / rates["mapped"], at_least=100)
    judge("batch of writes with retries / mapped", rates["batch_of_writes"] / rates["mapped"], at_least=100)
    judge("batch of writes / batch of reads", rates["batch_of_writes"] / rates["batch"], at_least=0.85)


def single_calls(api: httpx.Client) -> None:
    def duration(dag_id: str) -> float:
        (task,) = api.get(f"/api/v2/dags/{dag_id}/dagRuns/{run(api, dag_id)}/taskInstances").json()[
            "task_instances"
        ]
        return task["duration"]

    times = interleaved({name: partial(duration, name) for name in ("one_read", "one_write")}, 15)
    show("a task's duration", times, "s")
    judge("one write / one read", times["one_write"] / times["one_read"], at_most=1.15)


def published(api: httpx.Client, hook: MCPHook) -> None:
    with hook.session() as session:
        assert len(session.list_tools()) > 200
        work = {"MCP": lambda: session.call_tool("published_0"), "REST": lambda: run(api, "published_0")}
        times = interleaved({name: partial(seconds, call) for name, call in work.items()}, 15)
        show("a run and its result", times, "s")
        judge("MCP / REST", times["MCP"] / times["REST"], at_most=1.3)
        judge(
            "listing 200 DAGs, s", interleaved({"": partial(seconds, session.list_tools)}, 5)[""], at_most=1
        )


def large_call(api: httpx.Client, hook: MCPHook) -> None:
    """Workers need the API server, so another request must not wait for a whole call."""
    point = {"type": "Feature", "properties": {"name": "a place"}}
    features = [
        point | {"geometry": {"type": "Point", "coordinates": [n / 1e5, 40.5]}} for n in range(80_000)
    ]
    shapes = {"shapes": {"type": "FeatureCollection", "features": features}}
    # In a process of its own, so that writing the request does not hold up the probe.
    call = multiprocessing.get_context("fork").Process(target=hook.call_tool, args=("large", shapes))
    call.start()
    waits = []
    while call.is_alive():
        waits.append(seconds(lambda: api.get("/api/v2/version").raise_for_status()))
        time.sleep(0.02)
    assert call.exitcode == 0
    judge("the longest wait of another request during a call of 9 MB, s", max(waits), at_most=1)


def copy_rows(database: sqlite3.Connection, table: str, where: str, changes: list[dict[str, Any]]) -> None:
    found = database.execute(f"SELECT * FROM {table} WHERE {where}")
    model = dict(zip((column[0] for column in found.description), found.fetchall()[0], strict=True))
    statement = f"INSERT INTO {table} VALUES ({', '.join(f':{name}' for name in model)})"
    database.executemany(statement, (model | change for change in changes))


def add_records(first: int, count: int, age: float) -> None:
    """Copy a real task instance and its record, with other tools, times and endings."""
    with sqlite3.connect(HOME / "airflow.db", timeout=60) as database:
        mapped = "dag_id='mapped' AND task_id='calls'"
        where = f"key='mcp_call' AND task_instance_id IN (SELECT id FROM task_instance WHERE {mapped})"
        record = json.loads(database.execute(f"SELECT value FROM xcom_v2 WHERE {where}").fetchall()[0][0])
        now, instances, xcoms = time.time(), [], []
        for number in range(first, first + count):
            at = datetime.fromtimestamp(now - age - (number - first) * 0.8, UTC)
            varied = record | {"tool": f"tool_{number % 40}", "duration": number % 997 / 1000}
            varied["started_at"] = at.isoformat(timespec="milliseconds")
            if number % 19 == 0:
                varied |= {"status": "failed", "error": {"type": "MCPToolError", "message": "no such table"}}
            varied["summary"] = msgspec.to_builtins(summary_of(varied))
            stamp = f"{at:%F %T.%f}"
            instance = uuid.uuid4().hex
            instances.append({"id": instance, "region_index": number, "last_heartbeat_at": stamp})
            xcoms.append(
                {
                    "id": instance,
                    "task_instance_id": instance,
                    "value": json.dumps(varied),
                    "timestamp": stamp,
                }
            )
        copy_rows(database, "task_instance", mapped, instances)
        copy_rows(database, "xcom_v2", where, xcoms)


def health(api: httpx.Client) -> None:
    add_records(1000, RECORDS, age=0)

    def overview() -> None:
        assert (
            sum(tool["calls"] for tool in api.get("/mcp-provider/ui/api/health").json()["tools"]) >= RECORDS
        )

    work = {
        "overview": overview,
        "recent calls": lambda: api.get("/mcp-provider/ui/api/calls").raise_for_status(),
    }
    for name, taken in interleaved({name: partial(seconds, load) for name, load in work.items()}, 5).items():
        judge(f"{name} with {RECORDS:,} records, s", taken, at_most=1)
    last_hour = {
        "": partial(seconds, lambda: api.get("/mcp-provider/ui/api/health?hours=1").raise_for_status())
    }
    before = interleaved(last_hour, 9)[""]
    add_records(1000 + RECORDS, 3 * RECORDS, age=2 * 86400)
    judge(
        "the last hour, with four times the older records",
        interleaved(last_hour, 9)[""] / before,
        at_most=1.5,
    )


with cheap_server() as url:
    settings = {"AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600"}
    settings["AIRFLOW_CONN_BENCH"] = os.environ[f"AIRFLOW_CONN_{connect(url).upper()}"]
    with LocalAirflow(HOME, Path(__file__).with_name("dags"), settings) as airflow:
        token = airflow.start().token()
        with httpx.Client(
            base_url=airflow.url, headers={"authorization": f"Bearer {token}"}, timeout=600
        ) as api:
            wait_for(lambda: api.get("/api/v2/dags/published_199").is_success, "the DAGs")
            single_calls(api)
            batches(api)
            hook = MCPHook(connect(f"{airflow.url}/mcp-provider/mcp"), token_provider=lambda: token)
            large_call(api, hook)
            published(api, hook)
            health(api)
