"""``state settle``: a person's word on a write whose outcome is unknown."""

from __future__ import annotations

import argparse
import asyncio
import getpass
from contextlib import ExitStack
from typing import TextIO

from msgspec.structs import replace

from airflow_provider_mcp.cli.output import write_table, write_text
from airflow_provider_mcp.cli.state.selection import database_open, in_words, selected
from airflow_provider_mcp.cli.state.showing import NOTHING, arguments_of, word_in_words
from airflow_provider_mcp.compat import owners
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.hooks.lookup import Paused
from airflow_provider_mcp.state.folder import Folder
from airflow_provider_mcp.state.ledgers import ledger_of
from airflow_provider_mcp.state.store import Owner
from airflow_provider_mcp.sync.claim import Claim
from airflow_provider_mcp.sync.state import OWNER, SyncState
from airflow_provider_mcp.sync.table import Doubt
from airflow_provider_mcp.writes import outlook, settling
from airflow_provider_mcp.writes.entries import Entries

_NONE_UNKNOWN = "No write is unknown."


def settle(options: argparse.Namespace, out: TextIO) -> None:
    if (options.send_again or options.gone or options.ran is not None) != (options.key is not None):
        raise MCPConfigError("--key goes with --ran, --send-again or --gone. With none, the keys are listed.")
    if options.gone and not options.state_path:
        raise MCPConfigError("--gone is for a record of a sync.")
    names = options.dag, options.task, options.run_id
    if any(names) if options.state_path else not all(names):
        raise MCPConfigError("Name a task with --dag, --task and --run, or else a sync by its STATE_PATH.")
    with database_open():  # It also has the connection of a sync's object store.
        (_settle_sync if options.state_path else _settle_task)(options, out)


def _settle_task(options: argparse.Namespace, out: TextIO) -> None:
    options.only = ["ledger"]
    if not (ledgers := selected(options, owners.IDLE_STATES.__contains__)[0]):
        raise MCPConfigError(NOTHING)
    # Of the items that have been at one index, only the last can be settled.
    places = {in_words(ledger.owner): ledger.owner for ledger in ledgers}
    read = {name: _entries_of(owner) for name, owner in sorted(places.items())}
    if options.key is not None:
        # Equal items of a mapped task have equal keys.
        found = [name for name, entries in read.items() if entries.can_settle(options.key)] or [*read][:1]
        if len(found) > 1:
            raise MCPConfigError("\n  ".join(["Choose with --map-index or --pass among:", *found]))
        has_run, value = not options.send_again, settling.value_in(options.ran or "")
        settling.settle(places[found[0]], options.key, has_run=has_run, value=value, by=_who())
        read[found[0]] = _entries_of(places[found[0]])
    doubted = {
        name: entries for name, entries in read.items() if any(map(entries.can_settle, entries.by_key))
    }
    for name, entries in doubted.items():
        write_text(out, f"The unknown writes of {name}:")
        rows = [_row(entries, key) for key in entries.by_key if entries.can_settle(key)]
        write_table(out, ("Key", "Tool", "Arguments", "Try", "Settled"), rows)
        write_text(out, outlook.in_words(outlook.fates_in(entries, None)))
    if not doubted:
        has_others = any(entries.has_unknown_write for entries in read.values())
        write_text(
            out,
            "Only writes through the hook are unknown. See 'state show'." if has_others else _NONE_UNKNOWN,
        )


def _entries_of(owner: Owner) -> Entries:
    return settling.entries_in(ledger) if (ledger := ledger_of(owner)) else Entries()


def _row(entries: Entries, key: str) -> tuple[str, ...]:
    write, entry = entries.describe(key), entries.by_key[key]
    word = word_in_words(entry.word) if entry.word else "not yet"
    return key, write["tool"], arguments_of(write), str(entry.try_number), word


def _settle_sync(options: argparse.Namespace, out: TextIO) -> None:
    if not (folder := Folder(options.state_path)).has(OWNER):
        raise MCPConfigError(f"{folder.uri} holds no state of a sync.")
    with ExitStack() as stack:
        claim = None if options.key is None else Claim(folder, _who())
        if claim:
            stack.callback(claim.release)
            try:
                asyncio.run(claim.take())
            except Paused:
                raise MCPConfigError("A run is working on the state. Wait for it, or stop it.") from None
        state = SyncState(folder, claim)
        stack.callback(state.close)
        state.open(None)
        if claim:
            _take_word(state, options, folder.uri)
        unknown = [(key, str(one.doubt)) for key in state.table.doubted() if (one := state.table.get(key))]
    if unknown:
        write_table(out, ("Key", "Unknown write"), unknown)
    else:
        write_text(out, _NONE_UNKNOWN)


def _take_word(state: SyncState, options: argparse.Namespace, uri: str) -> None:
    if (record := state.table.get(options.key)) is None:
        raise MCPConfigError(f"The state has no key {options.key!r}.")
    if options.gone:
        settling.log_word(_who(), {"state": uri, "key": options.key, "is_gone": True})
        state.put(options.key, None)
        return
    if not record.doubt:  # A command that is run twice, or copied from an old try's tab.
        raise MCPConfigError(f"No write of key {options.key!r} is unknown, so nothing was changed.")
    has_run, (record_id,) = not options.send_again, settling.value_in(options.ran or "") or [record.id]
    settling.log_word(_who(), {"state": uri, "key": options.key, "has_run": has_run})
    exists = has_run != (record.doubt is Doubt.DELETE)
    state.put(options.key, replace(record, id=record_id, doubt=None, lost_at=None) if exists else None)


def _who() -> str:
    try:
        return f"{getpass.getuser()}'s command"
    except (KeyError, OSError):  # A container's user may have no name.
        return "a command"
