"""Ten times the items, tools or bytes. Memory is the peak of Python's allocations."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable
from functools import partial

from airflow_provider_mcp import MCPHook
from benchmarks.clients import connect
from benchmarks.measuring import cheap_server, interleaved, judge, seconds
from benchmarks.throughput import batch


def peak(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


with cheap_server() as url:
    WORK = {
        "items": (1000, partial(batch, url)),
        "tools": (2000, lambda n: MCPHook(connect(f"{url}?tools={n}")).call_tool("echo", {"n": 1})),
        "bytes as JSON": (5_000_000, lambda n: MCPHook(connect(url)).call_tool("rows", {"n": n})),
        "bytes as SSE": (5_000_000, lambda n: MCPHook(connect(f"{url}/sse")).call_tool("rows", {"n": n})),
    }
    for what, (size, work) in WORK.items():
        small, large = partial(work, size), partial(work, 10 * size)
        times = interleaved({"small": partial(seconds, small), "large": partial(seconds, large)}, 5)
        judge(f"{what} ({size:,}), time", times["large"] / times["small"], at_most=12)
        judge(f"{what} ({size:,}), memory", peak(large) / peak(small), at_most=12)
