"""How a sync has gone: its counts, its rejects, and whether its task fails."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from airflow_provider_mcp.batches.items import reject
from airflow_provider_mcp.hooks.failures import reworded
from airflow_provider_mcp.secrets.connection import Secrets
from airflow_provider_mcp.secrets.masking import Preview, masked_text
from airflow_provider_mcp.sync.changes import Changes
from airflow_provider_mcp.sync.table import Action


def counts_of(changes: Changes, written: Counter[str]) -> dict[str, int]:
    table = changes.state.table
    counts = {action.counted_as: written[action.counted_as] for action in Action}
    rejected_rows = sum(table.row(key) is not None for key in changes.rejected)
    unchanged = table.source_size() - counts["created"] - counts["updated"] - rejected_rows
    return counts | {"unchanged": max(0, unchanged), "rejected": len(changes.rejected)}


def rejects_of(changes: Changes) -> Iterator[dict[str, Any]]:
    """In the source's order, and then the keys that have left it."""
    table = changes.state.table
    found = sorted((row.position if (row := table.row(key)) else math.inf, key) for key in changes.rejected)
    return (reject(*changes.values_of(key), changes.rejected[key]) for _, key in found)


def unknown_in(changes: Changes, secrets: Secrets) -> Iterator[dict[str, Any]]:
    """The writes that hold their rows back until a lookup or a person settles them."""
    for key, record in changes.doubted():
        row = Preview(changes.values_of(key)[1], secrets, characters=300).value
        yield {"key": masked_text(key, secrets), "write": str(record.doubt), "row": row}


def judge(
    changes: Changes, counts: dict[str, int], *, max_failures: float | None, collects: bool, all_failed: int
) -> None:
    """Raise if the task is to fail. It does if ``all_failed`` rows or more are rejected and none is not."""
    said = "{created} created, {updated} updated, {deleted} deleted and {rejected} rejected".format(**counts)
    error, rejected = changes.first_error, counts["rejected"]
    if max_failures is not None and rejected > changes.lanes.max_failures:
        opening = f"{said}, which is past max_failures={max_failures}. "
    elif stopped_by := changes.lanes.stopped_by:
        error, opening = stopped_by[1], f"The sync was stopped after {said}. "
    elif changes.first_unsettled:
        error = changes.first_unsettled
        opening = f"{said}, of which {len(changes.unsettled)} are not settled. "
    elif not collects:
        opening = f"{said}. To let the task succeed with rejects, set rejects_path or max_failures. "
    elif max_failures is None and sum(counts.values()) == rejected >= all_failed:
        opening = f"All {rejected} rows were rejected. To allow so many, set max_failures. "
    else:
        return
    if error:
        raise reworded(error, opening)
