"""The size of the store as runs add up. The operators are real, and run on the fault campaign's stand-in."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from airflow.models import DagRun, Variable
from airflow.utils.session import create_session
from sqlalchemy import delete, func, select

from airflow_provider_mcp import Incremental, MCPExtractOperator, MCPToolOperator
from airflow_provider_mcp.state import upkeep
from airflow_provider_mcp.writes.entries import is_needed_after_success
from benchmarks.measuring import seconds
from tests.dag_runs import create_database
from tests.faults.fake_airflow import Try
from tests.servers.issues import BY_CURSOR, Issues
from tests.servers.scripted import ScriptedServer

RUNS = (100, 1000)
NEW_ROWS, LAG = 10, 100


def size() -> str:
    table: Any = Variable.__table__
    length = func.length(table.c.key) + func.length(table.c.val) + func.length(table.c.description)
    with create_session() as session:
        count, total = session.execute(select(func.count(), func.sum(length))).one()
    return f"{count:,} Variables of {(total or 0) / 1000:,.1f} kB"


def measure(what: str, next_task: Callable[[], Any]) -> None:
    print(f"  {what}")
    stored: dict[str, str] = {}
    descriptions: dict[str, str] = {}
    for number in range(1, RUNS[-1] + 1):
        attempt = Try(next_task(), stored, 1, 0, None)
        attempt.run_id = f"scheduled__2026-01-01T00:00:00.{number:06}+00:00"
        attempt.run()
        assert attempt.state == "success", attempt.error
        descriptions |= attempt.descriptions
        with create_session() as session:
            session.add(DagRun(Try.dag_id, attempt.run_id, run_after=datetime.now(UTC), run_type="scheduled"))
            if number in RUNS:
                session.execute(delete(Variable))
                session.add_all(Variable(key, value, descriptions[key]) for key, value in stored.items())
        if number in RUNS:
            taken = seconds(lambda: upkeep.prune(is_needed_after_success))
            print(f"    after {number:,} runs: {size()}; upkeep took {taken:.2f} s")
    with create_session() as session:
        session.execute(delete(DagRun))
    taken = seconds(lambda: upkeep.prune(is_needed_after_success))
    print(f"    after they are deleted: {size()}; upkeep took {taken:.2f} s", flush=True)


def extracts(server: ScriptedServer, new_rows: int) -> Callable[[], MCPExtractOperator]:
    issues = Issues(server, LAG)

    def next_task() -> MCPExtractOperator:
        last = issues.rows[-1]["id"]
        issues.rows = issues.rows[-LAG:] + [{"id": n, "at": n} for n in range(last + 1, last + 1 + new_rows)]
        since = Incremental("since", field="at", key="id", lag=LAG)
        return MCPExtractOperator(
            task_id="t",
            mcp_conn_id="bench",
            tool="list_issues",
            arguments={"perPage": 2 * LAG},
            rows="issues",
            paging=BY_CURSOR,
            incremental=since,
        )

    return next_task


def writes(*, once: bool) -> Callable[[], MCPToolOperator]:
    return lambda: MCPToolOperator(
        task_id="t", mcp_conn_id="bench", tool="write", arguments={"n": 1}, once=once
    )


def main() -> None:
    logging.disable(logging.WARNING)  # Airflow warns of each operator that runs outside its task runner.
    create_database()
    with ScriptedServer() as server:
        os.environ["AIRFLOW_CONN_BENCH"] = json.dumps({"conn_type": "mcp_server", "host": server.url})
        measure("An incremental extract, quiet after its first run", extracts(server, 0))
        measure(f"An incremental extract with {NEW_ROWS} new rows each run", extracts(server, NEW_ROWS))
        measure("A write", writes(once=False))
        measure("A write with once=True", writes(once=True))


if __name__ == "__main__":
    main()
