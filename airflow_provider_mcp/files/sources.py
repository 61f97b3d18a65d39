"""A source of rows: a list, the path of a file of rows, or a task's value that names such a file."""

from __future__ import annotations

import gzip
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.files.row_file import SUFFIXES, storage_path
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.json_text import container_or_text, from_json

_PARQUET_ROWS = 2000


def rows_from(source: Any) -> Iterator[Any]:
    """A file is read as its rows are needed."""
    source = container_or_text(source) if isinstance(source, str) else source
    path = source.get("uri") if isinstance(source, Mapping) else source
    if isinstance(path, str | os.PathLike) or hasattr(path, "storage_options"):
        if str(path).lower().endswith(SUFFIXES):
            return _rows_in_file(path)
    elif isinstance(source, Sequence):
        return iter(source)
    raise MCPArgumentError(
        f"for_each must be a list, or a file that ends in one of {', '.join(SUFFIXES)}, got {show(source)}."
    )


def _rows_in_file(path: Any) -> Iterator[Any]:
    name, number = str(path).lower(), 0
    try:
        with storage_path(path).open("rb") as file:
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
