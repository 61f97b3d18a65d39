"""
All that we store is versioned JSON in Airflow's Variables, which every version has and no clear erases.

The rest of the package relies on this:

1. A value is written whole or not at all. Airflow cannot compare and set, so each value has one writer, or
   its loss to a race is harmless.
2. ``get`` gives None only for an absence that has been confirmed. The API server also answers "not found"
   when its database fails, or when it cannot decrypt the value.
3. A value's description names its ``Owner``, by which ``upkeep.py`` deletes it once that is gone.
4. Airflow's UI and REST API hide the field ``PRIVATE``, which is where results go.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any

import msgspec

from airflow_provider_mcp.compat import storage
from airflow_provider_mcp.compat.private import should_hide_value_for_key
from airflow_provider_mcp.exceptions import MCPConfigError, MCPConnectionError
from airflow_provider_mcp.formats import Format

# Airflow hides text under this name. In a Variable's own name, it would add each value to its masks for good.
PRIVATE = "secret"
DESCRIPTION = "Kept by the MCP provider. See and change it with 'airflow-mcp state'. "
# That of a watch's asset.
WATCH_SCHEME = "mcp-watch"

_CANARY = "mcp_state_canary"
_CONFIRMATIONS = 2
MAX_LABEL = 200


class StateUnreadable(MCPConnectionError):
    """Something may be stored, and cannot be read just now."""


class Owner(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a value is, and whose."""

    kind: str
    dag_id: str | None = None
    task_id: str | None = None
    run_id: str | None = None
    map_index: int = -1
    loop_pass: int = 0
    # The mapped item, which keeps its state when its index changes.
    item: str | None = None
    watch: str | None = None
    conn_id: str | None = None
    user: str | None = None
    # In seconds since 1970: when it was written, and when its task or watch was first found missing.
    written_at: int = 0
    missing_since: int = 0
    # Upkeep has found it needed after its task's success, and need not read it again.
    outlasts_success: bool = False

    @property
    def description(self) -> str:
        return DESCRIPTION + msgspec.json.encode(self).decode()


class Stored:
    """
    One value.

    :param way_out: What a person can do if it has been spoilt.
    """

    def __init__(self, kind: Format, name: str, owner: Owner, way_out: str) -> None:
        self._kind, self.name, self.owner, self._way_out = kind, name, owner, way_out

    def get(self) -> dict[str, Any] | None:
        return self.decoded(read(self.name))

    def peek(self) -> dict[str, Any] | None:
        """One request, for a value whose absence leads to nothing that a fault could make wrong."""
        return self.decoded(storage.get_variable(self.name))

    def decoded(self, text: str | None) -> dict[str, Any] | None:
        if text is None:
            return None
        try:
            fields: dict[str, Any] = json.loads(text)
            self._kind.check(fields.pop("version"), self.name)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self.spoilt() from None
        return fields

    def encoded(self, fields: dict[str, Any]) -> str:
        return json.dumps({"version": self._kind.version} | fields)

    def set(self, fields: dict[str, Any]) -> None:
        storage.put_variable(self.name, self.encoded(fields), self.owner.description, self.owner.dag_id)

    def delete(self) -> None:
        storage.delete_variable(self.name)

    def spoilt(self) -> MCPConfigError:
        return MCPConfigError(f"the Variable {self.name} cannot be read. {self._way_out}")


def read(name: str) -> str | None:
    """Return a Variable's text, or None if it surely does not exist."""
    try:
        is_listed = None
        for _ in range(_CONFIRMATIONS):
            if (text := storage.get_variable(name)) is not None:
                return text
            if (is_listed := storage.is_variable_listed(name)) is None:
                _read_canary()
            elif not is_listed:
                break  # A team's list leaves out the Variables of no team, so it is read once more.
        if (text := storage.get_variable(name)) is None and is_listed:
            raise RuntimeError("Airflow lists it, but does not give its value")
    except Exception as error:  # Each of Airflow's versions and databases has its own errors.
        raise StateUnreadable(f"the Variable {name} cannot be read: {reason_of(error)}.") from None
    return text


def named(prefix: str, label: str, identity: Any) -> str:
    """Return ``<prefix>.<label>.<digest of the identity>``."""
    # Under a name such as "token_prices", Airflow would hide the value and add it to its masks.
    shown = [] if should_hide_value_for_key(label) else [label[:MAX_LABEL]]
    return ".".join([prefix, *shown, digest(identity)[:12]])


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _read_canary() -> None:
    """Where no names can be listed, "not found" counts only beside a read that is known to work."""
    if storage.get_variable(_CANARY) is None:
        storage.put_variable(_CANARY, "1", "The MCP provider reads this to tell a fault from an absence.")
        if storage.get_variable(_CANARY) is None:
            raise RuntimeError("Airflow does not find a Variable that was just written")


def reason_of(error: Exception) -> str:
    # A database's error goes on with its statement and its parameters.
    return (str(error) or type(error).__name__).splitlines()[0][:300].rstrip(".")
