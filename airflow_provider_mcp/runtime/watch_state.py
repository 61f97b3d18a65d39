"""
What a watch keeps, in Airflow's Variables. Airflow cannot compare and set, so each has one writer.

- The trigger writes the *baseline*, which is the first listing, and the *status*. The status names the
  latest *wake-up* before its event is sent.
- A DAG's ``changes`` task, of which one runs at a time, writes what that DAG has *seen*. That one write
  also *claims* the rows for its run, which has saved them before. Then it writes a *receipt* with the
  wake-up that it read before it looked.
- An event can be lost, so the trigger sends another while a receipt is behind. It finds the receipts by the
  list of *readers*. Tasks share that list, and a name that a race drops is added again by the next run.
"""

from __future__ import annotations

import base64
import time
import uuid
from dataclasses import asdict, dataclass, field
from typing import Any

from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.results.changes import DIGEST_BYTES, Seen, fingerprint_of
from airflow_provider_mcp.runtime.variables import StoredValue

ASSET_SCHEME = "mcp-watch"
# The status is written at least this often, or at each look.
HEARTBEAT_SECONDS = 60.0


@dataclass(frozen=True)
class Baseline:
    id: str
    source: str
    fingerprint: str
    rows: str


@dataclass
class Status:
    """The times are seconds since 1970."""

    baseline: str | None = None
    # Of the listing at the last good look.
    fingerprint: str | None = None
    wake_up: str | None = None
    baseline_at: float | None = None
    woken_at: float | None = None
    good_look_at: float | None = None
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    # When the status is next written, unless the trigger is dead.
    due_at: float = 0.0

    @property
    def is_late(self) -> bool:
        return time.time() > self.due_at + HEARTBEAT_SECONDS


class WatchState:
    def __init__(self, name: str) -> None:
        self.name = name
        self.status_variable = self._variable("mcp_watch")

    def status(self) -> Status | None:
        return status_from(self.status_variable.get())

    def set_status(self, status: Status) -> None:
        self.status_variable.set(asdict(status), f"How the watch {self.name} is doing.")

    def baseline(self) -> Baseline | None:
        fields = self._variable("mcp_watch_baseline").get()
        return Baseline(**_unversioned(fields)) if fields else None

    def set_baseline(self, source: str, listed: Seen) -> Baseline:
        baseline = Baseline(uuid.uuid4().hex, source, fingerprint_of(listed), packed(listed))
        self._variable("mcp_watch_baseline").set(
            asdict(baseline), f"The first listing of the watch {self.name}."
        )
        return baseline

    def seen(self, reader: str) -> dict[str, Any]:
        """Its fields are ``baseline``, ``rows``, and ``claims`` with the ``count`` of all there have been."""
        return self._variable("mcp_watch_seen", reader).get() or {"baseline": None, "claims": [], "count": 0}

    def set_seen(self, reader: str, fields: dict[str, Any]) -> None:
        self._variable("mcp_watch_seen", reader).set(
            fields, f"What {reader} has seen of the watch {self.name}."
        )

    def enrol(self, reader: str) -> None:
        if reader not in (readers := self._readers()):
            self._variable("mcp_watch_readers").set(
                {"readers": [*readers, reader]}, f"Who reads the watch {self.name}."
            )

    def set_receipt(self, reader: str, wake_up: str | None, *, has_more: bool = False) -> None:
        fields = {"wake_up": wake_up, "has_more": has_more, "at": time.time()}
        self._variable("mcp_watch_receipt", reader).set(
            fields, f"When {reader} last looked at the watch {self.name}."
        )

    def receipts(self) -> dict[str, dict[str, Any] | None]:
        return {reader: self._variable("mcp_watch_receipt", reader).get() for reader in self._readers()}

    def drop_readers(self, gone: list[str]) -> None:
        readers = [reader for reader in self._readers() if reader not in gone]
        self._variable("mcp_watch_readers").set({"readers": readers}, f"Who reads the watch {self.name}.")

    def _readers(self) -> list[str]:
        return list((self._variable("mcp_watch_readers").get() or {}).get("readers", ()))

    def _variable(self, prefix: str, reader: str | None = None) -> StoredValue:
        label = self.name if reader is None else f"{self.name}.{reader}"
        way_out = "Give the watch another name, which starts a new baseline."
        return StoredValue(Format.WATCH, prefix, label, [self.name, reader], way_out)


def status_from(fields: dict[str, Any] | None) -> Status | None:
    return Status(**_unversioned(fields)) if fields else None


def packed(seen: Seen) -> str:
    return base64.b64encode(b"".join(key + row for key, row in seen.items())).decode()


def unpacked(text: str) -> Seen:
    raw, size = base64.b64decode(text), DIGEST_BYTES
    return {raw[n : n + size]: raw[n + size : n + 2 * size] for n in range(0, len(raw), 2 * size)}


def _unversioned(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != "version"}
