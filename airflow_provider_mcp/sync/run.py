"""One try of a sync: take the state, find the changes, and send them until none is left in doubt."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from airflow_provider_mcp.batches.batch import PAGE_ITEMS
from airflow_provider_mcp.client.call import Outcome
from airflow_provider_mcp.exceptions import MCPOutcomeUnknownError
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.lookup import MAX_ROUNDS, pause
from airflow_provider_mcp.sync.changes import Change, Changes
from airflow_provider_mcp.sync.sending import Page, SpecOf
from airflow_provider_mcp.sync.table import Action

# So few deletes are never too many for a share.
_FEW_DELETES = 2


@dataclass(kw_only=True)
class SyncRun:
    changes: Changes
    spec_of: SpecOf
    # How the writes of this try have ended.
    writes: Counter[Outcome] = field(default_factory=Counter)
    # How often it has waited for a lookup's lag.
    rounds: int = 0
    # Whether a bulk call has failed as a whole, so that each row now gets a call of its own.
    sends_alone: bool = False

    def stamp_losses(self) -> None:
        """A dead run may have sent until just now, since its beats may have failed while it lived."""
        state = self.changes.state
        for key in state.table.doubted():
            if (record := state.table.get(key)) and record.lost_at is None:
                state.put(key, replace(record, lost_at=time.time()))

    async def check_tools(self, caller: Caller) -> None:
        """A misspelt update is to fail on the first night, and not on the first that needs it."""
        for call in self.changes.calls.values():
            with caller.scope().failures():
                await caller.client.find(call.tool)
        if self.changes.lookup:
            await self.changes.lookup.check(caller)

    async def wait_and_settle(self, caller: Caller) -> bool:
        """Return whether there was anything to search for."""
        if (until := self.changes.trusted_at()) is None or self.changes.lanes.is_stopped:
            return False
        await pause(until + 0.001, rounds=self.rounds, sends_alone=self.sends_alone)
        await self.changes.settle(caller)
        return True

    def too_many_deletes(self, max_deletes: float) -> str | None:
        table = self.changes.state.table
        if Action.DELETE not in self.changes.calls or not (left := len(table.left())):
            return None
        known, is_share = table.size(), max_deletes < 1 or (max_deletes == 1 and type(max_deletes) is float)
        if not table.source_size():
            return f"the source is empty, so all {known:,} records would be deleted. For that, use a batch."
        if left <= (
            max(round(max_deletes * known, 6), _FEW_DELETES) if is_share and max_deletes else max_deletes
        ):
            return None
        return (
            f"{left:,} of {known:,} records would be deleted, which is past max_deletes={max_deletes}. "
            f"If the source is whole, set max_deletes={left} for one run."
        )

    async def planned(self, caller: Caller, changes: list[Change]) -> AsyncIterator[tuple[Change, Any]]:
        """Yield each change that would be sent, with its arguments."""
        for page in self._pages(changes):
            with caller.scope().failures():
                prepared = await page.prepare(caller)
            for one in prepared:
                yield one

    async def send(self, caller: Caller, changes: list[Change]) -> None:
        lanes = self.changes.lanes
        while True:
            self.changes.last_losses.clear()
            lanes.total += len(changes)
            for page in self._pages(changes):
                if lanes.is_stopped:
                    break
                with caller.scope().failures():
                    await page.prepare(caller)
                await page.send(caller)
                self.sends_alone |= page.has_failed_together
                self.changes.state.compact_if_due()
            self.rounds += 1
            if self.rounds > MAX_ROUNDS or lanes.is_stopped:
                break
            has_searched = await self.wait_and_settle(caller)
            if not (has_searched or self.changes.last_losses) or not (
                changes := await self.changes.find(caller)
            ):
                self.changes.last_losses = {
                    key: error for key, error in self.changes.last_losses.items() if not has_searched
                }
                break
        self.reject_unknown()

    def _pages(self, changes: list[Change]) -> Iterator[Page]:
        """Deletes come last, once no record is missing."""
        for action in Action:
            own = [
                change
                for change in changes
                if change.action is action and change.key not in self.changes.rejected
            ]
            bulk = self.changes.calls[action].bulk if own else None
            rows = bulk.size if bulk else 1
            size = rows * max(PAGE_ITEMS // rows, self.changes.lanes.concurrency)
            # If the task cannot read the result of a create, only one call is left unknown.
            first = rows * (action is Action.CREATE and not self.changes.counts["created"])
            for page in filter(
                None, [own[:first], *(own[at : at + size] for at in range(first, len(own), size))]
            ):
                yield Page(self.changes, page, self.spec_of, self.writes, alone=self.sends_alone)

    def reject_unknown(self) -> None:
        changes = self.changes
        way_out = (
            "The next try searches for it."
            if changes.lookup
            else "It is not sent again. Give the task a lookup, or look at the server and tell "
            "'airflow-mcp state settle' what you find."
        )
        for key, record in changes.doubted():
            if key not in changes.rejected:
                cause = f" {changes.last_losses[key]}" if key in changes.last_losses else ""
                error = MCPOutcomeUnknownError(f"its {record.doubt} may have run. {way_out}{cause}")
                changes.reject(key, error, is_own=False)
        for key, lost in changes.last_losses.items():
            if key not in changes.rejected:
                changes.reject(key, lost, is_own=False)
