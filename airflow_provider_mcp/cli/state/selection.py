"""The stored values that the command's options name."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy.exc import SQLAlchemyError

from airflow_provider_mcp.cli.target import open_airflow
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.state import conversion, inventory
from airflow_provider_mcp.state.inventory import WATERMARK_KINDS, Listed
from airflow_provider_mcp.state.ledgers import StoredLedger, at_index, ledgers_in
from airflow_provider_mcp.state.store import Owner, reason_of

_FIELDS = {"dag": "dag_id", "task": "task_id", "run_id": "run_id", "loop_pass": "loop_pass", "watch": "watch"}


@contextmanager
def database_open() -> Iterator[None]:
    open_airflow()
    try:
        yield
    except SQLAlchemyError as error:
        raise MCPConfigError(f"Airflow's database cannot be used: {reason_of(error)}.") from None


def selected(
    options: argparse.Namespace, converts_in: Callable[[str | None], bool] = conversion.is_due
) -> tuple[list[StoredLedger], list[Listed]]:
    """Return the ledgers, and the other values."""
    listed = _matching(options)
    if conversion.convert(listed, converts_in):
        listed = _matching(options)
    ledgers, others = ledgers_in(listed), [one for one in listed if one.owner.kind != "ledger"]
    if options.map_index is None:
        return ledgers, others
    others = [one for one in others if one.owner.run_id and one.owner.map_index == options.map_index]
    return at_index(ledgers, options.map_index), others


def kind_of(owner: Owner) -> str:
    """As ``--only`` names it."""
    return "watermark" if owner.kind in WATERMARK_KINDS else "watch" if owner.watch else owner.kind


def id_of(one: Listed) -> str:
    """What tells the watermarks of one task apart."""
    return one.name.rpartition(".")[2]


def in_words(owner: Owner) -> str:
    parts = {
        "watch": owner.watch,
        "DAG": owner.dag_id,
        "task": owner.task_id,
        "run": owner.run_id,
        "pass": owner.loop_pass or None,
        "index": owner.map_index if owner.map_index >= 0 else None,
        "connection": owner.conn_id,
        "user": owner.user,
    }
    said = ", ".join(f"{name} {value}" for name, value in parts.items() if value is not None)
    return said or "a task that has not written it since the upgrade"


def _matching(options: argparse.Namespace) -> list[Listed]:
    wanted = {
        field: value for name, field in _FIELDS.items() if (value := getattr(options, name)) is not None
    }
    return [
        one
        for one in inventory.everything()
        if all(getattr(one.owner, field) == value for field, value in wanted.items())
        and (not options.only or kind_of(one.owner) in options.only)
        and (options.id is None or (kind_of(one.owner) == "watermark" and id_of(one) == options.id))
    ]
