"""
The Parquet files that one task has written into one folder, which must read as one table.

DuckDB and pyarrow take the first file's schema for all: they drop a column that it lacks, and DuckDB rounds
19.99 to its integers. So every file of a series has the same columns and types, and a few footers tell them.
An earlier file is rewritten only where it had no value to tell a type, or where ``columns`` asks for it.
"""

from __future__ import annotations

import hashlib
import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.files.column_types import Column, array_of, converted, declared_as
from airflow_provider_mcp.files.columns import LONE_COLUMN
from airflow_provider_mcp.files.draft import Draft
from airflow_provider_mcp.files.draft_folder import DraftFolder
from airflow_provider_mcp.formats import Format

log = logging.getLogger(__name__)

_SERIES, _UNTYPED, _BLANK = b"mcp.series", b"mcp.untyped", b"mcp.blank"
_VERSION = b"mcp.version"
_MOST_FOOTERS = 16
_RUN_ID = re.compile(r"(scheduled|manual|backfill|asset_triggered)__[\d:.T+-]+(_[A-Za-z0-9]{8}\b)?")


@dataclass
class _Layout:
    # None while a column has held only nulls. It is stored as text, which most such columns turn out to be.
    types: dict[str, Any]
    # Whether the series had no row yet.
    is_blank: bool

    def stored(self) -> dict[str, Any]:
        types = self.types or {LONE_COLUMN: None}
        return {name: pa.string() if kind is None else kind for name, kind in types.items()}


class Series:
    def __init__(self, folder: DraftFolder, target: str, ti: Any, declared: Mapping[str, type]) -> None:
        self._drafts, self._fs, self._target, self._declared = folder, folder.fs, target, declared
        self._run_id = ti.run_id if ti else ""
        # A mapped task may write a table for each item, and an item's index can change from run to run.
        owner = ti and [ti.dag_id, ti.task_id, self._shape(target) if ti.map_index >= 0 else ""]
        self._id = hashlib.sha256(json.dumps(owner).encode()).hexdigest()[:16].encode()
        self._seen: list[str] = []
        self._layout = _Layout({}, is_blank=True)

    def schema_for(self, columns: Mapping[str, Column], *, has_rows: bool) -> Any:
        """Return the schema for the new file, once the earlier ones have it too."""
        self._seen = self._listed()
        earlier = self._sampled(self._seen)
        known = self._merged(earlier.values())
        types, faults = {}, {}
        for name in {**known.types, **columns, **self._declared}:
            column, kind = columns.get(name, Column()), known.types.get(name)
            if name in self._declared:
                types[name] = column.type_for(self._declared[name], kind)
                if not column.fits(types[name]):
                    raise MCPOutputError(
                        f"columns gives {name!r} the type {self._declared[name].__name__}, which cannot hold "
                        f"all of its values exactly. Give it {declared_as(column.narrowest()).__name__}."
                    )
            elif name not in known.types and not known.is_blank:
                if column.kinds:  # Otherwise no value is lost by leaving it out.
                    faults[name] = "is new", column.narrowest()
            elif kind is None:
                types[name] = column.narrowest() if column.kinds else None
            elif column.fits(kind):
                types[name] = kind
            else:
                # A double refuses only such integers as it would round.
                own = pa.decimal128(38, 0) if column.kinds == {int} else column.narrowest()
                faults[name] = f"has values that their {kind} cannot hold", _wider(kind, own)
        if faults:
            raise self._refusal(faults)
        self._layout = _Layout(types, is_blank=known.is_blank and not has_rows)
        self._mend(earlier, self._seen)
        return self._schema(self._layout)

    def confirm(self) -> None:
        """Call it once the file is published: a run beside this one may not have seen it, nor been seen."""
        listed = self._listed()
        others = self._sampled(sorted(set(listed) - set(self._seen)))
        if all(layout.stored() == self._layout.stored() for layout in others.values()):
            return
        others[self._target] = self._layout
        try:
            self._layout = self._merged(others.values())
            self._mend(others, [*listed, self._target])
        except MCPOutputError:
            self._fs.rm_file(self._target)
            raise

    def _listed(self) -> list[str]:
        self._fs.invalidate_cache()
        try:
            paths = self._fs.ls(self._target.rpartition("/")[0] or "/", detail=False)
        except FileNotFoundError:
            return []
        return sorted(path for path in paths if path.lower().endswith(".parquet") and path != self._target)

    def _shape(self, path: str) -> str:
        """A file's name without what changes from run to run."""
        name = path.rpartition("/")[2]
        name = name.replace(self._run_id, "0") if len(self._run_id) > 3 else name
        return re.sub(r"\d[\d:.T+_-]*", "0", _RUN_ID.sub("0", name.removesuffix(".parquet")))

    def _sampled(self, paths: list[str]) -> dict[str, _Layout]:
        """Read the first and the last file of each kind of name, and begin with those most like ours."""
        own, alike = self._shape(self._target), defaultdict(list)
        for path in paths:
            alike[self._shape(path)].append(path)
        groups = [alike[shape] for shape in sorted(alike, key=lambda shape: -_shared_ends(own, shape))]
        ends = [path for group in groups for path in dict.fromkeys((group[0], group[-1]))]
        found = {path: layout for path in ends[: _MOST_FOOTERS // 2] if (layout := self._layout_of(path))}
        if not found:  # Other tasks' names may differ from ours only in a number.
            name = self._target.rpartition("/")[2]
            rest = sorted(
                set(paths) - set(ends[: _MOST_FOOTERS // 2]),
                key=lambda path: (_shared_ends(name, path.rpartition("/")[2]), path),
            )
            found = {
                path: layout for path in rest[-_MOST_FOOTERS // 2 :] if (layout := self._layout_of(path))
            }
        return found

    @contextmanager
    def _opened(self, path: str) -> Iterator[Any]:
        with self._fs.open(path, "rb", cache_type="none") as file:
            yield pq.ParquetFile(file)

    def _layout_of(self, path: str) -> _Layout | None:
        """None for what is not of this series."""
        foreign = (FileNotFoundError, IsADirectoryError, PermissionError, pa.ArrowInvalid)
        with suppress(*foreign), self._opened(path) as file:
            notes = file.metadata.metadata or {}
            if notes.get(_SERIES) == self._id:
                Format.PARQUET_NOTES.check(notes.get(_VERSION, b"").decode(), path)
                untyped = set(json.loads(notes[_UNTYPED]))
                types = {one.name: None if one.name in untyped else one.type for one in file.schema_arrow}
                return _Layout(types, is_blank=_BLANK in notes)
        return None

    def _schema(self, layout: _Layout) -> Any:
        untyped = [name for name in layout.stored() if layout.types.get(name) is None]
        notes = {
            _VERSION: str(Format.PARQUET_NOTES.version),
            _SERIES: self._id,
            _UNTYPED: json.dumps(untyped),
        }
        return pa.schema(layout.stored().items(), notes | ({_BLANK: "1"} if layout.is_blank else {}))

    def _merged(self, layouts: Iterable[_Layout]) -> _Layout:
        with_rows = [layout for layout in layouts if not layout.is_blank]
        types: dict[str, Any] = {}
        for name, kind in (item for layout in with_rows for item in layout.types.items()):
            if (other := types.get(name)) is None:
                types[name] = kind
            elif kind is not None and kind != other:
                if name not in self._declared:
                    raise self._refusal({name: (f"is both {other} and {kind}", _wider(other, kind))})
                types[name] = max(other, kind, key=lambda one: getattr(one, "scale", -1))
        return _Layout(types, is_blank=not with_rows)

    def _mend(self, sampled: dict[str, _Layout], paths: list[str]) -> None:
        wanted = self._layout.stored()
        if all(layout.stored() == wanted for layout in sampled.values()):
            return
        # The sampled ones go last, so that a retry sees when this was cut short.
        layouts = ((path, self._layout_of(path)) for path in sorted(paths, key=sampled.__contains__))
        stale = [path for path, layout in layouts if layout and layout.stored() != wanted]
        for path in stale:  # No file changes unless all can.
            with self._opened(path) as file:
                changed = [
                    one.name for one in file.schema_arrow if wanted.get(one.name, one.type) != one.type
                ]
                for group in range(file.num_row_groups if changed else 0):
                    table = file.read_row_group(group, changed)
                    for name in changed:
                        self._recast(path, name, table[name], wanted[name])
        log.info("Rewriting %d earlier files of this task, so that all have the same columns.", len(stale))
        for path in stale:
            self._rewrite(path)

    def _rewrite(self, path: str) -> None:
        version = self._fs.ukey(path)
        with closing(Draft(self._drafts, path, label="earlier")) as draft:
            with self._opened(path) as file:
                # Its own columns stay, since another run may have added one meanwhile.
                own = {one.name: one.type for one in file.schema_arrow} if file.metadata.num_rows else {}
                schema = self._schema(_Layout(own | self._layout.types, self._layout.is_blank))
                with pq.ParquetWriter(draft.file, schema) as writer:
                    for group in range(file.num_row_groups):
                        table = file.read_row_group(group)
                        arrays = [
                            self._recast(path, one.name, table[one.name], one.type)
                            if one.name in own
                            else pa.nulls(len(table), one.type)
                            for one in schema
                        ]
                        writer.write_table(pa.Table.from_arrays(arrays, schema=schema))
            self._fs.invalidate_cache()
            if self._fs.ukey(path) == version:
                draft.commit()
                return
        self._rewrite(path)  # Its run was cleared meanwhile, and has written other rows.

    def _recast(self, path: str, name: str, array: Any, kind: Any) -> Any:
        if array.type == kind:
            return array
        values, column = converted(array.to_pylist(), self._declared.get(name)), Column()
        column.see(values)
        if not column.fits(kind):
            raise MCPOutputError(
                f"column {name!r} of {path} has values that {kind} cannot hold exactly. Give it the type "
                f"{declared_as(_wider(array.type, kind)).__name__} in columns, or write to a new folder."
            )
        return array_of(values, kind)

    def _refusal(self, faults: dict[str, tuple[str, Any]]) -> MCPOutputError:
        causes = ", and ".join(f"column {name!r} {cause}" for name, (cause, _) in list(faults.items())[:3])
        types = self._declared.items(), ((name, declared_as(kind)) for name, (_, kind) in faults.items())
        option = ", ".join(f"{name!r}: {kind.__name__}" for part in types for name, kind in part)
        return MCPOutputError(
            f"the rows cannot be read together with this task's other files in the folder: {causes}. Set "
            f"columns={{{option[:2000]}}}, which also rewrites those files, or write to a new folder."
        )


def _shared_ends(one: str, other: str) -> int:
    return len(commonprefix([one, other]) + commonprefix([one[::-1], other[::-1]]))  # noqa: RUF071


def _wider(one: Any, other: Any) -> Any:
    kinds = {declared_as(one).__name__, declared_as(other).__name__}
    if kinds == {"int", "float"}:
        return pa.float64()
    return pa.decimal128(38, 0) if kinds <= {"int", "float", "Decimal"} else pa.string()
