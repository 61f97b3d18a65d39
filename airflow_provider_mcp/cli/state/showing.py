"""``state list`` and ``state show``. Neither prints a result, a row or a token."""

from __future__ import annotations

import argparse
import json
from datetime import UTC, datetime
from typing import Any, TextIO

from airflow_provider_mcp.cli.output import write_json, write_table, write_text
from airflow_provider_mcp.cli.state.selection import database_open, id_of, in_words, selected
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.records.tries import read_tries
from airflow_provider_mcp.state import inventory
from airflow_provider_mcp.state.inventory import Listed
from airflow_provider_mcp.state.ledgers import StoredLedger
from airflow_provider_mcp.state.store import PRIVATE, Owner
from airflow_provider_mcp.state.upkeep import MISSING_DAYS
from airflow_provider_mcp.writes.entries import Entries, Word

NOTHING = "Nothing is stored that matches. 'airflow-mcp state list' with no option shows all that is."
_NAMES = {
    "changes": "saved rows",
    "delivered": "list of rows delivered near the watermark",
    "directory": "list of the tries that worked on one item",
    "plan": "plan to approve",
    "sync": "mark of a sync's state",
    "quiet": "list of runs without rows",
    "fresh": "list of runs that found no watermark",
    "tries": "failed tries",
    "watch": "status",
    "watch_baseline": "list of rows at the first look",
    "watch_events": "log of events",
    "watch_receipts": "time of each DAG's last look",
    "watch_seen": "list of delivered rows",
}
_OWNER = ("kind", "dag_id", "task_id", "run_id", "map_index", "loop_pass", "watch", "conn_id", "user")
_DETAILED = ("watermark", "window", "changes", "tries", "watch")


def list_state(options: argparse.Namespace, out: TextIO) -> None:
    with database_open():
        ledgers, others = selected(options)
    values = [(one.owner, one.pages) for one in ledgers] + [(one.owner, [one]) for one in others]
    values.sort(key=lambda value: in_words(value[0]))
    if options.json:
        write_json(out, [_summary(*value) for value in values])
    elif values:
        rows = [(name_of(one), in_words(one), _time(one.written_at) or "", _fate(one)) for one, _ in values]
        write_table(out, ("What", "Of", "Written", "Note"), rows)
    else:
        write_text(out, NOTHING)


def show_state(options: argparse.Namespace, out: TextIO) -> None:
    with database_open():
        ledgers, others = selected(options)
        texts = inventory.texts_of(one for one in others if one.owner.kind in _DETAILED)
    values = [(one.owner, one.pages, _of_ledger(one)) for one in ledgers]
    values += [(one.owner, [one], _details(one, texts.get(one.name))) for one in others]
    values.sort(key=lambda value: in_words(value[0]))
    if options.json:
        write_json(out, [_summary(owner, listed) | details for owner, listed, details in values])
        return
    for owner, _, details in values:
        writes = details.pop("writes", None)
        said = [f"{name.replace('_', ' ')} {value}" for name, value in details.items() if value is not None]
        said += filter(None, [_fate(owner)])
        write_text(out, f"The {name_of(owner)} of {in_words(owner)}{': ' * bool(said)}{', '.join(said)}")
        if writes:
            write_writes(out, writes)
    if not values:
        write_text(out, NOTHING)


def name_of(owner: Owner) -> str:
    return _NAMES.get(owner.kind, owner.kind)


def writes_in(ledger: StoredLedger) -> list[dict[str, Any]] | None:
    """None if it cannot be read here."""
    if not ledger.is_readable or (entries := Entries.of(ledger.lines, outlasts_success=True)) is None:
        return None
    writes = []
    for key, entry in entries.by_key.items():
        if entry.is_write:
            fate = {"outcome": entry.outcome.value, "try": entry.try_number}
            word = {"settled": word_in_words(entry.word)} if entry.word else {}
            writes.append(entries.describe(key) | fate | word)
    return writes


def write_writes(out: TextIO, writes: list[dict[str, Any]]) -> None:
    def row(write: dict[str, Any]) -> tuple[str, ...]:
        outcome = write.get("settled") or write["outcome"].replace("_", " ")
        return write["tool"], arguments_of(write), outcome, str(write["try"])

    write_table(out, ("Tool", "Arguments", "Outcome", "Try"), map(row, writes))


def arguments_of(write: dict[str, Any]) -> str:
    return "" if write["arguments"] is None else json.dumps(write["arguments"], ensure_ascii=False)


def word_in_words(word: Word) -> str:
    said = f"it ran{'' if word.value else ', with no value'}" if word.has_run else "send it again"
    return f"{said} ({word.by}, {word.at})"


def _of_ledger(ledger: StoredLedger) -> dict[str, Any]:
    writes = writes_in(ledger)
    return {"is": "unreadable"} if writes is None else {"writes": writes}


def _details(one: Listed, text: str | None) -> dict[str, Any]:
    if one.is_old:
        return {"is": "not yet converted"}
    details: dict[str, Any] = {"id": id_of(one)} if one.owner.kind in inventory.WATERMARK_KINDS else {}
    try:
        if (fields := one.stored.decoded(text)) is None:
            return details
        match one.owner.kind:
            case "watermark":
                return {"value": fields["watermark"]} | details
            case "window":
                return {"from": fields["start"], "to": fields["end"]}
            case "changes":
                return {"count": len(json.loads(fields[PRIVATE])), "try": fields["try_number"]}
            case "tries":
                return {"count": len(read_tries(fields).failed)}
        times = {"last_good_look": _time(fields["good_look_at"]), "last_wake_up": _time(fields["woken_at"])}
        return times | {"error": fields["error"]}
    except (MCPConfigError, LookupError, TypeError, ValueError):
        return details | {"is": "unreadable"}


def _summary(owner: Owner, listed: list[Listed]) -> dict[str, Any]:
    times = {name: _time(getattr(owner, name)) for name in ("written_at", "missing_since")}
    return {name: getattr(owner, name) for name in _OWNER} | times | {"names": [one.name for one in listed]}


def _fate(owner: Owner) -> str:
    end = owner.missing_since and owner.missing_since + MISSING_DAYS * 86400
    return f"no DAG uses it, so it goes after {_time(end)}" if end else ""


def _time(seconds: float | None) -> str | None:
    return datetime.fromtimestamp(int(seconds), UTC).isoformat() if seconds else None
