"""
The pages that an extract has read, as the server sent them, for its retry.

The retry takes them through the same steps as new ones, so nothing else of the extract's state is stored.
Each names the arguments that fetched it, so pages that do not belong together are never joined.
"""

from __future__ import annotations

import gzip
import json
import logging
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.results.json_text import from_json, to_json

log = logging.getLogger(__name__)

FIRST_PAGES = 25
_MAX_UNSTORED_BYTES = 16 * 2**20


class Checkpoint:
    """
    :param scratch: Gives a file system and a folder that is the same for every try.
    :param series: A clear changes it, and so starts the extract anew.
    """

    def __init__(self, scratch: Callable[[], tuple[Any, str]], series: int, *, is_kept: bool) -> None:
        self._scratch, self._series, self.is_kept = scratch, series, is_kept
        self.began, self._has_failed = time.time(), False
        self._earlier: Iterator[list[Any]] = iter(())
        self._next: list[Any] | None = None
        self._unstored: list[bytes] = []
        self._segments = self._stored = self._bytes = 0

    @property
    def is_replaying(self) -> bool:
        return self._next is not None

    def open(self) -> None:
        """Look for the pages of an earlier try."""
        self._earlier = self._read()
        self._next = next(self._earlier, None)

    def take(self) -> tuple[str, dict[str, Any]]:
        """The next stored page, with the digest of its arguments."""
        assert self._next
        (asked, result), self._next = self._next, next(self._earlier, None)
        self._stored += 1
        return asked, result

    def add(self, asked: str, result: dict[str, Any]) -> None:
        if self.is_kept and not self._has_failed:
            self._unstored.append(line := to_json([asked, result]).encode())
            self._bytes += len(line)
            # A kill then costs at most a twentieth of the pages so far.
            if len(self._unstored) > self._stored // 20 + 4 or self._bytes > _MAX_UNSTORED_BYTES:
                self.flush()

    def flush(self) -> None:
        is_short = self._stored + len(self._unstored) < FIRST_PAGES and self._bytes <= _MAX_UNSTORED_BYTES
        if is_short or not self._unstored:
            return
        head = {"version": Format.CHECKPOINT.version, "series": self._series, "began": self.began}
        try:
            fs, folder = self._scratch()
            packed = gzip.compress(b"\n".join([json.dumps(head).encode(), *self._unstored]), compresslevel=1)
            fs.pipe_file(f"{folder}/{self._segments}", packed)
        except Exception as error:  # Each storage library has its own errors.
            log.warning("No more checkpoints are stored, so a retry reads these pages again: %s", error)
            self._has_failed = True
        self._segments, self._stored = self._segments + 1, self._stored + len(self._unstored)
        self._unstored, self._bytes = [], 0

    def discard(self) -> None:
        if self._segments:
            with suppress(Exception):
                fs, folder = self._scratch()
                fs.rm(folder, recursive=True)

    def _read(self) -> Iterator[list[Any]]:
        fs, folder = self._scratch()
        for number in count():
            try:
                head, *lines = gzip.decompress(fs.cat_file(f"{folder}/{number}")).split(b"\n")
                fields = json.loads(head)
            except (OSError, EOFError, ValueError, zlib.error):  # It is not there, or a kill has torn it.
                return
            is_current = (fields["version"], fields["series"]) == (Format.CHECKPOINT.version, self._series)
            if not is_current or (number and fields["began"] != self.began):
                return
            self.began, self._segments = fields["began"], number + 1
            yield from (from_json(line.decode()) for line in lines)
