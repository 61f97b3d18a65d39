"""
Rows as Parquet. Importing this module imports ``pyarrow``, so do it late.

A file has one schema, which only the last row settles. So the rows wait on the worker's disk, and each
column gets the narrowest type that holds all of its values exactly.
"""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.results.json_text import text_of, to_json_lines

MAX_COLUMNS = 5000
# For rows that are no objects, and for a file with no rows, which readers refuse without a column.
LONE_COLUMN = "value"
_GROUP_BYTES = 8 * 2**20
_PIECE_ROWS = 5000
_DECIMAL_DIGITS = 38


@dataclass
class _Column:
    kinds: set[type] = field(default_factory=set)
    largest: int = 0
    scale: int = 0
    has_zone: set[bool] = field(default_factory=set)

    def see(self, values: list[Any]) -> None:
        kinds = set(map(type, values)) - {type(None)}
        self.kinds |= kinds
        if int in kinds:
            self.largest = max(self.largest, *(abs(value) for value in values if type(value) is int))
        if datetime in kinds:
            self.has_zone |= {value.tzinfo is not None for value in values if type(value) is datetime}
        for value in (value for value in values if type(value) is Decimal) if Decimal in kinds else ():
            if value.is_finite() and value.adjusted() < _DECIMAL_DIGITS:
                self.largest = max(self.largest, abs(int(value)))
                self.scale = max(self.scale, -int(value.as_tuple().exponent))
            else:
                self.kinds.add(str)

    def arrow_type(self) -> Any:
        kinds = self.kinds
        if not kinds:
            return pa.null()
        if kinds == {int} and self.largest < 2**63:
            return pa.int64()
        if kinds <= {int, float} and self.largest <= 2**53:
            return pa.float64()
        if kinds <= {int, Decimal} and self.largest < 10 ** (_DECIMAL_DIGITS - self.scale):
            return pa.decimal128(_DECIMAL_DIGITS, self.scale)
        if kinds == {datetime} and len(self.has_zone) == 1:
            return pa.timestamp("us", "UTC" if True in self.has_zone else None)
        plain = {bool: pa.bool_(), date: pa.date32(), bytes: pa.binary()}
        return plain.get(next(iter(kinds)), pa.string()) if len(kinds) == 1 else pa.string()


class ParquetWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._waiting = tempfile.TemporaryFile()  # noqa: SIM115
        self._pieces = 0
        self._columns: dict[Any, _Column] = {}

    def write(self, rows: list[Any]) -> None:
        for start in range(0, len(rows), _PIECE_ROWS):
            piece = [
                row if isinstance(row, dict) else {LONE_COLUMN: row}
                for row in rows[start : start + _PIECE_ROWS]
            ]
            names: dict[Any, Any] = {}
            for row in piece:
                names.update(row)
            if len(names.keys() | self._columns.keys()) > MAX_COLUMNS:
                raise MCPOutputError(f"the rows have over {MAX_COLUMNS:,} different fields. Write .jsonl.")
            columns = {name: [row.get(name) for row in piece] for name in names}
            for name, values in columns.items():
                self._columns.setdefault(name, _Column()).see(values)
            pickle.dump((len(piece), columns), self._waiting)
            self._pieces += 1

    def finish(self) -> None:
        columns = self._columns or {LONE_COLUMN: _Column()}
        schema = pa.schema([(str(name), column.arrow_type()) for name, column in columns.items()])
        with self._waiting, pq.ParquetWriter(self._file, schema) as writer:
            group, size = [], 0
            for batch in self._batches(columns, schema):
                group.append(batch)
                if (size := size + batch.nbytes) >= _GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(group))
                    group, size = [], 0
            if group:
                writer.write_table(pa.Table.from_batches(group))

    def _batches(self, columns: dict[Any, _Column], schema: Any) -> Iterator[Any]:
        self._waiting.seek(0)
        for _ in range(self._pieces):
            count, piece = pickle.load(self._waiting)
            arrays = [
                _array(piece[name], column, kind) if name in piece else pa.nulls(count, kind)
                for (name, column), kind in zip(columns.items(), schema.types, strict=True)
            ]
            yield pa.record_batch(arrays, schema=schema)


def _array(values: list[Any], column: _Column, kind: Any) -> Any:
    if kind == pa.string() and column.kinds != {str}:
        values = [value if value is None or type(value) is str else _as_text(value) for value in values]
    elif pa.types.is_decimal(kind):
        values = [None if value is None else Decimal(value) for value in values]
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:  # A lone surrogate, as in XCom.
        return pa.array([text and text.encode(errors="backslashreplace").decode() for text in values], kind)


def _as_text(value: Any) -> str:
    return (
        text_of(value) if isinstance(value, date | time | Decimal) else to_json_lines([value]).decode()[:-1]
    )
