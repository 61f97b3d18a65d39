"""Turn-taking, and the lines of the report."""

from __future__ import annotations

import gc
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from demo.processes import Service, free_port

HOME = Path(os.environ["AIRFLOW_HOME"])


def seconds(work: Callable[[], object]) -> float:
    gc.collect()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def interleaved(contestants: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Return each contestant's median. They take turns, after one round that is not counted."""
    timed = {name: lambda measure=measure: {"": measure()} for name, measure in contestants.items()}
    return interleaved_costs(timed, rounds)[""]


def interleaved_costs(
    contestants: Mapping[str, Callable[[], dict[str, float]]], rounds: int
) -> dict[str, dict[str, float]]:
    """As ``interleaved``, for contestants that report several costs. The result is by cost."""
    figures = [{name: measure() for name, measure in contestants.items()} for _ in range(rounds + 1)][1:]
    return {
        cost: {name: statistics.median(row[name][cost] for row in figures) for name in contestants}
        for cost in next(iter(figures[0].values()))
    }


@contextmanager
def cheap_server() -> Iterator[str]:
    port = free_port()
    with Service([sys.executable, "-m", "benchmarks.cheap_server", str(port)], HOME / "server.log") as server:
        server.wait_for_port(port)
        yield f"http://127.0.0.1:{port}/mcp"


def show(what: str, figures: Mapping[str, float], unit: str) -> None:
    print(
        f"  {what}: " + ", ".join(f"{name} {value:,.3f} {unit}" for name, value in figures.items()),
        flush=True,
    )


def judge(what: str, value: float, *, at_most: float | None = None, at_least: float = 0) -> None:
    is_met = value >= at_least if at_most is None else value <= at_most
    target = f"at least {at_least:g}" if at_most is None else f"at most {at_most:g}"
    print(f"  {what}: {value:,.3f} (target: {target}) {'met' if is_met else 'MISSED'}", flush=True)
