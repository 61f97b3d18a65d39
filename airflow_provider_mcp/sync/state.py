"""
A sync's state under ``state_path``. It is the ledger of a sync, since it must outlive the run.

The rest of the package relies on this:

1. A write leaves only after a page of notes says that its outcome is unknown, and the claim still stands.
2. The state is the newest snapshot and the pages after it. Each names the file before it, so a gap shows.
3. The owner's file is written after the first snapshot. With it and no snapshot, the state is damaged.
4. Airflow's database has a mark of the newest snapshot, so a folder that only one worker has is noticed.
"""

from __future__ import annotations

import asyncio
import gzip
import json
import os
import shutil
import sqlite3
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from airflow_provider_mcp.client.cancellation import uninterrupted
from airflow_provider_mcp.exceptions import MCPConfigError, MCPError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.results.json_text import from_json, to_json
from airflow_provider_mcp.state.folder import Folder
from airflow_provider_mcp.state.store import Owner, StateUnreadable, Stored, named, reason_of
from airflow_provider_mcp.sync.claim import Claim, turn_of
from airflow_provider_mcp.sync.table import Record, Table

OWNER = "owner.json"
_SNAPSHOT, _NOTES = ".sqlite.gz", ".notes.json"
# Reading this many pages after a kill costs about as much as a snapshot.
_MIN_PAGES, _RECORDS_FOR_A_PAGE = 500, 500
_NOT_AS_WRITTEN = (
    *(ValueError, LookupError, TypeError, AttributeError, sqlite3.Error, msgspec.MsgspecError),
    *(EOFError, gzip.BadGzipFile, zlib.error),
)


def mark_of(folder: Folder, dag_id: str, task_id: str) -> Stored:
    name = named("mcp_sync", f"{dag_id}.{task_id}", [dag_id, task_id, folder.uri])
    owner = Owner("sync", dag_id, task_id, written_at=int(time.time()))
    return Stored(Format.SYNC_MARK, name, owner, "Forget it with 'airflow-mcp state forget --only sync'.")


def marked_turn(mark: Stored | None) -> int:
    return turn_of(fields["snapshot"]) if mark and (fields := mark.get()) else 0


class SyncState:
    """Without a claim it changes only its own copy."""

    def __init__(self, folder: Folder, claim: Claim | None, mark: Stored | None = None) -> None:
        self._folder, self._claim, self._mark = folder, claim, mark
        self.table = Table()
        # What is stored with each page: the run that has written it, and its counts so far.
        self.run: dict[str, Any] = {}
        self._last, self._has_noted = "", False
        self._pages = self._number = self._added = self._stored = 0
        self._unstored: dict[str, Record | None] = {}
        self._storing = asyncio.Lock()

    def open(self, owner: dict[str, str] | None, *, can_rebuild: bool = False) -> None:
        """Raise unless the state is of this connection and key."""
        names = self._folder.names()
        snapshot = max((name for name in names if name.endswith(_SNAPSHOT)), default="")
        pages = [name for name in names if name.endswith(_NOTES) and name > snapshot]
        if not snapshot and (pages or OWNER in names):
            raise self._damaged("its snapshot is missing")
        self._check_mark(snapshot, can_rebuild)
        self._load(snapshot, pages)
        # A first run that has sent nothing does not bind the next.
        is_owned = OWNER in names and bool(self.run)
        if owner and is_owned:
            self._check_owner(owner)
        if self._claim and owner:
            if not snapshot:
                self.store_snapshot()
            if not is_owned:
                self._folder.write(OWNER, json.dumps({"version": Format.SYNC_STATE.version} | owner).encode())

    def begin(self, run_id: str, task: list[str], started: float) -> None:
        """The table goes on naming the run before, until this one has stored something."""
        before = self.run
        goes_on = before.get("id") == run_id and not before.get("is_complete")
        newest = before["newest"] if before.get("task") == task else [started, run_id]
        self.run = {
            "id": run_id,
            "task": task,
            "started": started,
            # The start and the id of the task's latest run that has stored something.
            "newest": max(newest, [started, run_id]),
            "counts": Counter(before["counts"] if goes_on else {}),
        }

    @property
    def later_run(self) -> str | None:
        started, run_id = self.run["newest"]
        return str(run_id) if started > self.run["started"] and run_id != self.run["id"] else None

    def complete(self) -> None:
        """After this, a clear of the run counts from nothing."""
        self.run["is_complete"] = True
        if self.table.last_run.get("id") == self.run["id"] and not self.table.last_run.get("is_complete"):
            self._pages, self._has_noted = self._pages + 1, True

    def put(self, key: str, record: Record | None) -> None:
        self.table.put(key, record)
        self._unstored[key] = record
        self._added += 1

    async def flush(self) -> None:
        """Store all that was put. Those who wait while one page is being written share the next."""
        wanted = self._added
        if self._stored < wanted:
            async with self._storing:
                if self._stored < wanted:
                    added, page = self._added, self._page()
                    # A page that is cut off would be written again while it still lands.
                    await uninterrupted(asyncio.to_thread(self._store, page))
                    self._stored = added

    def close(self) -> None:
        """If this fails, rule 1 leaves those writes unknown."""
        try:
            if self._unstored:
                self._store(self._page())
            if self._pages:
                self.store_snapshot()
        finally:
            self.table.close()

    def compact_if_due(self) -> None:
        if self._pages > _MIN_PAGES and self._pages > self.table.size() / _RECORDS_FOR_A_PAGE:
            self._store(self._page())
            self.store_snapshot()

    def store_snapshot(self) -> None:
        if not self._claim:
            return
        if self._has_noted:
            self.table.last_run = self.run
        self.table.commit()
        with (
            open(self.table.path, "rb") as plain,
            gzip.open(packed := f"{self.table.path}.gz", "wb", 1) as file,
        ):
            shutil.copyfileobj(plain, file, 2**20)
        self._claim.confirm()
        self._folder.upload(name := self._next_name(_SNAPSHOT), packed)
        self._last, self._pages = name, 0
        self._set_mark(name)
        with suppress(MCPError):  # The next snapshot removes them.
            self._folder.remove(
                *(
                    one
                    for one in self._folder.names()
                    if (one.endswith((_SNAPSHOT, _NOTES)) and one < name)
                    or (0 < turn_of(one) < self._claim.turn and not one.endswith(".claim"))
                )
            )

    def _set_mark(self, snapshot: str) -> None:
        try:
            if self._mark:
                self._mark.set({"snapshot": snapshot})
        except Exception as error:  # Each Airflow has its own errors.
            raise StateUnreadable(
                f"Airflow cannot store its mark of the state {self._folder.uri}: {reason_of(error)}."
            ) from None

    def _page(self) -> tuple[dict[str, Record | None], dict[str, Any]]:
        records, self._unstored = self._unstored, {}
        return records, json.loads(json.dumps(self.run))

    def _store(self, page: tuple[dict[str, Record | None], dict[str, Any]]) -> None:
        if not self._claim:
            return
        records, run = page
        fields = {"version": Format.SYNC_STATE.version, "after": self._last, "run": run}
        try:
            name = self._next_name(_NOTES)
            self._folder.write(name, to_json(fields | {"records": msgspec.to_builtins(records)}).encode())
            self._last, self._pages, self._has_noted = name, self._pages + 1, True
            self._claim.confirm()
        except BaseException:
            for key, record in records.items():
                self._unstored.setdefault(key, record)
            raise

    def _next_name(self, suffix: str) -> str:
        assert self._claim
        self._number += 1
        return f"{self._claim.turn:08}.{self._number:08}{suffix}"

    def _load(self, snapshot: str, pages: list[str]) -> None:
        if snapshot:
            with (
                self._folder.reading(snapshot) as file,
                open(self.table.path, "wb") as copy,
                self._parsing(snapshot),
            ):
                shutil.copyfileobj(gzip.GzipFile(fileobj=file), copy, 2**20)
        with self._parsing(snapshot):
            if snapshot and not os.path.getsize(self.table.path):
                raise ValueError
            self.table.open()
            self.run = self.table.last_run
        self._last, seen = snapshot, {snapshot}
        for name in pages:
            with self._folder.reading(name) as file:
                text = file.read()
            with self._parsing(name):
                page = from_json(text.decode())
                Format.SYNC_STATE.check(page["version"], name)
                if page["after"] not in seen:
                    raise self._damaged(f"{page['after']} is missing")
                for key, record in page["records"].items():
                    self.table.put(key, msgspec.convert(record, Record | None))
                self.run = self.table.last_run = page["run"]
            seen.add(name)
            self._last = name
        self._pages = len(pages)  # Only now may close() take the table for the state.

    def _check_owner(self, owner: dict[str, str]) -> None:
        with self._folder.reading(OWNER) as file:
            text = file.read()
        with self._parsing(OWNER):
            stored = json.loads(text)
            Format.SYNC_STATE.check(stored["version"], OWNER)
            changed = [f"the {name} {stored[name]!r}" for name in owner if stored[name] != owner[name]]
        if changed:
            raise MCPConfigError(
                f"the state {self._folder.uri} was made with {' and '.join(changed)}, so nothing was sent. "
                "Give the task a new state_path, and a lookup that finds the records. If the server and the "
                f"keys are the same as before, delete {OWNER} there."
            )

    def _check_mark(self, snapshot: str, can_rebuild: bool) -> None:
        mark = self._mark and self._mark.get()
        if not (self._mark and mark) or snapshot >= mark["snapshot"] or (can_rebuild and not snapshot):
            return
        owner, found = self._mark.owner, "an older state than" if snapshot else "nothing of the state that"
        raise MCPConfigError(
            f"{self._folder.uri} has {found} this task last stored, so records could be created twice, and "
            "nothing was sent. Every worker must reach the same folder. To go on from what is there, run: "
            f"airflow-mcp state forget --dag {owner.dag_id} --task {owner.task_id} --only sync"
        )

    @contextmanager
    def _parsing(self, name: str) -> Iterator[None]:
        try:
            yield
        except _NOT_AS_WRITTEN:
            raise self._damaged(f"{name} is not as it was written") from None

    def _damaged(self, cause: str) -> MCPError:
        return StateUnreadable(
            f"the state {self._folder.uri} cannot be read, since {cause}. Nothing was sent. Restore it, or "
            "delete the whole folder and let a lookup rebuild it."
        )
