"""
Where a task instance keeps what readers of its output must not see.

It is a folder inside a hidden folder. A dot hides nothing from DuckDB's ``*``, but that does not descend,
and readers that descend leave out names with a dot.
"""

from __future__ import annotations

import hashlib
import json
import os
import time
from contextlib import suppress
from typing import Any

from airflow_provider_mcp.compat.channel import airflow_channel
from airflow_provider_mcp.formats import Format

_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "abfss", "az"}
_ENDED = {"success", "failed", "skipped", "upstream_failed", "removed"}
# A run that Airflow does not know was deleted, or belongs to another Airflow.
_UNKNOWN_RUN_SECONDS = 7 * 86400
_OWNER = "owner"


class DraftFolder:
    def __init__(self, fs: Any, target: str, ti: Any) -> None:
        self.fs, self._ti = fs, ti
        protocols = [fs.protocol] if isinstance(fs.protocol, str) else fs.protocol
        self.is_object_store = not _OBJECT_STORES.isdisjoint(protocols)
        folder, _, name = target.rpartition("/")
        # A unit test calls execute() with no context.
        self._run_id: str = ti.run_id if ti else str(os.getpid())
        self._map_index: int = ti.map_index if ti else -1
        self._parent = f"{folder}/.drafts-{_digest(ti and ti.dag_id, ti and ti.task_id)}"
        self._of_run = f"{self._parent}/{_digest(self._run_id)}"
        self.path = f"{self._of_run}{_digest(self._map_index, name)}"
        self.try_number = ti.try_number if ti else 1
        self._is_claimed = self._may_exist = False

    def prepare(self) -> None:
        """Prove that the place can be written, and remove what killed tries and ended runs have left."""
        for path in self._listed(self._parent):
            with suppress(Exception):
                if path == self.path:
                    self._may_exist = True
                    self._remove_earlier_drafts()
                elif not path.startswith(self._of_run) and self._has_ended(owner := self._owner(path)):
                    self._abort_upload(owner)
                    self.fs.rm(path, recursive=True)
        if self.is_object_store:
            self.fs.pipe_file(probe := f"{self.path}/{self.try_number}.part", b"")
            with suppress(Exception):
                self.fs.rm_file(probe)

    def claim(self, *, upload: list[str] | None = None) -> str:
        """Make the folder, with a note of whose it is and of its unfinished upload to S3."""
        if self._is_claimed and not upload:
            return self.path
        owner = {"run_id": self._run_id, "map_index": self._map_index, "upload": upload, "at": time.time()}
        for tries_left in reversed(range(5)):
            try:
                self.make(self.path)
                break
            except (FileNotFoundError, FileExistsError):  # Another run has just removed the empty parent.
                if not tries_left:
                    raise
        self._is_claimed = self._may_exist = True
        self.fs.pipe_file(
            f"{self.path}/{_OWNER}", json.dumps({"version": Format.DRAFT_OWNER.version} | owner).encode()
        )
        return self.path

    def make(self, path: str) -> None:
        if not self.is_object_store:  # There it would make a bucket.
            self.fs.makedirs(path, exist_ok=True)

    def remove(self) -> None:
        if not self._may_exist:
            return
        with suppress(Exception):
            self.fs.invalidate_cache()
            self.fs.rm(self.path, recursive=True)
        if not self.is_object_store:
            with suppress(Exception):
                self.fs.rmdir(self._parent)
        self._is_claimed = self._may_exist = False

    def remove_if_unused(self) -> None:
        if self._may_exist and self._listed(self.path) == [f"{self.path}/{_OWNER}"]:
            self.remove()

    def _listed(self, path: str) -> list[str]:
        try:
            self.fs.invalidate_cache(path)
            return [found.rstrip("/") for found in self.fs.ls(path, detail=False)]
        except Exception:  # Mostly there is no such folder.
            return []

    def _owner(self, path: str) -> Any:
        owner = json.loads(self.fs.cat_file(f"{path}/{_OWNER}"))
        Format.DRAFT_OWNER.check(owner["version"])
        return owner

    def _remove_earlier_drafts(self) -> None:
        for path in self._listed(self.path):
            number, _, suffix = path.rpartition("/")[2].partition(".")
            if suffix.endswith("part") and int(number) < self.try_number:
                self.fs.rm_file(path)
        owner = self._owner(self.path)
        self._abort_upload(owner)

    def _has_ended(self, owner: dict[str, Any]) -> bool:
        ti, index = self._ti, owner["map_index"]
        with airflow_channel:
            runs = ti.get_task_states(
                dag_id=ti.dag_id, task_ids=[ti.task_id], run_ids=[owner["run_id"]], map_index=index
            )
        states = set(runs.get(owner["run_id"], {}).values())
        return states <= _ENDED if states else bool(time.time() - owner["at"] > _UNKNOWN_RUN_SECONDS)

    def _abort_upload(self, owner: dict[str, Any]) -> None:
        """S3 keeps the parts of an unfinished upload, and bills them, though no listing shows them."""
        if owner["upload"]:
            with suppress(Exception):
                self.fs.abort_mpu(*owner["upload"])


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]
