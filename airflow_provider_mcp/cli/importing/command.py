"""The command itself: each server on its own, from its entry to its catalog."""

from __future__ import annotations

import argparse
import logging
import re
import sys
import unicodedata
from pathlib import Path
from typing import TextIO

from airflow_provider_mcp.cli.catalogs import write_catalog
from airflow_provider_mcp.cli.importing.config_file import Server, servers_in
from airflow_provider_mcp.cli.importing.destinations import Database, Destination, Exports
from airflow_provider_mcp.cli.importing.draft import draft_of
from airflow_provider_mcp.cli.importing.values import Values
from airflow_provider_mcp.cli.options import named_values
from airflow_provider_mcp.cli.output import inert, write_text
from airflow_provider_mcp.cli.target import DirectConnector, airflow_connector
from airflow_provider_mcp.exceptions import MCPConfigError, MCPError
from airflow_provider_mcp.hooks.connector import Connector, positive
from airflow_provider_mcp.provider_info import CONN_TYPE
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.secrets.connection import Secrets

log = logging.getLogger(__name__)

SOME_FAILED = 1
_MAX_ID = 100


def import_servers(options: argparse.Namespace, out: TextIO) -> int:
    positive("--timeout", options.timeout)
    if options.show_secrets and not options.env:
        raise MCPConfigError("--show-secrets needs --env.")
    if options.output and not options.lock:
        raise MCPConfigError("--output needs --lock.")
    if options.output and not options.output.is_dir():
        raise MCPConfigError(f"There is no folder {options.output}. --output takes one that exists.")
    servers = _chosen(servers_in(options.file), options.only)
    importer, failures = _Importer(options, out), 0
    for server in servers:
        try:
            importer.take(server)
        except MCPError as error:
            failures += 1
            print(inert(f"Error: Server {server.name!r}: {error}"), file=sys.stderr)
    for name in sorted(importer.unused_inputs):
        log.warning("Warning: no new connection uses --input %s.", name)
    return SOME_FAILED if failures else 0


def _chosen(servers: list[Server], only: list[str]) -> list[Server]:
    names = [server.name for server in servers]
    for name in only:
        if name not in names:
            raise MCPConfigError(f"The file has no server {name!r}.{did_you_mean(name, names)}")
    return [server for server in servers if not only or server.name in only]


class _Importer:
    def __init__(self, options: argparse.Namespace, out: TextIO) -> None:
        self._options = options
        self._known = {name: str(value) for name, value in named_values(options.input).items()}
        self.unused_inputs = set(self._known)
        self._names: dict[str, str] = {}
        # With --env, stdout is for a shell to run.
        self._report = sys.stderr if options.env else out
        self._destination: Destination = (
            Exports(out, shows_secrets=options.show_secrets) if options.env else Database(out)
        )

    def take(self, server: Server) -> None:
        options = self._options
        if server.is_disabled and not options.only:
            write_text(self._report, f"Skipped {server.name!r}, which is disabled. --only imports it.")
            return
        conn_id = self._new_id(server.name)
        existing = self._destination.type_of(conn_id)
        if existing not in (None, CONN_TYPE, "mcp"):
            raise MCPConfigError(f"{conn_id!r} is a connection of the type {existing!r}. Add --prefix.")
        if existing and not options.overwrite:
            write_text(
                self._report, f"Kept the connection {conn_id!r}, which exists. --overwrite replaces it."
            )
            connector = airflow_connector(conn_id, options.timeout)
        else:
            connector = self._create(conn_id, server)
        if options.lock:
            path = (options.output or Path()) / f"{conn_id}.mcp.json"
            write_catalog(connector, path, self._report, stubs=True)

    def _create(self, conn_id: str, server: Server) -> Connector:
        values = Values(self._known, self.unused_inputs)
        try:
            draft = draft_of(conn_id, server.read(values), values.secrets)
            self._destination.save(draft)
        except ValueError as error:  # Its text may quote a secret.
            raise MCPConfigError(f"it holds a malformed URL or text ({type(error).__name__}).") from None
        except MCPError as error:
            (secrets := Secrets()).hide_in_logs(*values.secrets)
            raise MCPConfigError(secrets.scrub(str(error))) from None
        for note in dict.fromkeys(values.notes):
            log.warning("Server %r: %s", server.name, inert(note))
        if draft.needs_login:
            log.warning("Server %r: Sign in with: airflow-mcp login %s", server.name, conn_id)
        connector = DirectConnector(draft.fields, self._options.timeout)
        for secret in values.secrets:
            connector.settings.secrets.add(secret, "an input")
        return connector

    def _new_id(self, name: str) -> str:
        """An id that also fits into the name of an environment variable."""
        letters = unicodedata.normalize("NFKD", self._options.prefix + name).encode("ascii", "ignore")
        conn_id = "_".join(re.findall(r"[a-z0-9]+", letters.decode().lower()))
        if not 0 < len(conn_id) <= _MAX_ID:
            raise MCPConfigError(
                f"an id needs 1 to {_MAX_ID} Latin letters or digits. Rename it in the file."
            )
        if conn_id in self._names:
            raise MCPConfigError(
                f"{self._names[conn_id]!r} has the id {conn_id!r} too. Rename one in the file."
            )
        self._names[conn_id] = name
        return conn_id
