"""The list of recent calls, with its filters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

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


def matching(summaries: Iterable[tuple[Row, Summary | None]], filters: Filters) -> Iterator[dict[str, Any]]:
    search = filters.search.strip().casefold()
    for row, found in summaries:
        summary = found or Summary("", "unreadable", "", None, None, [])
        dag_id, _, task_id, map_index, state = row[:5]
        if filters.dag_id not in dag_id:
            continue
        names_the_task = search in dag_id.casefold() or search in task_id.casefold()
        figures = [
            one
            for one in summary.figures
            if filters.conn_id in ("", one.conn_id)
            and filters.tool in ("", one.tool)
            and (names_the_task or search in one.tool.casefold() or search in one.conn_id.casefold())
        ]
        if not figures and (filters.conn_id or filters.tool or not names_the_task):
            continue
        status = shown_status(summary.status, state) if found else summary.status
        failed = [one for one in figures if one.failures]
        if filters.status not in ("", status) and not (failed and filters.status == "failed"):
            continue
        last, message = failed[-1] if failed else None, summary.error
        if last and not message:
            message = "An earlier try: " * (last.at < summary.started_at) + str(last.error)
        if status == "failed" and not message:
            message = "The task timed out, was stopped, or failed outside its calls."
        yield {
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
