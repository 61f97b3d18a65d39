"""A sync whose worker dies."""

import json
import threading

import psutil

from demo.processes import wait_for
from tests.cluster.celery_airflow import WORKERS
from tests.servers.scripted import structured

ROWS = [{"email": f"{n}@example.com", "name": f"Person {n}"} for n in range(200)]


def test_another_worker_finishes_the_sync_and_doubles_nothing(cluster):
    held, unanswered, killed = [], [], threading.Event()

    def create(contact):
        if len(held) >= len(ROWS) // 2 and not killed.is_set():
            # Of the writes in flight, every other one has taken effect.
            unanswered.append(contact)
            held.extend([contact] * (len(unanswered) % 2))
            killed.wait(120)
        else:
            held.append(contact)
        return structured({"id": contact["email"]})

    def find(query):
        return structured({"ids": [one["email"] for one in held if one["email"] == query["email"]]})

    cluster.server.add_tool("create_contact", create)
    cluster.server.add_tool("find_contacts", find, annotations={"readOnlyHint": True})
    (cluster.airflow.store / "contacts.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in ROWS))
    run = cluster.trigger("synced")
    wait_for(lambda: len(unanswered) >= 4, "writes in flight")
    parents = [parent.pid for parent in psutil.Process(run.instance("contacts")["pid"]).parents()]
    (worker,) = [one for name in WORKERS if (one := cluster.airflow.services[name]).process.pid in parents]
    worker.stop(grace=0)
    killed.set()
    try:
        assert run.wait(180) == "success", run.log("contacts", 2)
    finally:
        worker.start()

    assert sorted(held, key=ROWS.index) == ROWS
    assert run.instance("contacts")["try_number"] == 2
    assert run.value("contacts") == {
        "created": 200,
        "updated": 0,
        "deleted": 0,
        "unchanged": 0,
        "rejected": 0,
    }
