"""Converts what earlier releases stored without waiting for its task, since a clear may erase it first."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from airflow_provider_mcp.compat import database, owners, stored_rows
from airflow_provider_mcp.compat.version import CLEAR_EMPTIES_TASK_STORE
from airflow_provider_mcp.state.earlier import KINDS, OldValues
from airflow_provider_mcp.state.inventory import Listed, instance_of
from airflow_provider_mcp.state.store import reason_of
from airflow_provider_mcp.state.task import Place

log = logging.getLogger(__name__)


def is_due(state: str | None) -> bool:
    """Where a clear erases nothing, a worker of the earlier release may yet run the next try."""
    if CLEAR_EMPTIES_TASK_STORE:
        return state not in ("queued", "running", "restarting")
    return state in database.FINISHED_STATES


def convert(listed: Iterable[Listed], in_state: Callable[[str | None], bool] = is_due) -> int:
    """Return how many were converted. One that cannot be is left for its task."""
    old, count, faults = defaultdict(list), 0, []
    for one in listed:
        if one.is_old:
            old[one.owner.kind, instance_of(one.owner)].append(one)
    rows = {instance_of(row): row for row in owners.instances(instance[0] for _, instance in old)}
    for kind, instance in sorted(old, key=lambda key: KINDS.index(key[0])):  # The ledgers come first.
        if instance not in rows or not in_state(rows[instance].state):
            continue
        try:
            # The others may have taken minutes, and its next try may have begun.
            if in_state((row := owners.instance(rows[instance].id)).state):
                count += old_values(row, old[kind, instance]).convert(kind)
        except Exception as error:
            faults.append(reason_of(error))
    if faults:
        log.warning("%d values of an earlier release are left for their tasks: %s.", len(faults), faults[0])
    return count


def old_values(row: Any, listed: Iterable[Listed]) -> OldValues:
    """``listed`` has the task instance's values in the task state store."""
    ids = {one.name: one.row_id for one in listed if one.row_id is not None}
    return OldValues(
        Place.of(row),
        lambda key: stored_rows.task_store_value(ids[key]) if key in ids else None,
        lambda key: stored_rows.delete_from_task_store([ids[key]]),
    )
