"""``lock`` and ``check``."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TextIO

from airflow_provider_mcp.authoring.ids import valid_id
from airflow_provider_mcp.cli.output import write_file, write_text
from airflow_provider_mcp.cli.stubs.files import StubFiles
from airflow_provider_mcp.cli.target import connector_for
from airflow_provider_mcp.client.events import list_events
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.connector import Connector
from airflow_provider_mcp.hooks.sessions import AsyncSession
from airflow_provider_mcp.schema.catalog import catalog_text, events_in_catalog, read_catalog
from airflow_provider_mcp.schema.changes import catalog_changes
from airflow_provider_mcp.schema.event import EventType
from airflow_provider_mcp.schema.tool import Tool, read_tools

BREAKING = 1


def offered_by(connector: Connector) -> tuple[list[Tool], dict[str, EventType]]:
    """Its tools and its events, without secrets."""

    async def both(caller: Caller) -> tuple[list[Tool], dict[str, EventType]]:
        events = await list_events(caller.client) or {}
        has_tools = not events or "tools" in (await caller.client.session.peer()).capabilities
        entries = [tool.to_wire() for tool in await AsyncSession(caller).list_tools()] if has_tools else []
        return read_tools(connector.settings.secrets.scrub_data(entries)), events

    return connector.run(both)


def write_catalog(
    connector: Connector, path: Path, out: TextIO, *, stubs: bool | None, is_connection: bool = True
) -> None:
    """
    Stubs that exist are always renewed, and keep their connection unless ``stubs`` is true.

    ``is_connection`` is false for a URL or a command.
    """
    files = StubFiles(path)
    if with_stubs := stubs is not False or files.exist:
        files.require_ours()
    tools, events = offered_by(connector)
    write_file(path, catalog_text(tools, events))
    beside = f" and {len(events)} event{'s' * (len(events) != 1)}" * bool(events)
    write_text(out, f"Wrote {len(tools)} tool{'s' * (len(tools) != 1)}{beside} to {path}.")
    if with_stubs:
        names_it = is_connection and (stubs or not files.exist)
        write_text(out, files.write(connector.conn_id if names_it else None))


def lock(options: argparse.Namespace, out: TextIO) -> None:
    connector = connector_for(options)
    path = Path(options.output)
    if path.is_dir() or options.output.endswith("/"):
        path /= f"{valid_id(connector.conn_id)}.mcp.json"
    write_catalog(connector, path, out, stubs=options.stubs, is_connection=connector.conn_id == options.conn)


def check(options: argparse.Namespace, out: TextIO) -> int:
    locked = read_catalog(options.catalog)
    tools, events = offered_by(connector_for(options))
    then, now = (
        [one.as_tool for one in each.values()] for each in (events_in_catalog(options.catalog), events)
    )
    found = catalog_changes(locked, tools)
    found |= {f"event {name}": changes for name, changes in catalog_changes(then, now).items()}
    changes = [(name, change) for name, of_tool in found.items() for change in of_tool]
    for name, change in sorted(changes, key=lambda pair: not pair[1].breaking):
        write_text(out, f"{'BREAKING' if change.breaking else 'harmless'}  {name}: {change}")
    breaking = sum(change.breaking for _, change in changes)
    write_text(out, f"{breaking} breaking, {len(changes) - breaking} harmless." if changes else "No changes.")
    stale = StubFiles(options.catalog).stale(locked)
    if stale:
        write_text(out, stale)
    return BREAKING if breaking or stale else 0
