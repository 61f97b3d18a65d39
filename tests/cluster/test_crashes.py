"""Writes while the cluster's parts die."""

import contextlib
import itertools
import json
import os
from collections import Counter

import psutil
import pytest

from demo.processes import wait_for

WRITES = int(os.environ.get("WRITES") or 200)
KINDS = ("plain", "in_session", "job")
CLEAR_ERRORS = (
    "has already sent this call",
    "broke before the answer",
    "ended its stream",
    "no longer knows",
)


@pytest.mark.timeout(1800)
def test_no_write_runs_twice_and_each_task_ends_with_a_result_or_a_clear_error(
    cluster, ledger_server, tmp_path, capsys
):
    def ledger():
        return [json.loads(line) for line in (tmp_path / "ledger").read_text().splitlines()]

    def comes_from(worker, n):
        # Not by an argument that names the worker: a retry elsewhere would be another call.
        with contextlib.suppress(psutil.NoSuchProcess):
            task = psutil.Process(run.instance(f"{KINDS[n % 3]}/{n // 3}")["pid"])
            return services[worker].process.pid in [parent.pid for parent in task.parents()]

    def wait_for_write(after, worker=None):
        for index in itertools.count(max(after, len(ledger()))):
            (entry,) = wait_for(lambda index=index: ledger()[index : index + 1], "a write", 600)
            if entry["tool"] == "write" and (not worker or comes_from(worker, entry["n"])):
                return

    def crash(service):
        service.stop(grace=0)
        service.start()

    services = cluster.airflow.services
    run = cluster.trigger("writes", count=WRITES)
    wait_for_write(WRITES // 6, worker="east")
    crash(services["east"])
    wait_for(lambda: run.get("/taskInstances", state="deferred")["total_entries"], "a deferred task")
    crash(services["triggerer"])
    wait_for_write(WRITES // 3)
    crash(services["scheduler"])
    wait_for_write(WRITES // 2)
    crash(ledger_server)
    run.wait(1200)

    executions = Counter(entry["n"] for entry in ledger())
    assert set(executions.values()) == {1}
    endings = Counter()
    for n in range(WRITES):
        task_id, index = KINDS[n % 3], n // 3
        record = run.value(task_id, "mcp_call", map_index=index)
        assert run.instance(f"{task_id}/{index}")["state"] == record["status"], record
        if record["status"] == "success":
            assert (run.value(task_id, map_index=index), executions[n]) == (n, 1)
            assert record["writes"]["finished"] == 1, record
            endings["result"] += 1
        else:
            error = record["error"]
            cause = next((cause for cause in CLEAR_ERRORS if cause in error["message"]), None)
            assert (error["type"], bool(cause)) == ("MCPOutcomeUnknownError", True), record
            assert "Check its effect, then clear the task" in error["message"]
            assert (record["may_have_run"], record["writes"]["not_run"]) == (True, 0), record
            endings[cause] += 1
    with capsys.disabled():
        print(f"\n{WRITES} writes, {len(executions)} ran once, none twice. Tasks: {dict(endings)}")
    # The faults did strike calls in flight, and most calls outlived them.
    assert endings["has already sent this call"]
    assert endings["broke before the answer"] or endings["ended its stream"]
    assert endings["result"] > WRITES / 2
