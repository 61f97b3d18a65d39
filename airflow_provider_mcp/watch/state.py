"""
What a watch keeps.

- The trigger writes the *baseline*, which is the first listing, and the *status*. The status names the
  latest *wake-up* before its event is sent.
- A DAG's ``changes`` task, of which one runs at a time, writes what that DAG has *seen*. That one write
  also *claims* the rows for its run, which has saved them before. Then it writes a *receipt* with the
  wake-up that it read before it looked.
- An event can be lost, so the trigger sends another while a receipt is behind. The receipts share one value,
  and one that a race drops only causes such a reminder.
- A trigger belongs to no team, and cannot read a Variable that a team's task has created. So it creates all
  that it reads.
"""

from __future__ import annotations

import base64
import time
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.state.earlier import watch_receipts
from airflow_provider_mcp.state.store import Owner, Stored, named
from airflow_provider_mcp.state.task import Place
from airflow_provider_mcp.watch.comparison import DIGEST_BYTES, Seen, fingerprint_of

# The status is written this often, unless the looks are rarer or the triggerer has very many watches.
HEARTBEAT_SECONDS = 60.0
# The warning of a status that was written in the middle of a look.
SLOW_LOOK = "This look is taking long: the server is slow, or does not answer."
_RECEIPT_ATTEMPTS, _MAX_EDITS = 3, 100


@dataclass(frozen=True)
class Baseline:
    id: str
    source: str
    fingerprint: str
    rows: str
    keying: str | None = None
    # After an edit: the ids of the baselines before, and all that was listed at the edit.
    follows: Sequence[str] = ()
    listed: str = ""

    def known_to(self, seen: dict[str, Any]) -> Seen:
        """
        What a DAG need not be given. After an edit, a key that is no longer listed may name another row.
        """
        if seen["baseline"] in self.follows:
            return _still_listed(unpacked(seen["rows"]), unpacked(self.listed))
        return unpacked(seen["rows"] if seen["baseline"] == self.id else self.rows)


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
        self.stored_status = self._stored("watch")
        self._baseline, self._receipts = self._stored("watch_baseline"), self._stored("watch_receipts")

    def status(self) -> Status | None:
        return status_from(self.stored_status.get())

    def set_status(self, status: Status) -> None:
        self.stored_status.set(asdict(status))

    def baseline(self) -> Baseline | None:
        fields = self._baseline.get()
        return Baseline(**fields) if fields else None

    def set_baseline(self, source: str, keying: str, listed: Seen, before: Baseline | None) -> Baseline:
        """
        After an edit nothing new counts as seen, so no row that is still to be delivered is passed over.
        """
        if before and before.keying not in (None, keying):
            raise MCPConfigError(
                "its key or its option on was edited, so the rows that are still to be delivered cannot be "
                "told from the others. Undo that, or to pass them over run: airflow-mcp state forget --watch "
                f"{self.name}"
            )
        rows = _still_listed(unpacked(before.rows), listed) if before else listed
        edit = ([*before.follows, before.id][-_MAX_EDITS:], packed(listed)) if before else ((), "")
        baseline = Baseline(uuid.uuid4().hex, source, fingerprint_of(rows), packed(rows), keying, *edit)
        self._baseline.set(asdict(baseline))
        return baseline

    def seen(self, reader: Place) -> dict[str, Any]:
        """Its fields are ``baseline``, ``rows``, and ``claims`` with the ``count`` of all there have been."""
        return self._stored("watch_seen", reader).get() or {"baseline": None, "claims": [], "count": 0}

    def set_seen(self, reader: Place, fields: dict[str, Any]) -> None:
        self._stored("watch_seen", reader).set(fields)

    def enrol(self, reader: Place) -> None:
        if (receipts := self.receipts()) is not None and _name_of(reader) not in receipts:
            self._receipts.set({"receipts": receipts | {_name_of(reader): None}})

    def set_receipt(
        self, reader: Place, wake_up: str | None, *, has_more: bool = False, page: int | None = None
    ) -> None:
        """``page`` is the first of a log of events that the DAG still needs."""
        receipt = {"wake_up": wake_up, "has_more": has_more, "at": time.time()}
        own = {_name_of(reader): receipt | ({} if page is None else {"page": page})}
        for _ in range(_RECEIPT_ATTEMPTS):  # One event wakes all the DAGs, so their tasks often meet here.
            if (receipts := self.receipts()) is None or receipts == receipts | own:
                return
            self._receipts.set({"receipts": receipts | own})

    def receipts(self) -> dict[str, dict[str, Any] | None] | None:
        """By DAG and task. None means that no trigger has run, or that this one cannot see them."""
        fields = self._receipts.get()
        return fields["receipts"] if fields else None

    def open_receipts(self, baseline: Baseline | None) -> None:
        if baseline is None:  # Nothing has been delivered, and to confirm an absence takes three requests.
            self._receipts.set({"receipts": {}})
        elif self.receipts() is None:
            with watch_receipts(self.name) as earlier:
                self._receipts.set({"receipts": earlier})

    def drop_readers(self, gone: list[str]) -> None:
        kept = {reader: one for reader, one in (self.receipts() or {}).items() if reader not in gone}
        self._receipts.set({"receipts": kept})

    def _stored(self, kind: str, reader: Place | None = None) -> Stored:
        task = _name_of(reader) if reader else None
        name = named(f"mcp_{kind}", f"{self.name}.{task}" if task else self.name, [self.name, task])
        owner = Owner(
            kind, reader.dag_id if reader else None, reader.task_id if reader else None, watch=self.name
        )
        way_out = f"To start the watch afresh, run: airflow-mcp state forget --watch {self.name}"
        return Stored(Format.WATCH, name, owner, way_out)


def status_from(fields: dict[str, Any] | None) -> Status | None:
    return Status(**fields) if fields else None


def _still_listed(seen: Seen, listed: Seen) -> Seen:
    return {key: row for key, row in seen.items() if key in listed}


def packed(seen: Seen) -> str:
    return base64.b64encode(b"".join(key + row for key, row in seen.items())).decode()


def unpacked(text: str) -> Seen:
    raw, size = base64.b64decode(text), DIGEST_BYTES
    return {raw[n : n + size]: raw[n + size : n + 2 * size] for n in range(0, len(raw), 2 * size)}


def _name_of(reader: Place) -> str:
    return f"{reader.dag_id}.{reader.task_id}"
