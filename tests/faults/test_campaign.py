"""
Many writes under seeded faults, judged by the servers' own log of what ran.

``FAULT_WRITES`` is their number. ``FAULT_SEED`` fixes the faults, but not the order of threads.
"""

import logging
import os
import signal
import time
from collections import Counter

import pytest

from airflow_provider_mcp import exceptions
from tests.faults.campaign import CALL_TIMEOUT, Campaign
from tests.faults.http_server import PROOFS

WRITES = int(os.environ.get("FAULT_WRITES") or 500)
SEED = os.environ.get("FAULT_SEED") or "1"
DID_NOT_RUN = tuple(
    getattr(exceptions, f"MCP{cause}Error") for cause in ("Config", "Argument", "Drift", "Auth", "Connection")
)


def could_keep_results(attempt):
    """Whether every answer that the server gave in full must have reached the ledger."""
    return not attempt.struck - {"xcom"} and not attempt.faults & {"crash", "crash before", "cut line"}


def keeps_results(task, success):
    """Whether a clear of it is for its failures alone. A fault of Airflow's at the end can only keep more."""
    return task.options.get("once") or success.xcoms.get("mcp_failures")


def repeats(task):
    finished = set()
    for tries in task.series:
        ran = set()
        for attempt in tries:
            for n, fault, _ in attempt.executions:
                if n in ran | finished:
                    yield attempt, f"write {n} ran again"
                ran.add(n)
                if fault is None and task.kind != "hook" and could_keep_results(attempt):
                    finished.add(n)
        if attempt.state == "success" and not keeps_results(task, attempt):
            finished.clear()


def hangs(task):
    for tries in task.series:
        for attempt in tries:
            if attempt.seconds >= CALL_TIMEOUT:
                yield attempt, f"it took {attempt.seconds:.0f} s"
            if attempt.is_calm and (attempt.state != "success" or None in values_of(task, attempt).values()):
                yield attempt, "a clear did not finish the task, though nothing went wrong"


def false_reports(task):
    for tries in task.series:
        ran = set()
        for attempt in tries:
            # The record of a user's task is about the calls of one try.
            ran = {n for n, *_ in attempt.executions} | (set() if task.kind == "hook" else ran)
            if not ran or attempt.state == "killed":
                continue
            errors = [attempt.task.errors.get(n) for n in ran] if task.kind == "hook" else [attempt.error]
            if any(isinstance(error, DID_NOT_RUN) for error in errors):
                yield attempt, f"writes {ran} ran, and the errors are {errors}"
            if (record := attempt.xcoms.get("mcp_call")) is None:
                if not attempt.struck:
                    yield attempt, "it has no record"
                continue
            counts = Counter(record.get("writes"))
            is_short = counts.total() - counts["not_run"] < len(ran) and "get" not in attempt.struck
            if not record["may_have_run"] or counts["not_run"] > len(task.numbers) - len(ran) or is_short:
                yield attempt, f"{len(ran)} ran; the record says {record['may_have_run']} and {dict(counts)}"


def needless_doubts(task):
    for attempt in task.series[0]:
        if attempt.struck or attempt.faults - PROOFS.keys():
            return
        if (attempt.xcoms.get("mcp_call", {}).get("writes") or {}).get("unknown") and task.kind != "hook":
            yield attempt, "a write is unknown, though each fault proved that it had not run"


def wrong_values(task):
    """A green task has each write's last receipt. It may list as failed only those whose answer was lost."""
    receipts, kept = {}, set()
    for tries in task.series:
        for attempt in tries:
            for n, fault, receipt in attempt.executions:
                receipts[n] = None if fault == "tool error" else receipt
                if fault is None and could_keep_results(attempt):
                    kept.add(n)
        if attempt.state != "success":
            continue
        listed = {task.numbers[failure["index"]] for failure in attempt.xcoms.get("mcp_failures", ())}
        for n, value in values_of(task, attempt).items():
            if value != (None if n in listed - kept else receipts.get(n) or "no result"):
                yield attempt, f"write {n} has the value {value!r}, and the server gave {receipts.get(n)!r}"
        # After this, a clear must bring new results, unless Airflow was out of reach when the task ended.
        if not keeps_results(task, attempt):
            receipts, kept = receipts if attempt.struck else {}, set()


def values_of(task, attempt):
    return dict(zip(task.numbers, [attempt.value] if task.kind == "tool" else attempt.value, strict=True))


@pytest.fixture
def campaign(tmp_path, connect, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.client.retry.FIRST_DELAY", 0.0005)
    before = signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # A server may send it just after its try.
    logging.disable()
    with Campaign(SEED, tmp_path / "executions", connect) as campaign:
        yield campaign
    logging.disable(logging.NOTSET)
    signal.signal(signal.SIGUSR1, before)


@pytest.mark.timeout(300 + WRITES // 10)
def test_no_write_is_repeated_lost_or_reported_as_not_run(campaign, capsys):
    started = time.monotonic()
    campaign.run(WRITES)
    campaign.read_log()
    tasks, tries = campaign.tasks, campaign.tries
    findings = {
        check.__name__.replace("_", " "): [
            f"{task}, try {attempt.try_number} under {attempt.faults | attempt.struck}: {what}"
            for task in tasks
            for attempt, what in check(task)
        ]
        for check in (repeats, hangs, false_reports, needless_doubts, wrong_values)
    }
    faults = Counter(execution.fault for attempt in tries for execution in attempt.executions)
    struck = Counter(trouble for attempt in tries for trouble in attempt.struck)
    with capsys.disabled():
        print(
            f"\nSeed {SEED}: {WRITES} writes in {len(tasks)} tasks, {len(tries)} tries, "
            f"{sum(len(task.series) - 1 for task in tasks)} clears; {faults.total()} executions, "
            f"{faults.total() - faults[None]} with a fault; {struck.total()} faults on Airflow's side; "
            + ", ".join(f"{len(found)} {name}" for name, found in findings.items())
            + f"; {time.monotonic() - started:.0f} s."
        )
    if any(findings.values()):
        pytest.fail("\n".join(line for found in findings.values() for line in found[:8]), pytrace=False)
    # The faults did strike, on every path.
    assert len({(task.kind, task.transport, task.era) for task in tasks}) == 12
    assert min(faults.total() - faults[None], struck.total()) > len(tasks) / 4
