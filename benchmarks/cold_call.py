"""Import, connect, validate and call once, in a process that has a worker's modules."""

from functools import partial

from benchmarks.clients import CLIENTS, in_new_process
from benchmarks.measuring import cheap_server, interleaved_costs, judge, show

with cheap_server() as url:
    cpu = interleaved_costs({name: partial(in_new_process, name, url, "echo", 1) for name in CLIENTS}, 5)[
        "cpu"
    ]
show("CPU", cpu, "s")
judge("ours / SDK", cpu["ours"] / cpu["SDK"], at_most=1 / 12)
judge("ours / bare httpx", cpu["ours"] / cpu["bare httpx"], at_most=1.7)
