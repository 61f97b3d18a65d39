"""From the database's rows to summaries, whatever release or XCom backend stored them."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Generator, Iterable
from datetime import datetime
from functools import cache
from types import SimpleNamespace
from typing import Any

import msgspec

from airflow_provider_mcp.compat import database
from airflow_provider_mcp.records.record import RECORD_KEY
from airflow_provider_mcp.records.summary import Figures, Summary, summary_of
from airflow_provider_mcp.records.tries import read_tries
from airflow_provider_mcp.state.inventory import tries_without_xcom
from airflow_provider_mcp.state.store import Stored

log = logging.getLogger(__name__)

# A row starts with the task instance's dag_id, run_id, task_id, map_index and state.
Row = Any
UNRECORDED = "no record"

_decode = msgspec.json.Decoder(Summary).decode


def summaries(since: datetime, may_see: Callable[[str], bool]) -> Generator[tuple[Row, Summary | None]]:
    """Tasks that have lost their records come first, and then the newest. None cannot be read."""
    may_see = cache(may_see)
    killed = {row.id: row for row in database.failures_without_record(since, RECORD_KEY)}
    tries = {row: (stored, text) for row, stored, text in tries_without_xcom(since, RECORD_KEY)}
    sources: list[tuple[Iterable[Row], Callable[[Row], Summary]]] = [
        (tries, lambda row: _of_tries(*tries[row], killed.pop(row.id, None))),
        (killed.values(), lambda row: _of_kill(row, [])),
        (database.record_summaries(since, RECORD_KEY), _of_record),
    ]
    for rows, read in sources:
        for row in rows:
            if may_see(row[0]):
                try:
                    summary = read(row)
                # Any task can push an XCom under our key, and each XCom backend has its own errors.
                except Exception as error:
                    log.debug("The record of %s cannot be read: %r", row[:4], error)
                    summary = None
                yield row, summary


def summary_in(record: Any) -> Summary:
    return msgspec.convert(record.get("summary") or msgspec.to_builtins(summary_of(record)), Summary)


def shown_status(status: str, state: str | None) -> str:
    """A timeout, a mark or a clear leaves the record as it was, so Airflow's state wins."""
    if state in ("failed", "upstream_failed"):
        return "failed"
    if state == "up_for_retry":
        return "up for retry"
    if state == "success":
        return "marked success" if status in ("failed", "waiting", "cleared") else status
    if state in ("skipped", "removed") or (state == "running" and status != "waiting"):
        return state
    return status if status == "waiting" and state else "cleared"


def _of_record(row: Row) -> Summary:
    try:
        return _decode(row[5])
    except msgspec.ValidationError:
        record = json.loads(row[5])
    return summary_in(
        record if isinstance(record, dict) else database.xcom_value(SimpleNamespace(value=record))
    )


def _of_kill(row: Row, earlier: list[Figures]) -> Summary:
    at = row.start_date.isoformat(timespec="milliseconds")
    return Summary(
        UNRECORDED, "failed", at, None, "The task ended before it could record its calls.", earlier
    )


def _of_tries(stored: Stored, text: str, killed: Row | None) -> Summary:
    counted = read_tries(stored.decoded(text)).figures
    figures = msgspec.convert([one for each in counted.values() for one in each], list[Figures])
    if killed:
        return _of_kill(killed, figures)
    return Summary("", "cleared", figures[-1].at if figures else "", None, None, figures)
