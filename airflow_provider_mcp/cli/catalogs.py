"""``lock`` and ``check``."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TextIO

from airflow_provider_mcp.authoring.ids import valid_id
from airflow_provider_mcp.cli.output import write_file, write_text
from airflow_provider_mcp.cli.stubs.files import StubFiles
from airflow_provider_mcp.cli.target import connector_for
from airflow_provider_mcp.hooks.connector import Connector
from airflow_provider_mcp.hooks.sessions import AsyncSession
from airflow_provider_mcp.schema.catalog import catalog_text, read_catalog
from airflow_provider_mcp.schema.changes import catalog_changes
from airflow_provider_mcp.schema.tool import Tool, read_tools

BREAKING = 1


def tools_without_secrets(connector: Connector) -> list[Tool]:
    entries = [tool.to_wire() for tool in connector.run(lambda caller: AsyncSession(caller).list_tools())]
    return read_tools(connector.settings.secrets.scrub_data(entries))


def write_catalog(
    connector: Connector, path: Path, out: TextIO, *, stubs: bool, is_connection: bool = True
) -> None:
    """Stubs that exist are renewed, asked for or not. ``is_connection`` is false for a URL or a command."""
    files = StubFiles(path)
    if with_stubs := stubs or files.exist:
        files.require_ours()
    tools = tools_without_secrets(connector)
    write_file(path, catalog_text(tools))
    write_text(out, f"Wrote {len(tools)} tool{'s' * (len(tools) != 1)} to {path}.")
    if with_stubs:
        write_text(out, files.write(connector.conn_id if stubs and is_connection else None))


def lock(options: argparse.Namespace, out: TextIO) -> None:
    connector = connector_for(options)
    path = Path(options.output)
    if path.is_dir() or options.output.endswith("/"):
        path /= f"{valid_id(connector.conn_id)}.mcp.json"
    write_catalog(connector, path, out, stubs=options.stubs, is_connection=connector.conn_id == options.conn)


def check(options: argparse.Namespace, out: TextIO) -> int:
    locked = read_catalog(options.catalog)
    found = catalog_changes(locked, tools_without_secrets(connector_for(options)))
    changes = [(name, change) for name, of_tool in found.items() for change in of_tool]
    for name, change in sorted(changes, key=lambda pair: not pair[1].breaking):
        write_text(out, f"{'BREAKING' if change.breaking else 'harmless'}  {name}: {change}")
    breaking = sum(change.breaking for _, change in changes)
    write_text(out, f"{breaking} breaking, {len(changes) - breaking} harmless." if changes else "No changes.")
    stale = StubFiles(options.catalog).stale(locked)
    if stale:
        write_text(out, stale)
    return BREAKING if breaking or stale else 0
