"""Where connections go: into Airflow's database, or to stdout as lines for a shell."""

from __future__ import annotations

import json
import logging
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol, TextIO

from msgspec.structs import asdict

from airflow_provider_mcp.cli.importing.draft import Draft
from airflow_provider_mcp.cli.output import write_text
from airflow_provider_mcp.cli.target import open_airflow
from airflow_provider_mcp.exceptions import MCPConfigError

log = logging.getLogger(__name__)


class Destination(Protocol):
    def type_of(self, conn_id: str) -> str | None:
        """The type of the connection that has this id, if there is one."""

    def save(self, draft: Draft) -> None: ...


def _variable(conn_id: str) -> str:
    return f"AIRFLOW_CONN_{conn_id.upper()}"


def _stored_type(conn_id: str) -> str | None:
    open_airflow()
    from airflow_provider_mcp.compat.version import AirflowNotFoundException
    from airflow_provider_mcp.hooks.mcp import MCPHook

    try:
        return MCPHook.get_connection(conn_id).conn_type or "generic"
    except AirflowNotFoundException:
        return None


class Exports:
    def __init__(self, out: TextIO, *, shows_secrets: bool) -> None:
        self._out, self._shows_secrets = out, shows_secrets

    def type_of(self, conn_id: str) -> str | None:
        return (_stored_type(conn_id) or "generic") if os.environ.get(_variable(conn_id)) else None

    def save(self, draft: Draft) -> None:
        # No line with *** in it: a shell would take that for the connection.
        if draft.has_secret and not self._shows_secrets:
            raise MCPConfigError("it seems to hold a secret. Add --show-secrets to print it.")
        fields = draft.fields
        value = {"conn_type": fields.conn_type, "host": fields.host, "extra": json.loads(fields.extra or "")}
        text = json.dumps({name: part for name, part in value.items() if part})
        write_text(self._out, f"export {_variable(fields.conn_id)}={shlex.quote(text)}")


class Database:
    def __init__(self, out: TextIO) -> None:
        self._out = out
        open_airflow()
        from airflow_provider_mcp.compat import database
        from airflow_provider_mcp.compat.version import conf

        self._db = database
        self._is_encrypted = bool(conf.get("core", "fernet_key", fallback=""))
        with _worded():  # Fails now, and not after a person has typed the inputs.
            database.connection_type("")

    def type_of(self, conn_id: str) -> str | None:
        with _worded():
            return self._db.connection_type(conn_id) or _stored_type(conn_id)

    def save(self, draft: Draft) -> None:
        fields = draft.fields
        with _worded():
            is_new = self._db.connection_type(fields.conn_id) is None
            if os.environ.get(_variable(fields.conn_id)) or (is_new and _stored_type(fields.conn_id)):
                raise MCPConfigError(
                    f"{_variable(fields.conn_id)} or a secrets backend defines {fields.conn_id!r}, and would "
                    "hide the database's connection. Remove it there, or add --prefix."
                )
            self._db.put_connection(asdict(fields))
        write_text(self._out, f"{'Created' if is_new else 'Replaced'} the connection {fields.conn_id!r}.")
        if draft.has_secret and not self._is_encrypted:
            log.warning("Warning: Airflow has no [core] fernet_key, so its secrets are not encrypted.")


@contextmanager
def _worded() -> Iterator[None]:
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except SQLAlchemyError as error:  # Its text holds the statement's values.
        raise MCPConfigError(
            f"Airflow's database cannot be used ({type(error).__name__}). Run 'airflow db migrate', "
            "or add --env to print the connections."
        ) from None
