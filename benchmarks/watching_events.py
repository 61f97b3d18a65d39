"""A watch of events beside a watch of a list, on FastMCP. The triggers run here, with no scheduler."""

from __future__ import annotations

import json
import os
import statistics
import sys
import time
from collections import Counter

from airflow_provider_mcp import MCPWatch
from benchmarks.measuring import HOME, show
from demo.processes import wait_for
from tests.dag_runs import create_database
from tests.peers.programs import PEERS
from tests.peers.shop import EVENT, Shop
from tests.watch.watching import Watching

# FastMCP's default.
PACE = 30
# The life of a trigger's session, so that one renewal is counted.
IDLE_SECONDS = 300
EVENTS = 20


def connect(shop: Shop) -> str:
    os.environ[f"AIRFLOW_CONN_SHOP{shop.port}"] = json.dumps({"conn_type": "mcp_server", "host": shop.url})
    return f"shop{shop.port}"


def delay(shop: Shop, watching: Watching, number: int) -> float:
    time.sleep(1.5)  # A watch rests for a second after each look.
    before, started = watching.reasons.count("change"), time.perf_counter()
    shop.emit([number])
    while watching.reasons.count("change") == before:
        if time.perf_counter() > started + 2 * PACE:
            raise TimeoutError("The watch has not woken.")
        time.sleep(0.002)
    return time.perf_counter() - started


if not (PEERS / "fastmcp").exists():
    print("  left out, since it needs FastMCP: run make test-peers")
    sys.exit()
create_database()
with Shop(HOME, PACE) as of_events, Shop(HOME, PACE) as of_list:
    events = MCPWatch(connect(of_events), name="events", event=EVENT)
    listing = MCPWatch(
        connect(of_list), name="list", tool="list_orders", rows="orders", key="number", poll_interval=PACE
    )
    with Watching(events) as watching, Watching(listing):
        wait_for(lambda: of_events.traffic()["streams"], "the stream")
        time.sleep(PACE / 2)  # So that no look falls on an edge of the count.
        shops = {"events": of_events, "a list": of_list}
        before = {name: Counter(shop.traffic()["requests"]) for name, shop in shops.items()}
        time.sleep(IDLE_SECONDS)
        for name, shop in shops.items():
            counted = Counter(shop.traffic()["requests"]) - before[name]
            hourly = {method: count * 3600 // IDLE_SECONDS for method, count in counted.items()}
            print(f"  requests of an idle hour, {name}: {sum(hourly.values())} {hourly}", flush=True)
        delays = [1000 * delay(of_events, watching, number) for number in range(EVENTS)]
    show("from an event to the wake-up", {"median": statistics.median(delays), "longest": max(delays)}, "ms")
