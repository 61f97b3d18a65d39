import asyncio
import re
import sys
import threading
import time
from datetime import date, timedelta
from types import SimpleNamespace

import pytest
from airflow.sdk import task

from airflow_provider_mcp import MCPBatchOperator, parsers
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.state import journal
from tests.conftest import SERVERS
from tests.dag_runs import new_dag
from tests.servers.faults import AFTER_RUNNING
from tests.servers.jobs import Jobs
from tests.servers.scripted import structured, text

pytestmark = pytest.mark.usefixtures("quick_retries")

ITEMS = [{"n": n} for n in range(12)]


@pytest.fixture
def batch(run_dag, conn):
    def run(**options):
        with new_dag() as dag:
            MCPBatchOperator(
                task_id="batch", **{"mcp_conn_id": conn, "tool": "write", "arguments": ITEMS} | options
            )
        return run_dag(dag)

    return run


def sent(server):
    return sorted(arguments["n"] for _, arguments in server.calls)


def once_at(server, n, fault):
    faults = [fault]
    server.gate = lambda r: r.params.get("arguments") == {"n": n} and faults and not faults.pop()(r)


def test_results_keep_their_order_with_bounded_calls_on_one_session(batch, server):
    together, running, most = threading.Barrier(4, timeout=30), set(), []

    def answer(arguments):
        running.add(n := arguments["n"])
        together.wait()
        most.append(len(running))
        time.sleep(0.01 * (-n % 4))
        running.remove(n)
        return text(f"Got {n}.")

    server.add_tool("write", answer)
    run = batch(concurrency=4, parser=parsers.Template("Got {n:d}."), select="n")
    assert (run.value("batch"), max(most), len(server.seen("initialize"))) == (list(range(12)), 4, 1)


def test_stdio_with_coerced_arguments(batch, connect):
    conn = connect(command=sys.executable, args=[str(SERVERS / "sdk_server.py")])
    assert batch(mcp_conn_id=conn, tool="add", arguments=[{"a": "1", "b": n} for n in range(3)]).value(
        "batch"
    ) == [1, 2, 3]


def test_catalog_batch_takes_data_from_upstream(run_dag, locked):
    with new_dag() as dag:
        rows = task(lambda: [{"n": "{{ 7 * 7 }}"}, {"n": 2}], task_id="rows")()
        locked().write.partial(unit="km").batch(rows)
    assert run_dag(dag).value("write") == [{"unit": "km", "n": "{{ 7 * 7 }}"}, {"unit": "km", "n": 2}]


def test_empty_list_calls_nothing(batch, server):
    assert (batch(arguments=[]).value("batch"), server.requests) == ([], [])


def test_one_wrong_item_keeps_all_from_being_sent(batch, server):
    server.add_tool("write", schema={"type": "object", "properties": {"n": {"type": "integer"}}})
    error = batch(arguments=[*ITEMS, {"n": "x"}, 5]).error("batch")
    assert "item 12: argument 'n' must be an integer" in error
    assert "item 13: it must be an object" in error
    assert server.calls == []


def test_failure_stops_new_calls_and_keeps_the_finished(batch, server):
    once_at(server, 3, AFTER_RUNNING["dropped socket"])
    run = batch(concurrency=1, retries=1)
    assert "Item 3 stopped the batch; 3 of 12 calls succeeded" in run.error("batch")
    assert (sent(server), run.tries("batch")) == ([0, 1, 2, 3], 1)
    assert run.value("batch", "mcp_partial") == ITEMS[:3] + [None] * 9


def test_collect_lists_failures_by_index(batch, server):
    run = batch(on_error="collect", fail_if="n == `3` || n == `7`")
    assert run.value("batch") == [None if item["n"] in (3, 7) else item for item in ITEMS]
    assert [(f["index"], f["type"]) for f in run.value("batch", "mcp_failures")] == [
        (n, "MCPToolError") for n in (3, 7)
    ]
    assert run.record("batch")["batch"]["failures"][0]["arguments"] == {"n": 3}


def test_retry_goes_on_where_the_try_stopped(batch, server, monkeypatch):
    monkeypatch.setattr(journal, "PAGE_CHARACTERS", 50)
    once_at(server, 6, lambda request: request.reply(429, retry_after=3600))
    run = batch(concurrency=2, retries=1, parser=lambda text: (date(2026, 1, 2), text))
    assert (run.state, run.tries("batch"), sent(server)) == ("success", 2, list(range(12)))
    assert run.record("batch")["batch"]["resumed"] >= 6
    assert [str(value).count("2026-01-02") for value in run.value("batch")] == [1] * 12


def test_write_in_flight_at_a_timeout_is_not_sent_again(batch, server):
    once_at(server, 5, lambda request: request.execute() and request.hang())
    run = batch(retries=1, execution_timeout=timedelta(seconds=3))
    assert (run.state, run.tries("batch"), sent(server)) == ("failed", 2, list(range(12)))
    assert re.search("Item 5: .*try 1 of this task has already sent this call", run.error("batch"))


def test_timeout_says_how_many_jobs_were_cancelled(batch, server):
    jobs = Jobs(server, "extension", polls=10**6)
    run = batch(tool="long", concurrency=3, execution_timeout=timedelta(seconds=3))
    assert sorted(jobs.cancelled) == ["job-1", "job-2", "job-3"]
    assert "Jobs that were cancelled: 3. Writes: 0 finished" in run.error("batch")


def test_retry_with_other_arguments_sends_no_write(batch, server):
    once_at(server, 1, lambda request: request.reply(429, retry_after=3600))
    run = batch(arguments=[{"n": "{{ ti.try_number + 10 }}"}, {"n": 1}], concurrency=1, retries=1)
    assert ("arguments have changed" in run.error("batch"), sent(server)) == (True, [11])


def test_rate_limit_spaces_the_starts(batch, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(min(seconds, 0)))
    assert batch(rate_limit=0.001).state == "success"
    assert [round(seconds, -2) for seconds in pauses if seconds > 100] == [1000] * 11


def test_one_429_pauses_every_lane(batch, server, monkeypatch):
    second_is_in, warned = threading.Event(), threading.Event()

    def throttle(request):
        second_is_in.wait(30)
        request.reply(429, retry_after=1)

    def answer(arguments):
        if arguments["n"] == 1:
            second_is_in.set()
            warned.wait(30)
        return structured(arguments)

    monkeypatch.setattr("airflow_provider_mcp.client.session.log.log", lambda *_: warned.set())
    server.add_tool("write", answer)
    once_at(server, 0, throttle)
    assert batch(concurrency=2).value("batch") == ITEMS
    assert warned.is_set()
    # Left alone, the other lane would have sent all the rest before the first item came again.
    assert server.calls[-1] != ("write", {"n": 0})


def test_lanes_share_the_writes_of_their_notes():
    writes = []
    page = SimpleNamespace(name="page", set=lambda fields: writes.append(fields["secret"]))
    context = {"ti": SimpleNamespace(id="id", max_tries=0)}
    notes = journal.Journal(
        SimpleNamespace(context=context, item=None, own=lambda *_: page, confirm=lambda: None)
    )

    async def lane(number):
        for step in range(10):
            notes.add(line := f"[{number},{step}]")
            await notes.flush(confirms=True)
            assert any(line in page for page in writes[-2:])

    async def run():
        await asyncio.gather(*map(lane, range(32)))

    asyncio.run(run())
    assert len(writes) <= 21


@pytest.mark.parametrize("options", [{"concurrency": 0}, {"rate_limit": "fast"}, {"on_error": "skip"}])
def test_option_that_cannot_work_fails_when_the_dag_is_parsed(batch, options):
    with pytest.raises(MCPConfigError, match=next(iter(options))):
        batch(**options)


def test_integer_that_a_header_cannot_hold_is_found_before_the_first_call(batch, server):
    server.stateless = True
    server.add_tool("write", schema={"properties": {"n": {"type": "integer", "x-mcp-header": "N"}}})
    run = batch(arguments=[{"n": 1}, {"n": 2**53}], concurrency=1)
    assert server.calls == []
    assert "item 1: argument 'n' also goes into a header" in run.error("batch")
