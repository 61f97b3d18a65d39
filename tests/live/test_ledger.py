"""What a retry, a reset and a clear do with each kind of write, counted at the server."""

import contextlib
import threading
from collections import Counter, defaultdict

import psutil
import pytest

from demo.processes import wait_for
from tests.live.airflow_api import ENDED
from tests.servers.scripted import ScriptedServer, structured, text

DAY = "2020-01-01T00:00:00Z"
BATCH = [
    f"batch {index} {fate}" for index, fate in enumerate(["finished"] * 4 + ["held"] * 2 + ["later"] * 14)
]


class Writes(ScriptedServer):
    """Serves tests/live/dags/ledger.py. A result says which execution of its write gave it."""

    def __init__(self):
        super().__init__()
        self.counts, self.turned_away, self.cancelled = Counter(), set(), set()
        self.polls, self.released = Counter(), defaultdict(threading.Event)
        self.gate = self._first_time
        self.add_tool("act", self._act)
        self.add_tool("start_job", lambda job: self._act(job) and structured(job))
        self.add_tool("job_status", self._status, annotations={"readOnlyHint": True})
        self.add_tool("job_cancel", lambda job: self.cancelled.add(job["name"]) or text("ok"))

    def of(self, label):
        """How often each write of one DAG run was executed."""
        named = ((*name.split(" ", 1), count) for name, count in self.counts.copy().items())
        return {write: count for first, write, count in named if first == label}

    def _first_time(self, request):
        name = request.params.get("arguments", {}).get("name", "")
        if name.endswith("not_run") and name not in self.turned_away:
            self.turned_away.add(name)
            request.reply(429, retry_after=3600)
        elif name.endswith("unknown") and not self.counts[name]:
            request.execute()
            request.drop()
        else:
            return False
        return True

    def _act(self, arguments):
        name = arguments["name"]
        with self._lock:
            self.counts[name] += 1
            count = self.counts[name]
        if name.endswith("held") and count == 1:
            self.released[name.split()[0]].wait(200)
        return text(f"execution {count}") | {"isError": name.endswith("failed") and count == 1}

    def _status(self, job):
        label = job["name"].split()[0]
        self.polls[label] += 1
        state = "done" if self.released[label].is_set() else "running"
        state = "cancelled" if job["name"] in self.cancelled else state
        return structured({"state": state, "result": f"execution {self.counts[job['name']]}"})


@pytest.fixture(scope="module")
def writes(live):
    with Writes() as server:
        live.add_connection("ledger", server.url)
        yield server
        for event in server.released.values():
            event.set()


@pytest.fixture(scope="module")
def runs(live, writes):
    """Started together, since most of a run's time is waiting."""
    return {
        "retry": live.trigger("ledger_retried", label="retry"),
        "clear": live.trigger("ledger_cleared", label="clear"),
        "keep": live.trigger("ledger_cleared", label="keep"),
        "success": live.trigger("ledger_succeeded", DAY),
    }


def ended(run):
    """Wait for the tasks' processes too: Airflow fails a task that is cleared before its executor reports."""
    state = run.wait()
    pids = [ti["pid"] for ti in run.get("/taskInstances")["task_instances"]]
    wait_for(lambda: not any(map(psutil.pid_exists, pids)), "the tasks to exit")
    return state


def results(*executions):
    return [count and f"execution {count}" for count in executions]


def wait_until_calls_hang(writes, label):
    hanging = {"write held", "job started", *BATCH[:6]}
    wait_for(lambda: hanging <= writes.of(label).keys() and writes.polls[label] > 1, f"the calls of {label}")


def assert_second_tries_went_on(run, writes, label):
    """The write is refused, the job is attached to, and the batch keeps its results and sends the rest."""
    assert set(writes.of(label).values()) == {1}
    assert {run.instance(task_id)["try_number"] for task_id in ("write", "job", "batch")} == {2}
    assert run.states().items() >= {"write": "failed", "job": "success", "batch": "failed"}.items()
    assert "has already sent this call" in run.error("write")
    assert run.value("job") == "execution 1"
    assert run.value("batch", "mcp_partial") == results(*[1] * 4, None, None, *[1] * 14)
    assert [failure["index"] for failure in run.value("batch", "mcp_failures")] == [4, 5]


def test_retry_uses_what_finished_and_sends_only_what_did_not_run(runs, writes):
    run = runs["retry"]
    ended(run)
    assert writes.of("retry") == dict.fromkeys(writes.of("retry"), 1)
    assert len(writes.of("retry")) == 11
    assert {run.instance(task_id)["try_number"] for task_id in run.states()} == {2}
    succeeded = {task_id for task_id, state in run.states().items() if state == "success"}
    assert succeeded == {"finished", "not_run"}
    assert [run.value("finished"), run.value("not_run")] == results(1, 1)
    assert run.value("batch", "mcp_partial") == results(1, None, None, 1)
    assert [failure["index"] for failure in run.value("batch", "mcp_failures")] == [1, 2]
    assert run.value("batch", "mcp_call")["writes"] == {
        "finished": 2,
        "unknown": 1,
        "failed": 1,
        "not_run": 0,
    }
    for task_id in ("unknown", "batch", "strict_batch"):
        assert run.error(task_id).startswith("MCPOutcomeUnknownError")
    assert "has already sent this call" in run.error("unknown")
    assert run.value("failed", "mcp_call")["writes"]["failed"] == 1


def test_retry_with_other_arguments_fails_and_says_so(runs, writes):
    run = runs["retry"]
    ended(run)
    assert writes.of("retry")["changed finished"] == 1
    assert "arguments have changed" in run.error("changed")
    assert "already sent this call" not in run.error("changed")


@pytest.mark.parametrize("label", ["clear", "keep"])
def test_clear_of_a_failure_uses_what_finished_and_sends_the_rest(runs, writes, label):
    run = runs[label]
    ended(run)
    assert set(run.states().values()) == {"failed"}
    run.clear(keep_task_state=label == "keep")
    assert ended(run) == "success"
    expected = {"finished": 1, "unknown": 2, "failed": 2, "not_run": 1}
    assert writes.of(label) == {
        name: count
        for index, (fate, count) in enumerate(expected.items())
        for name in (f"{fate} {fate}", f"batch {index} {fate}")
    }
    assert [run.value(fate) for fate in expected] == run.value("batch") == results(*expected.values())


def test_clear_or_backfill_of_a_success_sends_again_unless_once(live, runs, writes):
    run = runs["success"]

    def backfill():
        dates = {"from_date": DAY, "to_date": DAY, "reprocess_behavior": "completed"}
        live.api.post("/backfills", json={"dag_id": run.dag_id, **dates}).raise_for_status()

    assert ended(run) == "success"
    for count, run_again in enumerate([run.clear, lambda: run.clear(keep_task_state=True), backfill], 2):
        run_again()
        assert ended(run) == "success"
        assert {run.instance(task_id)["try_number"] for task_id in run.states()} == {count}
        executed = writes.of("success")
        assert executed == {name: 1 if "once" in name else count for name in executed}
        assert [run.value("tool"), *run.value("batch")] == results(count, count, count)
        assert [run.value("tool_once"), *run.value("batch_once")] == results(1, 1, 1)


def test_retry_of_a_killed_task_repeats_nothing_and_a_clear_sends_the_unknown(live, writes):
    run = live.trigger("ledger_killed", label="killed")
    wait_until_calls_hang(writes, "killed")
    wait_for(lambda: "hook held" in writes.of("killed"), "the hook's call")
    for task_id in run.states():
        run.kill(task_id)
    writes.released["killed"].set()
    ended(run)
    assert_second_tries_went_on(run, writes, "killed")
    assert (run.states()["hook"], run.value("hook", "mcp_call")["kind"]) == ("failed", "hook")
    assert "has already written with this tool" in run.error("hook")
    run.clear(only_failed=True)
    assert ended(run) == "success"
    assert [run.value("write"), run.value("hook")] == results(2, 2)


def test_pages_tell_the_writes_of_a_task_that_was_killed_on_its_last_try(live, writes):
    run = live.trigger("ledger_orphaned", label="last")
    wait_until_calls_hang(writes, "last")
    run.kill("batch")
    writes.released["last"].set()
    ended(run)
    pages, names = f"{live.url}/mcp-provider/ui/api", {"dag_id": run.dag_id, "run_id": run.run_id}
    tab = live.api.get(f"{pages}/task", params=names | {"task_id": "batch"}).json()
    assert tab["ledger"]["writes"] == {"finished": 4, "failed": 0, "unknown": 2, "not_run": "any others"}
    assert "keeps the finished writes" in tab["outlook"]
    failed = live.api.get(f"{pages}/calls", params={"dag_id": run.dag_id, "status": "failed"}).json()["calls"]
    assert [(call["task_id"], call["kind"]) for call in failed] == [("batch", "no record")]


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def processes_of(run):
    return [psutil.Process(run.instance(task_id)["pid"]) for task_id in run.states()]


def xcom_keys(run, task_id):
    return [entry["key"] for entry in run.get(f"/taskInstances/{task_id}/xcomEntries")["xcom_entries"]]


def wait_for_new_batch_to_end(run):
    wait_for(
        lambda: (ti := run.instance("batch"))["try_number"] == 2 and ti["state"] in ENDED,
        "the new try to end",
    )
    pid = run.instance("batch")["pid"]
    wait_for(lambda: not psutil.pid_exists(pid), "the new try to exit")


def test_killed_scheduler_makes_no_write_run_twice_though_retries_is_0(live, writes):
    """Airflow resets the orphans. Their old tries die, are stopped, live beside the new or outlive them."""

    def has_new_batch(label):
        return BATCH[6] in writes.of(label) or 2 in writes.of(label).values()

    # With heartbeats this rare, the test decides when an old try learns that it was replaced.
    settings = {"AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "200", "AIRFLOW__CORE__PARALLELISM": "12"}
    kill(live.replace_scheduler(**settings))
    with contextlib.ExitStack() as cleanup:
        try:
            labels = "dead", "stopped", "alive", "outliving"
            runs = {label: live.trigger("ledger_orphaned", label=label) for label in labels}
            for label in runs:
                wait_until_calls_hang(writes, label)
            dead, stopped, alive, outliving = map(processes_of, runs.values())
        finally:
            cleanup.callback(kill, live.replace_scheduler())
        kill([*(task.parent() for task in dead), *dead])
        writes.released["dead"].set()
        wait_for(lambda: has_new_batch("alive"), "a new try beside the old one")
        assert all(map(is_alive, alive))
        writes.released["alive"].set()
        wait_for_new_batch_to_end(runs["stopped"])
        for task in stopped:
            task.terminate()
        wait_for(lambda: not any(map(is_alive, stopped)), "the old tries to stop")
        writes.released["stopped"].set()
        wait_for_new_batch_to_end(runs["outliving"])
        assert all(map(is_alive, outliving))
        writes.released["outliving"].set()
        wait_for(lambda: not any(map(is_alive, [*alive, *outliving])), "the old tries to end")

    for label, run in runs.items():
        run.wait()
        assert writes.of(label) == dict.fromkeys(["write held", "job started", *BATCH], 1)
        assert {run.instance(task_id)["try_number"] for task_id in run.states()} == {2}
        key = "return_value" if run.states()["batch"] == "success" else "mcp_partial"
        assert run.value("batch", key)[:4] == results(1, 1, 1, 1)
        assert (run.states()["job"], run.value("job")) == ("success", "execution 1")
        assert {run.value(task_id, "mcp_call")["try_number"] for task_id in run.states()} == {2}
        if label != "alive":  # There the old try may note its results in time for the new one.
            assert_second_tries_went_on(run, writes, label)
            assert "return_value" not in xcom_keys(run, "write")
            assert "return_value" not in xcom_keys(run, "batch")
