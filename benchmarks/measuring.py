"""Turn-taking, and the lines of the report."""

from __future__ import annotations

import gc
import os
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

HOME = Path(os.environ["AIRFLOW_HOME"])


def seconds(work: Callable[[], object]) -> float:
    gc.collect()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def interleaved(contestants: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Return each contestant's median. They take turns, after one round that is not counted."""
    figures = [{name: measure() for name, measure in contestants.items()} for _ in range(rounds + 1)]
    return {name: statistics.median(row[name] for row in figures[1:]) for name in contestants}


def show(what: str, figures: Mapping[str, float], unit: str) -> None:
    print(
        f"  {what}: " + ", ".join(f"{name} {value:,.3f} {unit}" for name, value in figures.items()),
        flush=True,
    )


def judge(what: str, value: float, *, at_most: float | None = None, at_least: float = 0) -> None:
    is_met = value >= at_least if at_most is None else value <= at_most
    target = f"at least {at_least:g}" if at_most is None else f"at most {at_most:g}"
    print(f"  {what}: {value:,.3f} (target: {target}) {'met' if is_met else 'MISSED'}", flush=True)
