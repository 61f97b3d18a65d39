"""Reads a sync's rows into its table, each with its key and the digest of what it would send."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Iterator
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from airflow_provider_mcp.exceptions import MCPArgumentError, MCPOutputError
from airflow_provider_mcp.files.spool import packed
from airflow_provider_mcp.hooks.lookup import Lookup
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import text_of, to_json_lines
from airflow_provider_mcp.sync.call import ID, Call
from airflow_provider_mcp.sync.table import Table

_SHOWN = 10
_sorted_json = msgspec.json.Encoder(order="sorted").encode


def fill(
    table: Table, rows: Iterable[tuple[int, Any]], key: Expression, compared: Call, kept: set[str | None]
) -> None:
    """``kept`` names the fields that the state remembers, and None all of them."""
    keyless: list[int] = []
    names = None if None in kept else sorted(map(str, kept))

    def entries() -> Iterator[tuple[int, str, str | None, str, bytes]]:
        for position, row in rows:
            if not isinstance(row, dict):
                raise MCPArgumentError(f"row {position:,} of for_each must be an object, got {show(row)}.")
            try:
                name = key_text(key.pick(row))
            except MCPOutputError as error:
                raise MCPArgumentError(f"row {position:,} of for_each has no key: {error}") from None
            if name is None:
                keyless.append(position)
                continue
            try:
                built = compared.building.pick(row | {ID: None} if ID in row and compared.needs_id else row)
                digest = hashlib.blake2b(_canonical(built), digest_size=10).hexdigest()
            except MCPOutputError:
                digest = None  # It is rejected when it is to be sent.
            fields = row if names is None else {field: row.get(field) for field in names}
            yield position, name, digest, _canonical(fields).decode(), packed(row)

    table.fill(entries())
    faults = [f"{show(name, 100)} is in rows {positions}" for name, positions in table.doubled(_SHOWN)]
    if keyless:
        listed = ", ".join(map(str, keyless[:_SHOWN])) + f" and {len(keyless) - _SHOWN:,} more" * (
            len(keyless) > _SHOWN
        )
        faults.insert(0, f"it is null or blank in row{'s' * (len(keyless) > 1)} {listed}")
    if faults:
        raise MCPArgumentError(
            f"nothing was sent, since each row needs a {key} of its own: {'; '.join(faults)}. "
            "Rows count from 0."
        )


def kept_fields(key: Expression, delete: Call | None, lookup: Lookup | None) -> set[str | None]:
    """The columns that are needed once a row has left the source."""
    kept = key.fields_read() | (lookup.building.fields_read() if lookup else set())
    return kept | (delete.building.fields_read() - {ID} if delete else set())


def key_text(value: Any) -> str | None:
    """7, 7.0 and "7" are one key, so a source that changes a column's type doubles no record."""
    if type(value) is str:
        return value.encode(errors="backslashreplace").decode() if value and not value.isspace() else None
    if isinstance(value, list | dict):
        parts = [key_text(part) for part in (value.values() if isinstance(value, dict) else value)]
        return None if not parts or None in parts else msgspec.json.encode(parts).decode()
    if value is None or value != value:
        return None
    if isinstance(value, float | Decimal) and math.isfinite(value) and value == int(value):
        return str(int(value))
    return text_of(value) if isinstance(value, date | time | UUID) else str(value)


def _canonical(value: Any) -> bytes:
    try:
        return _sorted_json(value)
    except (UnicodeEncodeError, TypeError):
        return to_json_lines([value])
