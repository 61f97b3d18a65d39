"""``writes``."""

from __future__ import annotations

import argparse
import json
from datetime import UTC, datetime
from typing import TextIO

from airflow_provider_mcp.cli.output import write_table, write_text
from airflow_provider_mcp.cli.target import airflow_connector
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.hooks.connector import DEFAULT_CALL_TIMEOUT
from airflow_provider_mcp.results.excerpts import cut
from airflow_provider_mcp.state.audit import AuditTrail, Line

_FILTERS = {"dag": "dag_id", "task": "task_id", "run_id": "run_id", "tool": "tool", "outcome": "outcome"}


def list_writes(options: argparse.Namespace, out: TextIO) -> None:
    settings = airflow_connector(options.conn, DEFAULT_CALL_TIMEOUT).settings
    if not settings.policy.audit_path:
        raise MCPConfigError(
            f"Connection {options.conn!r} has no extra 'audit_path', so it records no writes."
        )
    since = options.since and (options.since if options.since.tzinfo else options.since.replace(tzinfo=UTC))
    wanted = {field: value for name, field in _FILTERS.items() if (value := getattr(options, name))}
    writes = [
        write
        for write in AuditTrail(settings.policy.audit_path, options.conn).writes(
            since and since.astimezone(UTC).date()
        )
        if all(write[field] == value for field, value in wanted.items())
        and not (since and datetime.fromisoformat(write["at"]) < since)
    ]
    if options.json:
        for write in writes:
            write_text(out, json.dumps(write))
    elif writes:
        write_table(out, ("When (UTC)", "Task", "By", "Tool", "Arguments", "Outcome"), map(_row, writes))
    else:
        write_text(out, "No write is recorded that matches.")


def _row(write: Line) -> tuple[str, ...]:
    index = f"[{write['map_index']}]" * (write["map_index"] >= 0)
    task = (
        "{dag_id}.{task_id}{0}, run {run_id}, try {try_number}".format(index, **write)
        if write["dag_id"]
        else ""
    )
    by = str(write["triggered_by"] or "") + f", approved by {write['approved_by']}" * bool(
        write["approved_by"]
    )
    arguments = cut(json.dumps(write["arguments"], ensure_ascii=False), 300)
    settled = f", settled by {write['settled_by']}" if "settled_by" in write else ""
    return write["at"][:19], task, by, write["tool"], arguments, write["outcome"].replace("_", " ") + settled
