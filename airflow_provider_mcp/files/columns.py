"""A row's columns, and the option ``columns``. Parsing a DAG loads this, so it does without ``pyarrow``."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError

TYPES = (bool, int, float, str, Decimal, date, datetime)
# For rows that are no objects, and for a file with no rows, which readers refuse without a column.
LONE_COLUMN = "value"


def as_row(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {LONE_COLUMN: value}


def check_columns(columns: Any, output_path: Any) -> None:
    if columns is None:
        return
    if not isinstance(columns, Mapping) or not all(isinstance(name, str) for name in columns):
        raise MCPConfigError(f"columns must give types by name, as in {{'price': float}}, got {columns!r}.")
    for name, kind in columns.items():
        if kind not in TYPES:
            names = ", ".join(one.__name__ for one in TYPES)
            raise MCPConfigError(f"columns gives {name!r} the type {kind!r}. Use one of {names}.")
    if output_path is None or str(output_path).lower().endswith((".jsonl", ".jsonl.gz")):
        raise MCPConfigError("columns needs an output_path that ends in .parquet.")
