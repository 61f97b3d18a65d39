"""
1,000,000 rows in pages of 1,000, into a file.

``python -m benchmarks.extracting CONTESTANT URL PAGES FILE`` is one turn, and prints its costs.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.clients import connect, load_what_a_worker_has, megabytes, reset_peak
from benchmarks.measuring import HOME, cheap_server, interleaved_costs, judge, show

PAGES = 1000


def bare_pages(url: str, pages: int) -> Iterator[list[Any]]:
    import httpx

    cursor = 0
    with httpx.Client() as client:
        while cursor is not None:
            params = {"name": "page", "arguments": {"n": pages, "cursor": cursor}}
            answer = client.post(url, json={"id": 1, "method": "tools/call", "params": params}).json()
            page = answer["result"]["structuredContent"]
            yield page["rows"]
            cursor = page["next"]


def bare(url: str, pages: int, path: Path) -> int:
    count = 0
    with path.open("w") as file:
        for rows in bare_pages(url, pages):
            file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
            count += len(rows)
    return count


def with_dlt(url: str, pages: int, path: Path) -> int:
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    import dlt

    destination = dlt.destinations.filesystem(str(path))
    pipeline = dlt.pipeline("bench", pipelines_dir=str(path / "work"), destination=destination)
    pipeline.run(bare_pages(url, pages), table_name="rows", loader_file_format="parquet")
    return pipeline.last_trace.last_normalize_info.row_counts["rows"]


def ours(url: str, pages: int, path: Path) -> int:
    from airflow_provider_mcp import MCPExtractOperator, paging

    task = MCPExtractOperator(
        task_id="rows",
        mcp_conn_id=connect(url),
        tool="page",
        arguments={"n": pages},
        rows="rows",
        paging=paging.Cursor("cursor", next="next"),
        output_path=path,
    )
    names = {"dag_id": "bench", "task_id": "rows", "run_id": "run", "map_index": -1, "try_number": 1}
    ti = SimpleNamespace(**names, max_tries=0, xcom_push=lambda *_: None)
    return task.execute({"ti": ti, "task": task, "task_state_store": {}})["rows"]


CONTESTANTS: dict[str, Callable[[str, int, Path], int]] = {"ours": ours, "bare httpx": bare, "dlt": with_dlt}


def one_turn(name: str, url: str, pages: int, path: Path) -> dict[str, float]:
    load_what_a_worker_has()
    reset_peak()
    before, started = megabytes("VmRSS"), time.perf_counter()
    assert CONTESTANTS[name](url, pages, path) == pages * 1000
    costs = {"seconds": time.perf_counter() - started, "megabytes": megabytes("VmHWM") - before}
    (shutil.rmtree if path.is_dir() else os.remove)(path)
    return costs


def in_new_process(name: str, url: str, pages: int, suffix: str) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.extracting", name, url, str(pages), HOME / f"rows{suffix}"]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def compare(url: str, suffix: str, other: str, rounds: int) -> dict[str, float]:
    turns = {name: partial(in_new_process, name, url, PAGES, suffix) for name in ("ours", other)}
    costs = interleaved_costs(turns, rounds)
    show(f"to {suffix}", costs["seconds"], "s")
    judge("added memory, MB", costs["megabytes"]["ours"], at_most=150)
    judge(
        "the same, ten times the rows",
        in_new_process("ours", url, 10 * PAGES, suffix)["megabytes"],
        at_most=150,
    )
    return costs["seconds"]


if len(sys.argv) > 1:
    print(json.dumps(one_turn(sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4]))))
else:
    with cheap_server() as url:
        seconds = compare(url, ".jsonl", "bare httpx", 3)
        judge("time, ours / bare httpx", seconds["ours"] / seconds["bare httpx"], at_most=1.3)
        seconds = compare(url, ".parquet", "dlt", 1)
        judge("time, dlt / ours", seconds["dlt"] / seconds["ours"], at_least=8)
