"""How each watch is doing, so that a dead one cannot pass for a quiet one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from airflow_provider_mcp.compat import database
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.state.inventory import texts_of
from airflow_provider_mcp.state.store import WATCH_SCHEME
from airflow_provider_mcp.watch.state import SLOW_LOOK, Status, WatchState, status_from
from airflow_provider_mcp.web.access import Visitor


def watches_for(visitor: Visitor) -> Iterator[dict[str, Any]]:
    readable, dags = visitor.readable_dag_ids(), defaultdict(list)
    for row in database.scheduled_assets(WATCH_SCHEME):
        if row.dag_id in readable:
            dags[row.name].append(row)
    statuses = {name: WatchState(name).stored_status for name in dags}
    texts = texts_of(statuses.values())
    for name, rows in sorted(dags.items()):
        if not any(visitor.may_see_results(row.dag_id) for row in rows):
            continue
        try:
            status = status_from(statuses[name].decoded(texts.get(statuses[name].name))) or Status()
        except (MCPConfigError, TypeError) as error:
            status = Status(error=str(error))
        yield {
            "name": name,
            "asset_id": rows[0].id,
            "conn_id": rows[0].extra.get("conn_id"),
            "tool": rows[0].extra.get("tool"),
            "event": rows[0].extra.get("event"),
            "dag_ids": [row.dag_id for row in rows],
            "state": _state(status, is_paused=all(row.is_paused for row in rows)),
            "error": status.error,
            "warnings": status.warnings,
            **{field: _time(getattr(status, field)) for field in ("good_look_at", "woken_at", "baseline_at")},
        }


def _state(status: Status, *, is_paused: bool) -> str:
    if is_paused:
        return "paused"
    if status.is_late:
        return "stopped" if status.due_at else "not started"
    if status.error:
        return "failing"
    return "slow" if SLOW_LOOK in status.warnings else "watching"


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()
