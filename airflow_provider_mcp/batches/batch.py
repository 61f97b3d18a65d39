"""
All the items of a task.

Reads are taken a page at a time, so that memory stays flat. Writes are one page, since the ledger must see
all their arguments before it lets one leave.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from airflow_provider_mcp.batches.bulk import Bulk
from airflow_provider_mcp.batches.items import Ending, Failure, Item
from airflow_provider_mcp.batches.lanes import Lanes
from airflow_provider_mcp.batches.reuse import Reuse
from airflow_provider_mcp.batches.run import BatchRun
from airflow_provider_mcp.client.call import CallSpec, CallState, Outcome
from airflow_provider_mcp.exceptions import (
    MCPArgumentError,
    MCPConnectionError,
    MCPError,
    MCPOutcomeUnknownError,
)
from airflow_provider_mcp.files.finish import Finished, Finisher
from airflow_provider_mcp.files.spool import Spool
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.lookup import Settler
from airflow_provider_mcp.secrets.masking import masked_text
from airflow_provider_mcp.writes.ledger import Ledger
from airflow_provider_mcp.writes.planned import PlannedBatch

PAGE_ITEMS = 2000
_SHOWN_FAULTS = 10
_MAX_MESSAGE = 1000

Indexed = tuple[int, MCPError]


@dataclass(kw_only=True)
class Batch:
    items: list[Item] | Spool[Item]
    endings: list[Ending] | Spool[Ending]
    spec_of: Callable[[int, Any], CallSpec]
    # Stands for all the calls in errors and in the record.
    summary: CallState
    lanes: Lanes
    finisher: Finisher
    ledger: Ledger | None
    needs_results: bool
    collects: bool
    bulk: Bulk | None = None
    reuse: Reuse | None = None
    settler: Settler | None = None
    # What the pages have come to.
    succeeded: int = 0
    failed: int = 0
    resumed: int = 0
    reused: int = 0
    may_have_run: bool = False
    first_failure: Indexed | None = None
    # The failures that are not their item's own: a write that may have run, or a call that never did.
    unsettled: int = 0
    first_unsettled: Indexed | None = None
    # The failures of earlier tries, by index.
    inherited: set[int] = field(default_factory=set)
    first_arguments: list[Any] = field(default_factory=list)
    files: dict[int, list[dict[str, Any]]] = field(default_factory=dict)
    _run: BatchRun | None = None

    def open(self) -> None:
        """Before the connection is read, so that its errors are worded in the light of the ledger."""
        if len(self.items) <= self._page_items:
            self._open_page(0, len(self.items))

    async def send(self, caller: Caller) -> None:
        size = len(self.items)
        if not self._run:
            with caller.scope(self.summary).failures():
                size = await self._page_size(caller)
                if size < len(self.items) and not self.collects:
                    await self.prepare_all(caller, lambda item: None)
        for start in range(0, len(self.items), size):
            run = self._run or self._open_page(start, size)
            with caller.scope(self.summary).failures():
                await run.recall(caller)
                await self._prepare(caller, run)
                await run.recall(caller)
                if self.settler and run.pending():
                    await self.settler.lookup.check(caller)
            self.first_arguments = self.first_arguments or [call.arguments for call in run.calls]
            await run.run(caller)
            if self.settler:
                await run.settle(caller, self.settler, may_defer=self._keeps_all_results)
            self.close_page()
            if self.lanes.is_stopped:
                break

    async def prepare_all(self, caller: Caller, take: Callable[[Item], None]) -> None:
        """Give ``take`` each item with the arguments that would be sent."""
        faults: list[str] = []
        for index, item in enumerate(self.items):
            call = CallState(self.spec_of(index, item.arguments))
            fault = await self._fault_of(caller, index, call, faults)
            take(Item(item.row, call.arguments, fault))
        _refuse(faults)

    def close_page(self) -> None:
        if (run := self._run) is None:
            return
        self._run = None
        for index in run.pending():
            # A write that was cut off has no error of its own, and is the one that a person must look at.
            if run.calls[index].outcome is Outcome.UNKNOWN and run.calls[index].may_have_written:
                said = "The call was under way when the batch stopped, and may have run."
                self.endings[run.offset + index] = Failure(MCPOutcomeUnknownError.__name__, said)
                self.failed += 1
        for index, error in sorted(run.failures.items()):
            call, found = run.calls[index], (run.offset + index, error)
            self.first_failure = self.first_failure or found
            self.inherited.update([found[0]] * (call.earlier_try is not None))
            if (call.outcome is Outcome.UNKNOWN and call.may_have_written) or (
                not call.may_have_run and isinstance(error, MCPConnectionError)
            ):
                self.unsettled, self.first_unsettled = self.unsettled + 1, self.first_unsettled or found
        self.succeeded += len(run.finished)
        self.failed += len(run.failures)
        self.reused += run.reused
        self.resumed += sum(run.calls[index].earlier_try is not None for index in run.finished)
        self.may_have_run |= any(call.may_have_run for call in run.calls)
        summary = self.summary
        summary.masked.update(*(call.masked for call in run.calls))
        if known := next((call for call in run.calls if call.server), next(iter(run.calls), None)):
            summary.server, summary.protocol = known.server, known.protocol
            summary.idempotent = known.idempotent

    def counts(self) -> dict[str, Any]:
        durations = self.lanes.durations
        return {
            "total": len(self.items),
            "succeeded": self.succeeded,
            "failed": self.failed,
            "unfinished": len(self.items) - self.succeeded - self.failed,
            "resumed": self.resumed,
            "median_duration": round(statistics.median(durations), 4) if durations else None,
        } | ({"reused": self.reused} if self.reuse else {})

    def ends(self) -> Iterator[tuple[Item, Ending]]:
        return ((item, self.endings[index]) for index, item in enumerate(self.items))

    def failures(self) -> Iterator[tuple[int, Item, Failure]]:
        for index in range(len(self.items) if self.failed else 0):
            if isinstance(ending := self.endings[index], Failure):
                yield index, self.items[index], ending

    @property
    def has_only_invalid_items(self) -> bool:
        return not self.succeeded and all(one.type == "MCPArgumentError" for _, _, one in self.failures())

    @property
    def _page_items(self) -> int:
        # Lanes fall idle at the end of each page.
        return max(PAGE_ITEMS, self.lanes.concurrency * max(20, 2 * self.bulk.size if self.bulk else 0))

    async def _page_size(self, caller: Caller) -> int:
        if self.ledger and any(entry.is_write for entry in self.ledger.entries.by_key.values()):
            return len(self.items)
        listed = await caller.client.find(self.summary.spec.tool)
        return self._page_items if self.summary.spec.is_idempotent(listed.tool) else len(self.items)

    def _open_page(self, start: int, size: int) -> BatchRun:
        indexes = range(start, min(start + size, len(self.items)))
        calls = [CallState(self.spec_of(index, self.items[index].arguments)) for index in indexes]
        self._run = BatchRun(
            calls=calls,
            lanes=self.lanes,
            finisher=self.finisher,
            on_end=partial(self._keep, calls, start),
            keeper=self.ledger,
            bulk=self.bulk,
            reuse=self.reuse,
            is_failure=lambda index: not (self.settler and calls[index].is_lost),
            offset=start,
        )
        if self.ledger:
            planned = PlannedBatch(calls, needs_results=self.needs_results)
            planned.invalid.update(call for call in calls if call.spec.arguments is None)
            self.ledger.plan(planned, is_next_page=start > 0)
        return self._run

    def _keep(self, calls: list[CallState], start: int, index: int, ending: Finished | MCPError) -> None:
        if isinstance(ending, MCPError):
            has_written = calls[index].may_have_written and calls[index].outcome is not Outcome.FAILED
            self.endings[start + index] = Failure(
                type(ending).__name__, str(ending)[:_MAX_MESSAGE], has_written
            )
            return
        self.endings[start + index] = ending
        if ending.files:
            self.files[start + index] = ending.files

    def _keeps_all_results(self) -> bool:
        """A deferral would lose those that the ledger has had no room for."""
        return not (self.ledger and self.ledger.planned and self.ledger.planned.unkept)

    async def _prepare(self, caller: Caller, run: BatchRun) -> None:
        faults: list[str] = []
        for index in run.pending():
            call = run.calls[index]
            if fault := await self._fault_of(caller, run.offset + index, call, faults):
                if not self.collects:
                    continue
                if self.ledger and self.ledger.planned:
                    self.ledger.planned.invalid.add(call)
                run.fail_unsent(caller, index, fault)
        _refuse(faults)

    async def _fault_of(self, caller: Caller, index: int, call: CallState, faults: list[str]) -> str | None:
        """Prepare the call. A fault that is not collected is added to ``faults``."""
        given = call.spec.arguments
        try:
            if not isinstance(given, Mapping):
                said = f"it must be an object of arguments, got a {type(given).__name__}."
                raise MCPArgumentError(self.items[index].fault or said)
            await caller.client.prepare(call)
        except MCPArgumentError as error:
            fault = masked_text(str(error), caller.secrets, given)
            if not self.collects:
                faults.append(f"\n  item {index}: {fault}")
                _refuse(faults * (len(faults) == _SHOWN_FAULTS))
            return fault
        return None


def _refuse(faults: list[str]) -> None:
    if faults:
        raise MCPArgumentError(
            "nothing was sent, since the arguments are wrong. on_error='collect' would send the other "
            f"items:{''.join(faults)}"
        )
