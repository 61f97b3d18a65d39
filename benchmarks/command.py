"""``airflow-mcp call`` with a bare URL, beside the same call through a connection, which loads Airflow."""

import resource
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.clients import connect
from benchmarks.measuring import cheap_server, interleaved, judge, show


def cpu_of(target: str) -> float:
    command = [Path(sys.executable).with_name("airflow-mcp"), "call", "-q", target, "echo", "n=1"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


with cheap_server() as url:
    cpu = interleaved({"URL": partial(cpu_of, url), "connection": partial(cpu_of, connect(url))}, 7)
show("CPU", cpu, "s")
judge("URL / connection", cpu["URL"] / cpu["connection"], at_most=1 / 4)
