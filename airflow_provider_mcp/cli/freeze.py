"""``freeze``."""

from __future__ import annotations

import argparse
import json
import logging
import shutil
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from airflow_provider_mcp.authoring.ids import valid_id
from airflow_provider_mcp.cli.catalogs import offered_by
from airflow_provider_mcp.cli.frozen_dag import FrozenDag, successful_steps
from airflow_provider_mcp.cli.output import write_file, write_text
from airflow_provider_mcp.cli.target import airflow_connector
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.records.record import RECORD_KEY
from airflow_provider_mcp.schema.catalog import catalog_text

log = logging.getLogger(__name__)


def freeze(options: argparse.Namespace, out: TextIO) -> None:
    record = _from_database(options) if options.task_id else _from_file(Path(options.source))
    if not isinstance(record, dict) or record.get("kind") != "agent":
        raise MCPConfigError(f"{options.source} has no {RECORD_KEY} record of an agent.")
    if record["status"] != "success" or not successful_steps(record):
        raise MCPConfigError("Only a run that succeeded, and called a tool, can be frozen.")
    catalogs = {step["conn_id"]: f"{valid_id(step['conn_id'])}.mcp.json" for step in successful_steps(record)}
    for conn_id, name in catalogs.items():
        if not (path := options.output.parent / name).exists():
            connector = airflow_connector(conn_id, call_timeout=60)
            write_file(path, catalog_text(*offered_by(connector)))
            log.info("Wrote the catalog %s.", path)
    dag_id = valid_id(options.dag_id or options.output.stem)
    source = FrozenDag(record, catalogs).source(dag_id)
    if options.output.is_file() and options.output.read_bytes() != source.encode(errors="backslashreplace"):
        write_text(out, f"The file that was there is kept as {_back_up(options.output)}.")
    write_file(options.output, source)
    write_text(out, f"Wrote DAG {dag_id!r} to {options.output}. Read its comments before you run it.")


def _back_up(path: Path) -> Path:
    """A frozen DAG is meant to be edited."""
    backup = next(name for number in count(1) if not (name := Path(f"{path}.{number}.bak")).exists())
    try:
        shutil.copy(path, backup)
    except OSError as error:
        raise MCPConfigError(f"{backup} cannot be written: {error.strerror}.") from None
    return backup


def _from_file(path: Path) -> Any:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise MCPConfigError(
            f"{path} cannot be read as JSON ({error}). For a DAG, also name the task."
        ) from None
    # As the REST API gives an XCom.
    return document.get("value", document) if isinstance(document, dict) else document


def _from_database(options: argparse.Namespace) -> Any:
    from sqlalchemy.exc import SQLAlchemyError

    from airflow_provider_mcp.compat import database

    try:
        if options.run_id:
            ti = database.task_instance(options.source, options.run_id, options.task_id, options.map_index)
        else:
            ti = database.last_success(options.source, options.task_id, options.map_index, RECORD_KEY)
        row = ti and database.xcom_row(ti, RECORD_KEY)
    except SQLAlchemyError as error:
        raise MCPConfigError(
            f"Airflow's database cannot be read ({type(error).__name__}). Give a file."
        ) from None
    if row is None:
        raise MCPConfigError(f"Task {options.task_id!r} of DAG {options.source!r} has no such run.")
    return database.xcom_value(row)
