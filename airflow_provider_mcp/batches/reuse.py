"""The results of reads, kept for ``reuse_for``. Each task adds files of its own, so none needs a lock."""

from __future__ import annotations

import gzip
import hashlib
import sqlite3
import time
import uuid
from contextlib import suppress
from datetime import timedelta
from typing import Any

import msgspec

from airflow_provider_mcp.client.call import CallState
from airflow_provider_mcp.exceptions import MCPConfigError, MCPError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.hooks.running import current_warnings
from airflow_provider_mcp.results.json_text import from_json, to_json
from airflow_provider_mcp.state.folder import Folder
from airflow_provider_mcp.state.store import digest

_MAX_UNSTORED_BYTES = 4 * 2**20
_STORE_SECONDS = 30


class Reuse:
    """``source`` is all that a kept result depends on, beside the call's arguments."""

    def __init__(self, reuse_for: timedelta, state_path: Any, source: list[Any]) -> None:
        self._seconds = reuse_for.total_seconds()
        self._folder = None if state_path is None else Folder(state_path, f"results-{digest(source)[:12]}")
        self._warn = current_warnings().add
        self._table = sqlite3.connect("", check_same_thread=False)
        self._table.execute("CREATE TABLE results (key TEXT PRIMARY KEY, at REAL, line BLOB)")
        self._unstored: list[bytes] = []
        self._bytes, self._stored_at = 0, time.monotonic()
        if self._folder:
            self._load(self._folder)
        else:
            self._warn("Without state_path, reuse_for reuses results only within this task.")

    @staticmethod
    def key_of(call: CallState) -> str:
        assert call.listed
        tool = call.spec.expectation.tool if call.spec.expectation else call.listed.tool
        if not (tool.read_only or call.spec.idempotent):
            raise MCPConfigError(
                "reuse_for is for reads, and the server does not mark this tool as read-only. If it only "
                "reads, set idempotent=True."
            )
        return hashlib.sha256(msgspec.json.encode(call.arguments, order="sorted")).hexdigest()[:32]

    def get(self, key: str) -> list[Any] | None:
        """The kept result, alone in a list."""
        found = self._table.execute("SELECT at, line FROM results WHERE key = ?", [key]).fetchone()
        return from_json(found[1].decode())[2:] if found and self._is_fresh(found[0]) else None

    def add(self, key: str, result: Any) -> None:
        line = to_json([key, at := time.time(), result]).encode()
        self._table.execute("REPLACE INTO results VALUES (?, ?, ?)", [key, at, line])
        if self._folder:
            self._unstored.append(line)
            self._bytes += len(line)

    @property
    def is_due(self) -> bool:
        is_late = time.monotonic() - self._stored_at > _STORE_SECONDS
        return self._bytes > _MAX_UNSTORED_BYTES or (is_late and self._bytes > 0)

    def store(self) -> None:
        lines, self._unstored, self._bytes, self._stored_at = self._unstored, [], 0, time.monotonic()
        if not (lines and self._folder):
            return
        head = to_json({"version": Format.REUSED.version}).encode()
        name = f"{int(time.time())}.{int(self._seconds) + 1}.{uuid.uuid4().hex[:8]}.jsonl.gz"
        try:
            self._folder.write(name, gzip.compress(b"\n".join([head, *lines]), compresslevel=1))
        except MCPError as error:
            self._warn(f"Some results are not kept for later runs: {error}")

    def close(self) -> None:
        self.store()
        self._table.close()

    def _is_fresh(self, at: float) -> bool:
        return at > time.time() - self._seconds

    def _load(self, folder: Folder) -> None:
        # A path that cannot be written is to fail while nothing has been paid for.
        folder.write("probe", b"")
        for name in folder.names():
            written, kept_for, *_ = [*name.split("."), ""]
            if not (written.isdigit() and kept_for.isdigit()):
                continue
            if name.endswith(".jsonl.gz") and self._is_fresh(int(written) + 1):
                self._load_file(folder, name)
            elif int(written) + int(kept_for) < time.time():  # Another task may keep its results longer.
                with suppress(MCPError):
                    folder.remove(name)

    def _load_file(self, folder: Folder, name: str) -> None:
        try:
            with folder.reading(name) as file:
                head, *lines = gzip.decompress(file.read()).split(b"\n")
                Format.REUSED.check(from_json(head.decode())["version"], name)
                rows = ((*from_json(line.decode())[:2], line) for line in lines)
                self._table.executemany("REPLACE INTO results VALUES (?, ?, ?)", rows)
        except MCPError as error:
            self._warn(f"Some kept results are asked for again: {error}")
