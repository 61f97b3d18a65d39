"""On a running Airflow with SQLite and LocalExecutor: batches, published DAGs, and the page of health."""

from __future__ import annotations

import json
import os
import sqlite3
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import httpx

from airflow_provider_mcp import MCPHook
from benchmarks.clients import connect
from benchmarks.measuring import HOME, cheap_server, interleaved, judge, seconds, show
from demo.local_airflow import LocalAirflow
from demo.processes import wait_for

RECORDS = 100_000


def run(api: httpx.Client, dag_id: str, task_id: str = "items") -> None:
    run_id = api.post(f"/api/v2/dags/{dag_id}/dagRuns", json={"logical_date": None}).json()["dag_run_id"]
    ending = api.get(
        f"/api/v2/dags/{dag_id}/dagRuns/{run_id}/wait", params={"interval": 0.1, "result": task_id}
    )
    assert json.loads(ending.text.splitlines()[-1])["state"] == "success"


def batches(api: httpx.Client) -> None:
    sizes = {"mapped": 100, "batch": 10_000, "batch_of_writes": 10_000}
    rates = {dag_id: size / seconds(partial(run, api, dag_id)) for dag_id, size in sizes.items()}
    show("calls, from trigger to end", rates, "/s")
    judge("batch / mapped", rates["batch"] / rates["mapped"], at_least=100)
    judge("batch of writes with retries / mapped", rates["batch_of_writes"] / rates["mapped"], at_least=100)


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


def health(api: httpx.Client) -> None:
    with sqlite3.connect(HOME / "airflow.db", timeout=60) as database:
        found = database.execute(
            "SELECT dag_run_id, run_id, value FROM xcom WHERE dag_id='mapped' AND key='mcp_call'"
        )
        run_key, run_id, text = found.fetchall()[0]
        record, now, rows = json.loads(text), time.time(), []
        for number in range(RECORDS):
            at = datetime.fromtimestamp(now - number * 0.8, UTC)
            varied = {
                "tool": f"tool_{number % 40}",
                "duration": number % 997 / 1000,
                "started_at": at.isoformat(),
            }
            if number % 19 == 0:
                varied |= {"status": "failed", "error": {"type": "MCPToolError", "message": "no such table"}}
            rows.append((run_key, run_id, 1000 + number, json.dumps(record | varied), f"{at:%F %T.%f}"))
        columns = "dag_run_id, run_id, map_index, value, timestamp, dag_id, task_id, key"
        database.executemany(
            f"INSERT INTO xcom ({columns}) VALUES (?, ?, ?, ?, ?, 'mapped', 'calls', 'mcp_call')", rows
        )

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


with cheap_server() as url:
    settings = {"AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600"}
    settings["AIRFLOW_CONN_BENCH"] = os.environ[f"AIRFLOW_CONN_{connect(url).upper()}"]
    with LocalAirflow(HOME, Path(__file__).with_name("dags"), settings) as airflow:
        token = airflow.start().token()
        with httpx.Client(
            base_url=airflow.url, headers={"authorization": f"Bearer {token}"}, timeout=600
        ) as api:
            wait_for(lambda: api.get("/api/v2/dags/published_199").is_success, "the DAGs")
            batches(api)
            published(api, MCPHook(connect(f"{airflow.url}/mcp-provider/mcp"), token_provider=lambda: token))
            health(api)
