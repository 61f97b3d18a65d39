"""The sign-ins of MCP clients at our endpoint. They come sealed, so the database can compare and set them."""

from __future__ import annotations

from airflow_provider_mcp.compat import database
from airflow_provider_mcp.state.store import Owner

_PREFIX = "mcp_grant."


def name_of(grant_id: str) -> str:
    return _PREFIX + grant_id


def get(grant_id: str) -> str:
    return database.sealed_variable(name_of(grant_id)) or ""


def by_id() -> dict[str, str]:
    return {name.removeprefix(_PREFIX): sealed or "" for name, sealed in database.sealed_variables(_PREFIX)}


def add(grant_id: str, sealed: str, user: str) -> None:
    database.add_sealed_variable(name_of(grant_id), sealed, Owner("client sign-in", user=user).description)


def swap(grant_id: str, old: str, new: str) -> bool:
    return database.swap_sealed_variable(name_of(grant_id), old, new)


def delete(grant_ids: list[str]) -> None:
    database.delete_variables(list(map(name_of, grant_ids)))
