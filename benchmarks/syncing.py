"""
A sync of 1,000,000 rows of which 1% have changed, an enrichment, and the cost of an audit.

``python -m benchmarks.syncing TURN URL ROWS`` is one turn, and prints its costs.
"""

from __future__ import annotations

import asyncio
import gzip
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from airflow_provider_mcp import MCPBatchOperator, MCPSyncOperator, sync
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.sync import source
from airflow_provider_mcp.sync.table import Table
from benchmarks import clients
from benchmarks.clients import connect, load_what_a_worker_has, megabytes, reset_peak
from benchmarks.measuring import HOME, cheap_server, interleaved, interleaved_costs, judge, show

ROWS, CALLS, AT_ONCE, RESULT_BYTES = 1_000_000, 20_000, 8, 50_000
WRITES = 2000
SOURCE, STATE, OUTPUT = HOME / "rows.jsonl", HOME / "state", HOME / "out.jsonl"
CREATE, UPDATE = sync.Call("write", "{n: n}", id="n"), sync.Call("write", "{n: n}")


def write_source(rows: int, *, changed: int = 0, n: int = 0) -> None:
    with SOURCE.open("w") as file:
        for number in range(rows):
            row = {"email": f"{number}@example.com", "name": f"Person {number}", "city": "Oslo"}
            file.write(json.dumps(row | {"n": n or number + (number % 100 < changed)}) + "\n")


def execute(kind: Any, url: str, **options: Any) -> Any:
    task = kind(task_id="rows", mcp_conn_id=connect(url), concurrency=AT_ONCE, **options)
    names = {"dag_id": "bench", "task_id": "rows", "run_id": str(time.time()), "map_index": -1}
    ti = SimpleNamespace(**names, try_number=1, max_tries=0, xcom_push=lambda *_, **__: None)
    run = SimpleNamespace(start_date=datetime.now(UTC))
    return task.execute({"ti": ti, "task": task, "dag_run": run, "task_state_store": {}})


def synced(url: str) -> Any:
    return execute(
        MCPSyncOperator,
        url,
        for_each=SOURCE,
        key="email",
        create=CREATE,
        update=UPDATE,
        state_path=STATE,
    )


def seed(url: str, rows: int) -> None:
    """Sync one row, and add the others to its snapshot. A real first night would take minutes."""
    write_source(1)
    synced(url)
    (snapshot,) = STATE.glob("*.sqlite.gz")
    write_source(rows)
    with closing(Table()) as table, SOURCE.open() as file:
        Path(table.path).write_bytes(gzip.decompress(snapshot.read_bytes()))
        table.open()
        source.fill(
            table, enumerate(map(json.loads, file)), Expression("email", option="key"), UPDATE, {"email"}
        )
        table._db.execute(
            "REPLACE INTO records SELECT key, position, digest, '[]', fields, NULL, NULL FROM source"
        )
        table.commit()
        snapshot.write_bytes(gzip.compress(Path(table.path).read_bytes(), 1))


def next_night(url: str, rows: int) -> None:
    counts = synced(url)
    assert (counts["updated"], counts["unchanged"]) == (rows // 100, rows - rows // 100), counts


def read_and_call(url: str, rows: int) -> None:
    """It knows which rows have changed, and stores nothing."""

    async def send() -> None:
        async def lane() -> None:
            for row in changed:
                await call("write", row["n"])

        async with clients.ours(url) as call:
            await asyncio.gather(*(lane() for _ in range(AT_ONCE)))

    with SOURCE.open() as file:
        changed = iter([row for number, row in enumerate(map(json.loads, file)) if number % 100 == 0])
    asyncio.run(send())


def plain_batch(url: str, rows: int) -> None:
    assert len(execute(MCPBatchOperator, url, tool="echo", arguments=[{"n": n} for n in range(rows)])) == rows


def enrich(tool: str, url: str, rows: int) -> None:
    options = {"for_each": SOURCE, "row_arguments": "{n: n}", "output_path": OUTPUT}
    assert execute(MCPBatchOperator, url, tool=tool, idempotent=True, **options)["rows"] == rows


def writes(url: str, rows: int, *, is_audited: bool) -> None:
    """With the ledger in Airflow's own API and database, in this process."""
    from tests.dag_runs import create_database, new_dag, run

    extra = {"audit_path": str(HOME / "audit")} if is_audited else {}
    os.environ["AIRFLOW_CONN_AUDITED"] = json.dumps({"conn_type": "mcp_server", "host": url, "extra": extra})
    create_database()
    with new_dag() as dag:
        items = [{"n": n} for n in range(rows)]
        MCPBatchOperator(task_id="t", mcp_conn_id="audited", tool="write", arguments=items)
    print(json.dumps({"seconds": run(dag).record("t")["duration"]}))


def measure_audit(url: str) -> None:
    def duration(name: str) -> float:
        command = [sys.executable, "-m", "benchmarks.syncing", name, url, str(WRITES)]
        lines = subprocess.check_output(command, stderr=subprocess.DEVNULL).splitlines()
        return float(json.loads(next(line for line in lines if line.startswith(b'{"seconds"')))["seconds"])

    seconds = interleaved({name: partial(duration, name) for name in ("audited writes", "writes")}, 3)
    show(f"{WRITES:,} writes", seconds, "s")
    judge("calls a second, audited / not", seconds["writes"] / seconds["audited writes"], at_least=0.9)


TURNS: dict[str, Callable[[str, int], None]] = {
    "seed": seed,
    "sync": next_night,
    "read and call": read_and_call,
    "plain batch": plain_batch,
    "writes": partial(writes, is_audited=False),
    "audited writes": partial(writes, is_audited=True),
    "enrichment": partial(enrich, "echo"),
    "large results": partial(enrich, "text"),
}


def one_turn(name: str, url: str, rows: int) -> dict[str, float]:
    load_what_a_worker_has()
    reset_peak()
    started = time.process_time()
    TURNS[name](url, rows)
    return {"cpu": time.process_time() - started, "peak": megabytes("VmHWM")}


def in_new_process(name: str, url: str, rows: int) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.syncing", name, url, str(rows)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def measure_sync(url: str) -> None:
    in_new_process("seed", url, ROWS)
    write_source(ROWS, changed=1)
    costs = {name: in_new_process(name, url, ROWS) for name in ("sync", "read and call")}
    show("CPU", {name: one["cpu"] for name, one in costs.items()}, "s")
    judge("CPU, sync / read and call", costs["sync"]["cpu"] / costs["read and call"]["cpu"], at_most=3)
    judge("peak memory of the process, MB", costs["sync"]["peak"], at_most=400)


def measure_enrichment(url: str) -> None:
    write_source(CALLS)
    turns = {name: partial(in_new_process, name, url, CALLS) for name in ("enrichment", "plain batch")}
    cpu = interleaved_costs(turns, 3)["cpu"]
    show("CPU", cpu, "s")
    judge(
        "calls a second of CPU, enrichment / plain batch",
        cpu["plain batch"] / cpu["enrichment"],
        at_least=0.9,
    )
    peaks = {}
    for rows in (500, 5000):
        write_source(rows, n=RESULT_BYTES)
        peaks[f"{rows:,} rows"] = in_new_process("large results", url, rows)["peak"]
    show("peak memory of the process", peaks, "MB")
    judge("the same, ten times the rows", peaks["5,000 rows"] / peaks["500 rows"], at_most=1.1)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(one_turn(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
    else:
        with cheap_server() as url:
            measure_sync(url)
            measure_enrichment(url)
            measure_audit(url)
