"""What a sync is to send: the difference between its rows and its state, less what a lookup finds."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mcp.batches.items import Failure
from airflow_provider_mcp.batches.lanes import Lanes
from airflow_provider_mcp.exceptions import (
    MCPConnectionError,
    MCPError,
    MCPOutcomeUnknownError,
    MCPOutputError,
)
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.failures import reworded
from airflow_provider_mcp.hooks.lookup import Lookup
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.json_text import from_json, to_json
from airflow_provider_mcp.sync.call import Call
from airflow_provider_mcp.sync.state import SyncState
from airflow_provider_mcp.sync.table import Action, Doubt, Record

_MAX_MESSAGE = 1000


class Change(Struct, gc=False):
    action: Action
    key: str
    # The id that a lookup has found for a key that the state lacks.
    found: Any = None


@dataclass(kw_only=True)
class Changes:
    state: SyncState
    calls: dict[Action, Call]
    lookup: Lookup | None
    lanes: Lanes
    # If a person has approved a plan, what it does with each key. Nothing else is sent.
    approved: dict[str, Action] | None = None
    # The keys that this try leaves alone from now on.
    rejected: dict[str, Failure] = field(default_factory=dict)
    # Those of them whose failure is not the row's own, and the first such error.
    unsettled: set[str] = field(default_factory=set)
    first_error: MCPError | None = None
    first_unsettled: MCPError | None = None
    # Why the outcome of a key's last write is unknown.
    last_losses: dict[str, MCPError] = field(default_factory=dict)

    @property
    def counts(self) -> Counter[str]:
        counts: Counter[str] = self.state.run["counts"]
        return counts

    def reject(self, key: str, error: MCPError, *, is_own: bool = True) -> None:
        self.rejected[key] = Failure(type(error).__name__, str(error)[:_MAX_MESSAGE])
        named = partial(reworded, error.with_traceback(None), f"Key {show(key, 100)}: ")
        self.first_error = self.first_error or named()
        if not is_own:
            self.unsettled.add(key)
            self.first_unsettled = self.first_unsettled or named()

    def values_of(self, key: str) -> tuple[int | None, dict[str, Any]]:
        """A key's row and its position, or what is remembered of one that has left."""
        if row := self.state.table.row(key):
            return row.position, row.values
        record = self.state.table.get(key)
        return None, from_json(record.fields) if record else {}

    def doubted(self) -> Iterator[tuple[str, Record]]:
        """The records whose existence is unknown, where this run needs to know."""
        table = self.state.table
        for key in table.doubted():
            record, has_row = table.get(key), table.row(key) is not None
            assert record
            is_safe_again = record.doubt is (
                Doubt.UPSERT if has_row else None if self.lookup else Doubt.DELETE
            )
            is_wanted = (
                key in self.approved if self.approved is not None else has_row or Action.DELETE in self.calls
            )
            if is_wanted and not is_safe_again:
                yield key, record

    def trusted_at(self) -> float | None:
        """When the lookup can be believed about every write whose reply was lost."""
        lost = [one.lost_at or 0 for key, one in self.doubted() if key not in self.unsettled]
        return max(lost) + self.lookup.lag.total_seconds() if lost and self.lookup else None

    async def settle(self, caller: Caller) -> None:
        if not self.lookup:
            return
        latest = time.time() - self.lookup.lag.total_seconds()
        due = [
            key for key, one in self.doubted() if (one.lost_at or 0) <= latest and key not in self.unsettled
        ]
        await self.lanes.run(caller, due, partial(self._settle, caller), self.state.flush)

    async def find(self, caller: Caller) -> list[Change]:
        table, doubted = self.state.table, {key for key, _ in self.doubted()}
        changes, unchanged = [], []
        for key, is_new, has_changed in table.differing():
            if key in self.rejected or key in doubted:
                continue
            if is_new or (has_changed and (record := table.get(key)) and record.doubt):
                changes.append(Change(Action.CREATE, key))
            elif has_changed and Action.UPDATE in self.calls:
                changes.append(Change(Action.UPDATE, key))
            else:
                unchanged.append(key)
        for key in unchanged:
            if (row := table.row(key)) and (record := table.get(key)) and row.fields != record.fields:
                self.state.put(key, replace(record, fields=row.fields))
        if Action.DELETE in self.calls:
            left = table.left() if self.approved is None else self._approved_deletes()
            changes += [
                Change(Action.DELETE, key) for key in left if key not in self.rejected and key not in doubted
            ]
        if self.lookup:
            changes = await self._searched(caller, changes)
        return list(self._as_approved(self._without_shared_records(changes)))

    def _without_shared_records(self, changes: list[Change]) -> list[Change]:
        """A key that was respelt hands its record to the new one, which a delete would take away."""
        table = self.state.table
        deleted = {
            one.key: record.id
            for one in changes
            if one.action is Action.DELETE and (record := table.get(one.key))
        }
        ids = {key: to_json(record_id) for key, record_id in deleted.items() if record_id is not None}
        leaving = set(ids.values())
        for one in changes:
            is_heir = one.action is Action.UPDATE and one.found is not None and to_json(one.found) in leaving
            if is_heir and (row := table.row(one.key)):
                self.state.put(one.key, Record(one.found, None, None, row.fields))
        held = table.holders(deleted.values())
        for key in (key for key in ids if ids[key] in held):
            self.state.put(key, None)
        return [one for one in changes if ids.get(one.key) not in held]

    def _approved_deletes(self) -> list[str]:
        assert self.approved is not None
        return [
            key
            for key, action in self.approved.items()
            if action is Action.DELETE and self.state.table.get(key)
        ]

    def _as_approved(self, changes: list[Change]) -> Iterator[Change]:
        for change in changes:
            if self.approved is None or self.approved.get(change.key) is change.action:
                yield change
            else:
                said = (
                    f"it needs a {change.action} now, which is not what was approved. The next run plans it."
                )
                self.reject(change.key, MCPError(said))

    async def _settle(self, caller: Caller, key: str) -> None:
        assert self.lookup
        record = self.state.table.get(key)
        assert record
        try:
            found = await self._id_of(caller, from_json(record.fields))
        except MCPError as error:
            said = f"its {record.doubt} may have run, and the lookup failed. {error}"
            self.reject(key, MCPOutcomeUnknownError(said), is_own=False)
            self.lanes.judge(0, error)
            return
        if found is None:
            self.counts["deleted"] += record.doubt is Doubt.DELETE
            self.state.put(key, None)
        elif record.doubt is Doubt.DELETE:
            self.state.put(key, replace(record, doubt=None, lost_at=None))
        else:
            self.counts["created"] += 1
            self.state.put(key, replace(record, id=found, doubt=None, lost_at=None))

    async def _searched(self, caller: Caller, changes: list[Change]) -> list[Change]:
        table = self.state.table

        def lacks_id(change: Change) -> bool:
            record = table.get(change.key)
            return record is None or (
                record.id is None and not record.doubt and self.calls[change.action].needs_id
            )

        unseen = list(filter(lacks_id, changes))
        self.lanes.total += len(unseen)
        waiting = {change.key for change in unseen}

        async def search(change: Change) -> None:
            error = None
            try:
                change.found = await self._id_of(caller, self.values_of(change.key)[1])
                waiting.discard(change.key)
            except MCPError as fault:
                error = fault
                is_own = not isinstance(fault, MCPConnectionError | MCPOutputError)
                self.reject(
                    change.key, reworded(fault, "It was not sent, since its lookup failed. "), is_own=is_own
                )
                self.lanes.failed += 1
            self.lanes.ended += 1
            self.lanes.judge(0, error)

        await self.lanes.run(caller, unseen, search, self.state.flush)
        holders = table.holders(change.found for change in unseen)
        for change in unseen:
            if change.found is not None and change.action is not Action.DELETE:
                if (other := holders.setdefault(to_json(change.found), change.key)) != change.key:
                    said = f"the lookup finds {show(change.found, 100)}, the record of {show(other, 100)}."
                    self.reject(change.key, MCPOutputError(said))
                    waiting.add(change.key)
                elif Action.UPDATE in self.calls:
                    change.action = Action.UPDATE
                elif row := table.row(change.key):
                    self.state.put(change.key, Record(change.found, row.digest, None, row.fields))
                    waiting.add(change.key)
        return [change for change in changes if change.key not in waiting]

    async def _id_of(self, caller: Caller, row: dict[str, Any]) -> Any:
        assert self.lookup
        found = await self.lookup.find(caller, row)
        if isinstance(found, list) or found is True:
            raise MCPOutputError(
                f"found={self.lookup.found!r} must give one id, but gives {show(found, 200)}."
            )
        return found
