"""A person's word on an unknown write. It needs the database, so it is for the API server and the command."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from airflow_provider_mcp.compat import database, owners
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.results.json_text import from_json
from airflow_provider_mcp.state import inventory
from airflow_provider_mcp.state.ledgers import StoredLedger, ledger_of
from airflow_provider_mcp.writes.entries import Entries, Entry, Word, is_by_hook

EVENT = "mcp_write_settled"
MAX_VALUE_CHARACTERS = 20_000
# Each time, another person's word has been stored first.
_MAX_RACES = 20
_WAITING = (None, "scheduled", "queued", "up_for_retry")


def entries_in(ledger: StoredLedger) -> Entries:
    entries = Entries.of(ledger.lines, outlasts_success=ledger.is_once) if ledger.is_readable else None
    if entries is None:
        raise MCPConfigError("The task's ledger cannot be read here.")
    return entries


def stamp_of(entry: Entry) -> str:
    """It changes when the write is sent again or settled, so it shows that a page is stale."""
    return f"{entry.try_number} {entry.word.at if entry.word else ''}"


def value_in(text: str) -> Sequence[Any]:
    """As ``Word.value``. It is JSON, so 7 is a number and '"7"' a text. Any other word is itself."""
    if len(text := text.strip()) > MAX_VALUE_CHARACTERS:
        raise MCPConfigError(f"The value is longer than {MAX_VALUE_CHARACTERS:,} characters.")
    with suppress(ValueError, RecursionError):
        value = from_json(text)
        # An id such as 1.10 or 12e3 would lose its spelling.
        return [text if isinstance(value, float) and repr(value) != text else value]
    if text.startswith(("{", "[", '"')):
        raise MCPConfigError('The value is not JSON. Write it like {"id": 7}.')
    return [text] if text else []


def settle(
    instance: Any, key: str, *, has_run: bool, value: Sequence[Any], by: str, stamp: str | None = None
) -> None:
    """``instance`` is an owner or a task instance's row, and ``stamp`` that of the write as it was seen."""
    for _ in range(_MAX_RACES):
        tries = _tries_of(instance)
        inventory.refuse_while_running([instance])
        entries = entries_in(ledger) if (ledger := ledger_of(instance)) else Entries()
        entry = _entry_to_settle(entries, key)
        if entry.word and (entry.word.has_run, list(entry.word.value)) == (has_run, list(value)):
            return  # A second click.
        if stamp not in (None, stamp_of(entry)):
            what = f"{entry.word.by} has settled it" if entry.word else f"Try {entry.try_number} has sent it"
            raise MCPConfigError(f"{what} meanwhile, so nothing was changed. Look at it again.")
        lines: list[str] = []
        entries.write_line = lines.append
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        entries.add_word(word := Word(key, entry.try_number, has_run, by, now, value))
        assert ledger
        if ledger.append(*lines):
            break
    else:
        raise MCPConfigError("Others are settling this task's writes, so nothing was changed. Try again.")
    place = {"map_index": instance.map_index, "loop_pass": instance.loop_pass}
    said = {"key": key, "tool": entries.describe(key)["tool"], "try": word.try_number, "has_run": has_run}
    log_word(by, place | said, instance)
    if _tries_of(instance) - tries:
        raise MCPConfigError("A try began meanwhile, and may not have seen this. Look at what it has sent.")


def log_word(by: str, said: dict[str, Any], instance: Any = None) -> None:
    """In Airflow's audit log, which outlives the ledger. Its readers may have no right to the arguments."""
    dag_id, task_id, run_id = inventory.task_of(instance) if instance else (None, None, None)
    database.add_event(EVENT, dag_id, run_id, task_id=task_id, owner=by, extra=json.dumps(said))


def _entry_to_settle(entries: Entries, key: str) -> Entry:
    if entries.can_settle(key):
        return entries.by_key[key]
    if is_by_hook(key):
        raise MCPConfigError("A write through the hook cannot be settled: a clear sends all of them again.")
    raise MCPConfigError(f"The task has no unknown write {key!r}, or no longer, so nothing was changed.")


def _tries_of(instance: Any) -> set[tuple[int, int, int]]:
    """Those that have begun. A try that waits for its turn has read nothing."""
    rows = owners.instances([inventory.task_of(instance)])
    return {(row.loop_pass, row.map_index, row.try_number) for row in rows if row.state not in _WAITING}
