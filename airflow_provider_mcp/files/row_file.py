"""The file of ``output_path``. Readers see it only when it is whole."""

from __future__ import annotations

import gzip
import importlib.util
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO, TYPE_CHECKING, Any, Protocol

from airflow_provider_mcp.exceptions import MCPConfigError, MCPError, MCPOutputError
from airflow_provider_mcp.files.columns import check_columns
from airflow_provider_mcp.files.draft import Draft
from airflow_provider_mcp.files.draft_folder import DraftFolder
from airflow_provider_mcp.hooks.running import current_try
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.json_text import to_json_lines
from airflow_provider_mcp.state.paths import storage_path

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath

    from airflow_provider_mcp.files.series import Series

SUFFIXES = (".jsonl", ".jsonl.gz", ".parquet")
_PIECE_ROWS, _PIECE_BYTES = 5000, 2**21


class RowWriter(Protocol):
    def write(self, rows: list[Any]) -> None: ...

    def finish(self) -> None: ...

    def close(self) -> None: ...


class _JsonLines:
    def __init__(self, file: IO[bytes], *, is_zipped: bool) -> None:
        self._zip = gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) if is_zipped else None
        self._file = self._zip or file

    def write(self, rows: list[Any]) -> None:
        self._file.write(to_json_lines(rows))

    def finish(self) -> None:
        if self._zip:
            self._zip.close()

    close = finish


class RowFile:
    """Open it before the first call, so that a path that cannot be written fails while no tool has run."""

    def __init__(
        self,
        output_path: Any,
        ti: Any,
        columns: Mapping[str, type] | None = None,
        option: str = "output_path",
    ) -> None:
        check_output_path(output_path, option, is_rendered=True)
        check_columns(columns, output_path)
        self.rows = 0
        self._series: Series | None = None
        try:
            self._open(storage_path(output_path), ti, columns or {})
        except Exception as error:  # Each storage library has its own errors.
            raise MCPConfigError(f"{option} {str(output_path)!r} cannot be written: {error}") from None

    def __enter__(self) -> RowFile:
        return self

    def __exit__(self, *exc_info: object) -> None:
        with suppress(Exception):
            self._writer.close()
        self._draft.close()
        self._folder.remove_if_unused()

    def scratch(self) -> tuple[Any, str]:
        """A file system and a hidden folder, which a try leaves to its retry and ``publish`` removes."""
        with self._storing():
            self._folder.make(path := f"{self._folder.claim()}/kept")
        return self._folder.fs, path

    def write(self, rows: list[Any]) -> None:
        with self._storing():
            self._writer.write(rows)
        self.rows += len(rows)

    def publish(self) -> dict[str, Any]:
        with self._storing():
            self._writer.finish()
            size = self._draft.commit()
            if self._series:
                self._series.confirm()
        self._folder.remove()
        if task := current_try():
            task.note_file(self.uri)
        return {"uri": self.uri, "rows": self.rows, "bytes": size}

    def write_all(self, rows: Iterable[Any]) -> dict[str, Any]:
        """Write and publish them. Pieces grow while they are small, so that large rows never pile up."""
        rows, count = iter(rows), 1
        while piece := list(islice(rows, count)):
            self.write(piece)
            size = len(to_json_lines(sample := piece[:: 1 + count // 16])) / len(sample)
            count = max(1, min(4 * count, _PIECE_ROWS, int(_PIECE_BYTES / size)))
        return self.publish()

    def store(self, context: Context, rows: Iterable[Any]) -> dict[str, Any]:
        """Write and publish the task's output."""
        published = self.write_all(rows)
        tell_outlets(context, uri=self.uri, rows=self.rows)
        return published

    def _open(self, target: ObjectStoragePath, ti: Any, columns: Mapping[str, type]) -> None:
        # Through the file system itself: the path's own methods would report the draft as lineage.
        self.uri, fs, path = str(target), target.fs, target.path
        if fs.isdir(path):  # The draft would be moved into it.
            raise IsADirectoryError("it is a folder")
        self._folder = DraftFolder(fs, path, ti)
        self._folder.prepare()
        self._draft = Draft(self._folder, path)
        self._writer: RowWriter
        if path.lower().endswith(".parquet"):
            from airflow_provider_mcp.files.parquet import ParquetWriter
            from airflow_provider_mcp.files.series import Series

            self._series = Series(self._folder, path, ti, columns)
            self._writer = ParquetWriter(self._draft.file, self._series, columns)
        else:
            self._writer = _JsonLines(self._draft.file, is_zipped=path.lower().endswith(".gz"))

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except MCPError:
            raise
        except Exception as error:
            raise MCPOutputError(f"the rows cannot be written to {self.uri}: {error}") from error


def check_output_path(output_path: Any, option: str = "output_path", *, is_rendered: bool = False) -> None:
    text = str(output_path).lower()
    is_path = isinstance(output_path, str | os.PathLike) or hasattr(output_path, "storage_options")
    if not is_rendered and (not is_path or text.endswith(("}}", "%}"))):
        return
    if not is_path or not text.endswith(SUFFIXES):
        raise MCPConfigError(
            f"{option} must end in one of {', '.join(SUFFIXES)}, got {show(str(output_path))}."
        )
    if is_rendered and text.endswith(".parquet") and not importlib.util.find_spec("pyarrow"):
        raise MCPConfigError("writing Parquet needs pyarrow. Install this provider's extra 'parquet'.")


def rows_in(value: Any) -> list[Any]:
    """The rows of one call's value. A tool that sends a block for each row gives any of these shapes."""
    if value is None or (isinstance(value, str) and not value.strip()):
        return []
    if isinstance(value, str):
        raise MCPOutputError(
            f"output_path needs rows, but the value is the text {show(value)}. Set a parser, or keep the "
            "text as one row with select='{text: @}'."
        )
    return value if isinstance(value, list) else [value]


def tell_outlets(context: Context, *, uri: str | None, rows: int) -> None:
    from airflow.sdk import Asset  # The command uses this file without Airflow.

    for outlet in context["task"].outlets if context else ():
        if isinstance(outlet, Asset):
            context["outlet_events"][outlet].extra.update({"uri": uri, "rows": rows})
