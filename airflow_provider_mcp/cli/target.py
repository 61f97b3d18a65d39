"""The server that a command names. Only a connection's id, or a stored sign-in, loads Airflow."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex

from airflow_provider_mcp.client.auth.credentials import Credentials
from airflow_provider_mcp.client.connection import ConnectionFields
from airflow_provider_mcp.client.faults import NotDefined
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.hooks.connector import Connector
from airflow_provider_mcp.hooks.failures import fault_class_of

# Nothing is started without this prefix, so a mistyped id cannot run a program.
_STDIO = "stdio:"
_EXAMPLE = "'stdio:uvx mcp-server-git'"
_PACKAGE = re.compile(r"(?:@[\w.-]+/)?(\w[\w.-]*)(?:(?:@|==)[\w.-]+)?")


class DirectConnector(Connector):
    """A server that is described on the spot, and not by one of Airflow's connections."""

    def __init__(self, fields: ConnectionFields, call_timeout: float) -> None:
        super().__init__(fields.conn_id, call_timeout)
        self._fields = fields

    def _connection_fields(self) -> ConnectionFields:
        return self._fields

    def _oauth(self) -> Credentials:
        open_airflow()
        return super()._oauth()


def open_airflow() -> None:
    from airflow_provider_mcp.compat.private import use_the_database

    use_the_database()


def connector_for(options: argparse.Namespace) -> Connector:
    target = options.conn
    if target.lower().startswith(_STDIO):
        return DirectConnector(_command_fields(target[len(_STDIO) :]), options.timeout)
    if re.match(r"\s*\S*://", target):
        # Messages show the id, so it is the host alone: the rest of a URL may hold a key.
        host = re.split(r"[/?#]", target.partition("://")[2])[0].rpartition("@")[2]
        return DirectConnector(ConnectionFields(conn_id=host, host=target), options.timeout)
    connector = airflow_connector(target, options.timeout)
    try:
        _ = connector.settings
    except MCPConfigError as error:
        if " " in target.strip() and fault_class_of(error) is NotDefined:  # Its words may be secret.
            raise MCPConfigError(
                f"No connection has that id. To start a command, put {_STDIO} before it, as in {_EXAMPLE}."
            ) from None
        raise
    return connector


def airflow_connector(conn_id: str, call_timeout: float) -> Connector:
    open_airflow()
    from airflow_provider_mcp.hooks.mcp import MCPHook, connector_of

    return connector_of(MCPHook(conn_id, call_timeout=call_timeout))


def _command_fields(line: str) -> ConnectionFields:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise MCPConfigError(f"The command after {_STDIO} cannot be split into words: {error}.") from None
    env = {}
    while words and re.match(r"[A-Za-z_]\w*=", words[0]):
        name, _, env[name] = words.pop(0).partition("=")
    if not words or not words[0].strip():
        raise MCPConfigError(f"{_STDIO} needs a command, all in one pair of quotes, as in {_EXAMPLE}.")
    extra = json.dumps({"command": words[0], "args": words[1:], "env": env})
    return ConnectionFields(conn_id=_name_of(*words), extra=extra)


def _name_of(command: str, *args: str) -> str:
    """For messages and file names: the program, or the package that it runs. Other words may be secret."""
    program = os.path.basename(command.split()[0] if not os.path.exists(command) else command)
    first = next((word for word in args if word not in ("-y", "--yes")), "")
    package = _PACKAGE.fullmatch(first) if program in ("npx", "uvx") else None
    return package[1] if package else program
