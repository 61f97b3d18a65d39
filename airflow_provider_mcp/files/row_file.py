"""The file of ``output_path``. It is written under a hidden name, and gets its own when it is whole."""

from __future__ import annotations

import gzip
import hashlib
import importlib.util
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any, Protocol

from airflow_provider_mcp.exceptions import MCPConfigError, MCPError, MCPOutputError
from airflow_provider_mcp.hooks.running import current_try, fail_if_replaced
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.json_text import to_json_lines

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath

SUFFIXES = (".jsonl", ".jsonl.gz", ".parquet")
# What an object store's driver holds in memory before it uploads a part.
_BLOCK_BYTES = 8 * 2**20
# An object's key may take 1,024 bytes, of which a draft or an attachment needs some for its own name.
_LONGEST_NAME, _LONGEST_PATH = 255, 940


class RowWriter(Protocol):
    def write(self, rows: list[Any]) -> None: ...

    def finish(self) -> None: ...


class _JsonLines:
    def __init__(self, file: IO[bytes], *, is_zipped: bool) -> None:
        self._zip = gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) if is_zipped else None
        self._file = self._zip or file

    def write(self, rows: list[Any]) -> None:
        self._file.write(to_json_lines(rows))

    def finish(self) -> None:
        if self._zip:
            self._zip.close()


class RowFile:
    """Open it before the first call, so that a path that cannot be written fails while no tool has run."""

    def __init__(self, output_path: Any, ti: Any) -> None:
        check_output_path(output_path, is_rendered=True)
        self.rows = 0
        self._is_published = False
        try:
            self._open(storage_path(output_path), ti)
        except Exception as error:  # Each storage library has its own errors.
            raise MCPConfigError(f"output_path {str(output_path)!r} cannot be written: {error}") from None

    def __enter__(self) -> RowFile:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if not self._is_published:
            with suppress(Exception):
                self._file.close()
            self._remove(self._draft)

    def write(self, rows: list[Any]) -> None:
        with self._storing():
            self._writer.write(rows)
        self.rows += len(rows)

    def publish(self) -> dict[str, Any]:
        with self._storing():
            self._writer.finish()
            size = self._file.tell()
            self._file.close()
            fail_if_replaced()
            self._fs.mv(self._draft, self._target)
        self._is_published = True
        if task := current_try():
            task.note_file(self.uri)
        return {"uri": self.uri, "rows": self.rows, "bytes": size}

    def store(self, context: Context, rows: list[Any]) -> dict[str, Any]:
        """Write and publish rows that are all there at once."""
        self.write(rows)
        published = self.publish()
        tell_outlets(context, uri=self.uri, rows=self.rows)
        return published

    def _open(self, target: ObjectStoragePath, ti: Any) -> None:
        # Through the file system itself: the path's own methods would report the draft as lineage.
        self.uri, self._fs, self._target = str(target), target.fs, target.path
        folder, _, name = self._target.rpartition("/")
        if is_local(target):
            os.makedirs(folder or "/", exist_ok=True)
        if self._fs.isdir(self._target):  # The draft would be moved into it.
            raise IsADirectoryError("it is a folder")
        # A unit test calls execute() with no context.
        task = f"{ti.dag_id} {ti.task_id} {ti.run_id} {ti.map_index}" if ti else os.getpid()
        owner, own = hashlib.sha256(f"{task} {name}".encode()), ti.try_number if ti else 1
        *earlier, self._draft = (
            f"{folder}/.{owner.hexdigest()[:16]}.{number}.part"
            for number in range(max(own - 3, min(own, 1)), own + 1)
        )
        self._fs.pipe_file(self._draft, b"")  # An object store hears nothing of open().
        for draft in earlier:  # A try that was killed has left its own.
            self._remove(draft)
        self._file = self._fs.open(self._draft, "wb", block_size=_BLOCK_BYTES)
        self._writer: RowWriter
        if name.lower().endswith(".parquet"):
            from airflow_provider_mcp.files.parquet import ParquetWriter

            self._writer = ParquetWriter(self._file)
        else:
            self._writer = _JsonLines(self._file, is_zipped=name.lower().endswith(".gz"))

    def _remove(self, draft: str) -> None:
        with suppress(Exception):
            self._fs.rm_file(draft)
        # S3 keeps the parts of an unfinished upload, and bills them, though no listing shows them.
        if hasattr(self._fs, "abort_mpu"):
            with suppress(Exception):
                bucket, _, key = draft.partition("/")
                listing = self._fs.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=key)
                for upload in listing.get("Uploads", ()):
                    self._fs.abort_mpu(bucket, upload["Key"], upload["UploadId"])

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except MCPError:
            raise
        except Exception as error:
            raise MCPOutputError(f"the rows cannot be written to {self.uri}: {error}") from error


def check_output_path(output_path: Any, *, is_rendered: bool = False) -> None:
    text = str(output_path).lower()
    is_path = isinstance(output_path, str | os.PathLike) or hasattr(output_path, "storage_options")
    if not is_rendered and (not is_path or text.endswith(("}}", "%}"))):
        return
    if not is_path or not text.endswith(SUFFIXES):
        raise MCPConfigError(
            f"output_path must end in one of {', '.join(SUFFIXES)}, got {show(str(output_path))}."
        )
    if is_rendered and text.endswith(".parquet") and not importlib.util.find_spec("pyarrow"):
        raise MCPConfigError("writing Parquet needs pyarrow. Install this provider's extra 'parquet'.")


def storage_path(path: Any) -> ObjectStoragePath:
    from airflow.sdk import ObjectStoragePath  # Loads fsspec, which most tasks never need.

    is_built = isinstance(path, ObjectStoragePath) and path.protocol
    text = str(path) if isinstance(path, ObjectStoragePath) else os.fspath(path)
    if found := re.search(r"::|[\x00-\x1f\ud800-\udfff]", text):
        raise ValueError(f"it holds {found[0]!r}, at which readers of the path would cut or change it")
    if not is_built:
        path = ObjectStoragePath(
            text if re.match(r"[\w+.-]+://", text) else f"file://{os.path.abspath(text)}"
        )
    if not is_local(path) and (found := re.search(r"[*?[#]", text.partition("://")[2].partition("/")[2])):
        raise ValueError(f"it holds {found[0]!r}, which an object store's URL takes for a pattern or a query")
    lengths = [len(part.encode()) for part in path.path.split("/")]
    if (max(lengths) > _LONGEST_NAME and is_local(path)) or sum(lengths) + len(lengths) > _LONGEST_PATH:
        raise ValueError(f"a name may take {_LONGEST_NAME} bytes, and the whole path {_LONGEST_PATH}")
    whole: ObjectStoragePath = path
    return whole


def is_local(path: ObjectStoragePath) -> bool:
    return path.protocol in ("", "file", "local")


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
