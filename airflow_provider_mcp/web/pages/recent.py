"""The list of recent calls, with its filters."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from airflow_provider_mcp.compat.database import BETWEEN_HEARTBEATS
from airflow_provider_mcp.operators.link import call_tab
from airflow_provider_mcp.records.summary import Summary
from airflow_provider_mcp.web.pages.records import Row, shown_status


@dataclass(frozen=True)
class Filters:
    """``search`` is a part of any name and ``dag_id`` of a DAG's. Empty ones let everything pass."""

    search: str = ""
    dag_id: str = ""
    conn_id: str = ""
    tool: str = ""
    status: str = ""


def newest(
    summaries: Iterable[tuple[Row, Summary | None]], filters: Filters, count: int
) -> list[dict[str, Any]]:
    """The ``count`` matching calls that started last. A long task may have ended after many later ones."""
    best: list[tuple[str, str, int, dict[str, Any]]] = []
    for number, (row, summary) in enumerate(summaries):
        # Records come by their last heartbeat, and no task starts a call long after that.
        heartbeat: datetime | None = getattr(row, "heartbeat", None)
        if heartbeat and len(best) == count and (heartbeat + BETWEEN_HEARTBEATS).isoformat() < best[0][0]:
            break
        if call := _matching(row, summary, filters):
            at = call["started_at"] or (heartbeat.isoformat() if heartbeat else "")
            (heapq.heappush if len(best) < count else heapq.heappushpop)(
                best, (at, call["page"], number, call)
            )
    return [call for *_, call in sorted(best, reverse=True)]


def _matching(row: Row, found: Summary | None, filters: Filters) -> dict[str, Any] | None:
    search = filters.search.strip().casefold()
    summary = found or Summary("", "unreadable", "", None, None, [])
    dag_id, _, task_id, map_index, state = row[:5]
    if filters.dag_id not in dag_id:
        return None
    names_the_task = search in dag_id.casefold() or search in task_id.casefold()
    figures = [
        one
        for one in summary.figures
        if filters.conn_id in ("", one.conn_id)
        and filters.tool in ("", one.tool)
        and (names_the_task or search in one.tool.casefold() or search in one.conn_id.casefold())
    ]
    if not figures and (filters.conn_id or filters.tool or not names_the_task):
        return None
    status = shown_status(summary.status, state) if found else summary.status
    failed = [one for one in figures if one.failures]
    has_try_failed = status in ("failed", "up for retry")
    if filters.status not in ("", status) and not ((failed or has_try_failed) and filters.status == "failed"):
        return None
    last, message = failed[-1] if failed else None, summary.error
    if last and not message:
        message = "An earlier try: " * (last.at < summary.started_at) + str(last.error)
    if has_try_failed and not message:
        message = "The task timed out, was stopped, or failed outside its calls."
    return {
        "dag_id": dag_id,
        "task_id": task_id,
        "map_index": map_index,
        "page": call_tab(row),
        "kind": summary.kind,
        "status": status,
        "started_at": summary.started_at,
        "duration": summary.duration,
        "conn_id": ", ".join(dict.fromkeys(one.conn_id for one in figures)),
        "tool": ", ".join(dict.fromkeys(one.tool for one in figures)),
        "calls": sum(one.calls for one in figures),
        "failures": sum(one.failures for one in failed),
        "error": message and {"type": last and last.error_type, "message": message},
    }
