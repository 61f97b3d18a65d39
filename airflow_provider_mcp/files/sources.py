"""A source of rows: a list, the path of a file of rows, or a task's value that names such a file."""

from __future__ import annotations

import gzip
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.files.row_file import SUFFIXES
from airflow_provider_mcp.hooks.running import current_try
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import container_or_text, from_json
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.state.paths import storage_path

_PARQUET_ROWS = 2000
_MAX_COLUMNS = 1000


def file_of(source: Any) -> Any:
    """The path of the source's file, if it is one."""
    source = container_or_text(source) if isinstance(source, str) else source
    path = source.get("uri") if isinstance(source, Mapping) else source
    is_path = isinstance(path, str | os.PathLike) or hasattr(path, "storage_options")
    return path if is_path and str(path).lower().endswith(SUFFIXES) else None


def rows_from(source: Any) -> Iterator[Any]:
    """A file is read as its rows are needed."""
    if (path := file_of(source)) is not None:
        return _rows_in_file(path)
    source = container_or_text(source) if isinstance(source, str) else source
    if isinstance(source, Sequence) and not isinstance(source, str | bytes):
        return iter(source)
    raise MCPArgumentError(
        f"for_each must be a list, or a file that ends in one of {', '.join(SUFFIXES)}, got {show(source)}. "
        "For a CSV file, let a task return parsers.Table()(text)."
    )


def with_columns_checked(rows: Iterable[Any], source: Any, *expressions: Expression) -> Iterator[Any]:
    """A column that no row has would read as null in all of them. It is told of after the last row."""
    missing = {name: one for one in expressions for name in one.fields_needed() if name != "_id"}
    read, columns = set(missing), set[str]()
    for row in rows:
        if missing and isinstance(row, dict):
            columns.update(map(str, row) if len(columns) < _MAX_COLUMNS else ())
            missing = {name: one for name, one in missing.items() if name not in row}
        yield row
    for name, expression in missing.items() if columns else ():
        hint = did_you_mean(name, columns - read) or f" They have: {', '.join(sorted(columns)[:20])}."
        raise MCPArgumentError(
            f"{expression} reads {name!r}, which no row of for_each has, so nothing was sent.{hint} "
            f"If it may be missing from all rows, write {name} || `null`."
        )


def _rows_in_file(path: Any) -> Iterator[Any]:
    name, number = str(path).lower(), 0
    try:
        with storage_path(path).open("rb") as file:
            if task := current_try():
                task.sources.add(str(storage_path(path)))
            if name.endswith(".parquet"):
                from pyarrow.parquet import ParquetFile

                for batch in ParquetFile(file).iter_batches(_PARQUET_ROWS):
                    yield from batch.to_pylist()
                return
            for line in gzip.GzipFile(fileobj=file) if name.endswith(".gz") else file:
                number += 1
                if text := line.decode("utf-8-sig").strip():
                    yield from_json(text)
    except Exception as error:  # Each storage library has its own errors.
        where = f" at line {number:,}" if number else ""
        raise MCPArgumentError(f"for_each: {path} cannot be read{where}: {error}") from None
