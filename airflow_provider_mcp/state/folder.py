"""The folder of ``state_path`` or ``audit_path``, whose files are each written whole or not at all."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from airflow_provider_mcp.exceptions import MCPConfigError, MCPError
from airflow_provider_mcp.state.paths import is_local, storage_path
from airflow_provider_mcp.state.store import StateUnreadable, reason_of


class Folder:
    def __init__(self, state_path: Any, *inner: str, option: str = "state_path") -> None:
        try:
            if not str(state_path).strip():
                raise ValueError("it is empty")
            path = storage_path(state_path).joinpath(*inner)
            self.uri, self._fs, self._path = str(path).rstrip("/"), path.fs, path.path.rstrip("/")
        except Exception as error:  # Each storage library has its own errors.
            raise MCPConfigError(f"{option} {str(state_path)!r} cannot be used: {error}") from None
        self._is_local = is_local(path)

    def names(self) -> list[str]:
        with self._using("listed"):
            self._fs.invalidate_cache()
            try:
                return sorted(os.path.basename(one) for one in self._fs.ls(self._path, detail=False))
            except FileNotFoundError:
                return []

    def has(self, name: str) -> bool:
        with self._using("read", name):
            self._fs.invalidate_cache()
            try:
                self._fs.info(f"{self._path}/{name}")
            except FileNotFoundError:
                return False
            return True

    @contextmanager
    def reading(self, name: str) -> Iterator[IO[bytes]]:
        with self._using("read", name), self._fs.open(f"{self._path}/{name}", "rb") as file:
            yield file

    def write(self, name: str, data: bytes) -> None:
        with self._writing(name) as path:
            self._fs.pipe_file(path, data)

    def upload(self, name: str, local_path: str) -> None:
        with self._writing(name) as path:
            self._fs.put_file(local_path, path)

    def remove(self, *names: str) -> None:
        with self._using("changed"):
            for name in names:
                with suppress(FileNotFoundError):
                    self._fs.rm_file(f"{self._path}/{name}")

    @contextmanager
    def _writing(self, name: str) -> Iterator[str]:
        with self._using("written", name):
            if not self._is_local:  # An upload shows only once it is complete.
                yield f"{self._path}/{name}"
                return
            os.makedirs(self._path, exist_ok=True)
            yield (draft := f"{self._path}/{name}.{uuid.uuid4().hex[:8]}.part")
            os.replace(draft, f"{self._path}/{name}")

    @contextmanager
    def _using(self, verb: str, name: str = "") -> Iterator[None]:
        try:
            yield
        except MCPError:
            raise
        except Exception as error:
            raise StateUnreadable(
                f"the state {self.uri}/{name} cannot be {verb}: {reason_of(error)}."
            ) from None
