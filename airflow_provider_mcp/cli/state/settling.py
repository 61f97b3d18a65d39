"""``state settle``: a person's word on a write whose outcome is unknown."""

from __future__ import annotations

import argparse
import asyncio
import getpass
from contextlib import ExitStack, suppress
from typing import Any, TextIO

from msgspec.structs import replace

from airflow_provider_mcp.cli.output import write_table, write_text
from airflow_provider_mcp.cli.target import open_airflow
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.hooks.lookup import Paused
from airflow_provider_mcp.results.json_text import from_json
from airflow_provider_mcp.state.folder import Folder
from airflow_provider_mcp.sync.claim import Claim
from airflow_provider_mcp.sync.state import OWNER, SyncState


def settle(options: argparse.Namespace, out: TextIO) -> None:
    has_word = options.absent or options.exists is not None
    if has_word != (options.key is not None):
        raise MCPConfigError("--key goes with --exists or --absent. With none of them, the keys are listed.")
    open_airflow()  # An object store's credentials are in a connection.
    if not (folder := Folder(options.state_path)).has(OWNER):
        raise MCPConfigError(f"{folder.uri} holds no state of a sync.")
    with ExitStack() as stack:
        claim = Claim(folder, f"{getpass.getuser()}'s command") if has_word else None
        if claim:
            stack.callback(claim.release)
            try:
                asyncio.run(claim.take())
            except Paused:
                raise MCPConfigError("A run is working on the state. Wait for it, or stop it.") from None
        state = SyncState(folder, claim)
        stack.callback(state.close)
        state.open(None)
        if has_word:
            _take_word(state, options)
        unknown = [(key, str(one.doubt)) for key in state.table.doubted() if (one := state.table.get(key))]
    if unknown:
        write_table(out, ("Key", "Unknown write"), unknown)
    else:
        write_text(out, "No write is unknown.")


def _take_word(state: SyncState, options: argparse.Namespace) -> None:
    if (record := state.table.get(options.key)) is None:
        raise MCPConfigError(f"The state has no key {options.key!r}.")
    if options.absent:
        state.put(options.key, None)
    else:
        record_id = _id_in(options.exists) if options.exists else record.id
        state.put(options.key, replace(record, id=record_id, doubt=None, lost_at=None))


def _id_in(text: str) -> Any:
    """As JSON, so 7 is a number and '"7"' a text. Any other word is itself."""
    with suppress(ValueError):
        return value if not isinstance(value := from_json(text), float) else text
    return text
