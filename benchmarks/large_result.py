"""One result of 50 MB: a text, and 100,000 rows."""

from functools import partial

from benchmarks.clients import CLIENTS, in_new_process
from benchmarks.measuring import cheap_server, interleaved_costs, judge, show

SIZE = 50_000_000

with cheap_server() as url:
    for tool in ("text", "rows"):
        for form in ("json", "sse"):
            contestants = {
                name: partial(in_new_process, name, f"{url}/{form}", tool, SIZE) for name in CLIENTS
            }
            costs = interleaved_costs(contestants, 3)
            show(f"{tool} as {form}", costs["seconds"], "s")
            show("added memory", costs["megabytes"], "MB")
            judge("time, ours / SDK", costs["seconds"]["ours"] / costs["seconds"]["SDK"], at_most=0.6)
            judge("added memory / result", costs["megabytes"]["ours"] * 1e6 / SIZE, at_most=4)
