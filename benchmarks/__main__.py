"""Runs each benchmark in a process of its own, with a temporary Airflow home."""

from __future__ import annotations

import compileall
import os
import platform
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
            env["AIRFLOW__LOGGING__LOGGING_LEVEL"] = "WARNING"
            failures += bool(subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=env).returncode)
    return failures


sys.exit(main(sys.argv[1:]))
