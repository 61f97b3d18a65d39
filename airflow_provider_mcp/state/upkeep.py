"""
Keeps the store bounded. ``docs/stored-values.md`` has the rules.

Several processes may do this at once. Values are listed before their owners are looked up, and one that has
been written since is left alone.
"""

from __future__ import annotations

import logging
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from airflow_provider_mcp.compat import owners
from airflow_provider_mcp.state import conversion, inventory, pending_sign_ins
from airflow_provider_mcp.state.inventory import Listed, Parsed, TaskInRun
from airflow_provider_mcp.state.journal import Line
from airflow_provider_mcp.state.ledgers import ledgers_in
from airflow_provider_mcp.state.store import reason_of

log = logging.getLogger(__name__)

PERIOD_SECONDS = 3600
MISSING_DAYS = 30
# The longest period of the Health page.
TRIES_DAYS = 366
# A task tidies up after its own success, and a try that was replaced lives on for a while.
SETTLED_SECONDS = 600
_DAY = 86400
# They go with their task's success or with their run, and not with a task that is removed.
_OF_WRITES = ("ledger", "directory")

# Whether a ledger with these lines is needed after its task's success.
IsNeeded = Callable[[list[Line]], bool]


@contextmanager
def in_background(is_needed: IsNeeded) -> Iterator[None]:
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.is_set():
            try:
                if done := prune(is_needed):
                    log.info("The upkeep of the MCP provider's state: %s", dict(done))
            except Exception as error:
                log.warning("The upkeep of the MCP provider's state failed: %s.", reason_of(error))
            # Workers that started together drift apart.
            stopped.wait(PERIOD_SECONDS * random.uniform(0.9, 1))

    threading.Thread(target=repeat, name="mcp-upkeep", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def prune(is_needed: IsNeeded) -> Counter[str]:
    """Return how many values were converted and deleted."""
    done = Counter(converted=conversion.convert(inventory.everything()))
    parsed, with_ledgers = Parsed(), set[TaskInRun]()
    for batch in inventory.variables(parsed=parsed):
        runs = owners.existing_runs((one.task[0], one.task[2]) for one in batch if one.owner.run_id)
        gone, missing, returned = [], [], []
        for one in batch:
            owner = one.owner
            if (owner.run_id and (owner.dag_id, owner.run_id) not in runs) or _has_expired(one):
                gone.append(one)
            elif owner.kind in _OF_WRITES:
                with_ledgers.update([one.task] * (not owner.outlasts_success and not one.is_old))
            elif not parsed.lacks(owner):
                returned += [one] * bool(owner.missing_since)
            elif not owner.missing_since:
                missing.append(one)
            elif owner.missing_since < time.time() - MISSING_DAYS * _DAY:
                gone.append(one)
        inventory.delete(gone)
        inventory.note(missing, missing_since=int(time.time()))
        inventory.note(returned, missing_since=0)
        done["deleted"] += len(gone)
    for task in _settled(with_ledgers):
        done["deleted"] += _drop_left_behind(task, is_needed)
    return +done


def _has_expired(one: Listed) -> bool:
    if one.owner.kind == pending_sign_ins.KIND:
        return one.owner.written_at < time.time() - pending_sign_ins.SECONDS
    return one.owner.kind == "tries" and 0 < one.owner.written_at < time.time() - TRIES_DAYS * _DAY


def _settled(tasks: set[TaskInRun]) -> list[TaskInRun]:
    is_settled: defaultdict[TaskInRun, bool] = defaultdict(lambda: True)
    for row in owners.instances(tasks):
        # Not its end, which a success marked by hand leaves as it was.
        is_old = row.updated_at is None or row.updated_at.timestamp() < time.time() - SETTLED_SECONDS
        is_settled[inventory.task_of(row)] &= row.state in ("success", "skipped") and is_old
    return [task for task in is_settled if is_settled[task]]


def _drop_left_behind(task: TaskInRun, is_needed: IsNeeded) -> int:
    listed = inventory.of_task(task, [*_OF_WRITES, "window", "changes"])
    if not _settled({task}):  # It has been cleared meanwhile.
        return 0
    gone = [
        page
        for ledger in ledgers_in(listed)
        if ledger.is_readable and not ledger.is_once and not is_needed(ledger.lines)
        for page in ledger.pages
    ]
    # A moved item finds its window by the directory too.
    if len(gone) == sum(one.owner.kind != "directory" for one in listed):
        gone = listed
    inventory.delete(gone)
    kept = set(listed) - set(gone)
    inventory.note((one for one in kept if one.owner.kind in _OF_WRITES), outlasts_success=True)
    return len(gone)
