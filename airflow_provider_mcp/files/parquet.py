"""
Rows as Parquet. Importing this module imports ``pyarrow``, so do it late.

A file has one schema, which only the last row settles. So the rows wait on the worker's disk, by column and
without the cells that they lack.
"""

from __future__ import annotations

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, groupby
from operator import itemgetter
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.files.column_types import PLAIN, Column, array_of, converted
from airflow_provider_mcp.files.columns import LONE_COLUMN
from airflow_provider_mcp.files.series import Series

MAX_COLUMNS = 5000
_PIECE_ROWS = 5000
# Each row group adds to the footer for every column, so a wide file gets larger groups.
_GROUP_BYTES, _GROUP_BYTES_PER_COLUMN = 8 * 2**20, 4096
# What a value costs in memory while it is a Python object, or a chunk of its own.
_LOOSE_BYTES = 200
# From so many values on, an Arrow array is cheaper than a list.
_ARRAY_VALUES = 32
# A column of ids gains nothing from a dictionary, so give that up early.
_DICTIONARY_BYTES = 2**16

# The rows of a piece that have a column, and their values: a list or an Arrow array.
_Cells = tuple[Sequence[int], Any]
# With the row of the group at which the piece starts.
_Part = tuple[int, Sequence[int], Any]


class ParquetWriter:
    def __init__(self, file: IO[bytes], series: Series, declared: Mapping[str, type]) -> None:
        self._file, self._series, self._declared = file, series, declared
        self._waiting = tempfile.TemporaryFile()  # noqa: SIM115
        self._pieces = 0
        self._columns: dict[str, Column] = defaultdict(Column)

    def write(self, rows: list[Any]) -> None:
        for start in range(0, len(rows), _PIECE_ROWS):
            piece, kept = rows[start : start + _PIECE_ROWS], {}
            for name, (places, given) in _by_column(piece).items():
                values = converted(given, self._declared.get(name))
                if kinds := self._columns[name].see(values):
                    kept[name] = places, _packed(values, kinds)
            if len(self._columns) > MAX_COLUMNS:
                raise MCPOutputError(f"the rows have over {MAX_COLUMNS:,} different fields. Write .jsonl.")
            pickle.dump((len(piece), kept), self._waiting, pickle.HIGHEST_PROTOCOL)
            self._pieces += 1

    def finish(self) -> None:
        schema = self._series.schema_for(self._columns, has_rows=self._pieces > 0)
        with pq.ParquetWriter(self._file, schema, dictionary_pagesize_limit=_DICTIONARY_BYTES) as writer:
            for count, parts in self._groups():
                nulls = {kind: pa.nulls(count, kind) for kind in set(schema.types)}
                arrays = [_joined(parts.pop(one.name, []), nulls[one.type]) for one in schema]
                writer.write_table(pa.Table.from_arrays(arrays, schema=schema), row_group_size=count)
                del arrays

    def close(self) -> None:
        self._waiting.close()

    def _groups(self) -> Iterator[tuple[int, dict[str, list[_Part]]]]:
        self._waiting.seek(0)
        limit = _GROUP_BYTES + _GROUP_BYTES_PER_COLUMN * len(self._columns)
        parts: dict[str, list[_Part]] = defaultdict(list)
        count = size = 0
        for left in reversed(range(self._pieces)):
            start = self._waiting.tell()
            rows, piece = pickle.load(self._waiting)
            size += self._waiting.tell() - start + 8 * rows
            for name, (places, values) in piece.items():
                parts[name].append((count, places, values))
                if isinstance(values, list) or len(places) < rows:
                    size += _LOOSE_BYTES * len(places)
            count += rows
            if size >= limit or not left:
                yield count, parts
                parts, count, size = defaultdict(list), 0, 0


def _by_column(rows: list[Any]) -> dict[str, _Cells]:
    if set(map(type, rows)) != {dict}:
        rows = [dict(row) if isinstance(row, dict) else {LONE_COLUMN: row} for row in rows]
    if len(set(map(len, rows))) == 1:
        with suppress(KeyError):  # Mostly all rows have the same fields, and no loop of ours need run.
            return {str(name): (range(len(rows)), list(map(itemgetter(name), rows))) for name in rows[0]}
    found: dict[Any, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
    for place, row in enumerate(rows):
        for name, value in row.items():
            places, values = found[name]
            places.append(place)
            values.append(value)
    return {
        str(name): (range(len(rows)) if len(places) == len(rows) else places, values)
        for name, (places, values) in found.items()
    }


def _packed(values: list[Any], kinds: set[type]) -> Any:
    if len(kinds) == 1 and len(values) >= _ARRAY_VALUES and (kind := next(iter(kinds))) in PLAIN:
        with suppress(OverflowError):
            return array_of(values, PLAIN[kind], is_text=True)
    return values


def _joined(parts: list[_Part], nulls: Any) -> Any:
    """One column of a row group. ``nulls`` has its type and its length."""
    kind, count = nulls.type, len(nulls)
    arrays: list[Any] = []
    for is_ready, run in groupby(map(itemgetter(2), parts), lambda one: getattr(one, "type", 0) == kind):
        if is_ready:
            arrays += run
        else:
            lists = (one if isinstance(one, list) else one.to_pylist() for one in run)
            arrays.append(array_of(list(chain.from_iterable(lists)), kind))
    if not arrays:
        return nulls
    values = pa.chunked_array(arrays, kind)
    if len(values) == count:
        return values
    places = [start + place for start, within, _ in parts for place in within]
    if len(places) * _ARRAY_VALUES > count:
        indexes: list[int | None] = [None] * count
        for index, place in enumerate(places):
            indexes[place] = index
        return values.take(pa.array(indexes, pa.int32()))
    # The gaps of all columns are views of one array, and so take no memory.
    chunks, end = [], 0
    for index, place in enumerate(places):
        chunks += [nulls.slice(end, place - end), *values.slice(index, 1).chunks]
        end = place + 1
    return pa.chunked_array([one for one in (*chunks, nulls.slice(end)) if len(one)], kind)
