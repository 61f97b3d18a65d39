"""Runs each benchmark in a process of its own, with a temporary Airflow home."""

from __future__ import annotations

import compileall
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from demo.local_airflow import airflow_settings, foreign_environment
from demo.processes import ROOT

BENCHMARKS = (
    "cold_call",
    "command",
    "throughput",
    "large_result",
    "scaling",
    "extracting",
    "syncing",
    "dag_building",
    "waiting_calls",
    "on_airflow",
    "watching",
    "watching_events",
    "state_size",
    "paging_guesses",
)
LOG_LINE = re.compile(r"\d{4}-\d\d-\d\dT\S+ \[info")


def main(names: list[str]) -> int:
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"There is no benchmark {unknown.pop()!r}. Choose from: {', '.join(BENCHMARKS)}.")
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    # As an installation does, and as the SDK has been.
    compileall.compile_dir(ROOT / "airflow_provider_mcp", quiet=1)
    failures = 0
    for name in names or BENCHMARKS:
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="airflow-mcp-bench-") as folder:
            env = foreign_environment() | airflow_settings(Path(folder), Path(folder, "dags"))
            failures += bool(run(name, env))
    return failures


def run(name: str, env: dict[str, str]) -> int:
    """It logs at Airflow's default level, and into a pipe, as a task does. Only its report is shown."""
    command = [sys.executable, "-m", f"benchmarks.{name}"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if not LOG_LINE.match(line):
                print(line, end="", flush=True)
    return process.returncode


sys.exit(main(sys.argv[1:]))
