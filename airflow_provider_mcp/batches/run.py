"""Takes a list of calls to their ends: recalled, reused, sent alone or in bulk, or found by a lookup."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from airflow_provider_mcp.batches.bulk import Bulk, UnreadableReply
from airflow_provider_mcp.batches.lanes import Lanes
from airflow_provider_mcp.batches.reuse import Reuse
from airflow_provider_mcp.client.call import Answer, CallState, Keeper, Outcome, Stage
from airflow_provider_mcp.exceptions import (
    MCPArgumentError,
    MCPError,
    MCPOutcomeUnknownError,
    MCPOutputError,
    MCPToolError,
)
from airflow_provider_mcp.files.finish import Finished, Finisher
from airflow_provider_mcp.hooks.caller import Caller, KeptValue
from airflow_provider_mcp.hooks.lookup import Settler
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.tool_result import ToolResult, text_holder
from airflow_provider_mcp.secrets.masking import masked_text
from airflow_provider_mcp.state.store import digest

_KEPT_REASON = 300


@dataclass(kw_only=True)
class BatchRun:
    calls: list[CallState]
    lanes: Lanes
    finisher: Finisher
    # Hears of each call's end, by its index. A lookup may later turn a failure into a success.
    on_end: Callable[[int, Finished | MCPError], None]
    keeper: Keeper | None = None
    bulk: Bulk | None = None
    reuse: Reuse | None = None
    # Whether a call's error counts towards max_failures. It does not if the write will yet be settled.
    is_failure: Callable[[int], bool] = lambda index: True
    # The index of the first call among all those of the task.
    offset: int = 0
    finished: set[int] = field(default_factory=set)
    failures: dict[int, MCPError] = field(default_factory=dict)
    reused: int = 0
    # The rows of the bulk writes that failed as a whole.
    failed_together: set[int] = field(default_factory=set)

    def pending(self) -> list[int]:
        return [n for n in range(len(self.calls)) if n not in self.finished and n not in self.failures]

    async def recall(self, caller: Caller) -> None:
        """End the calls that earlier tries have settled. Their failures stop no other call."""
        await caller.recall()
        for index in self.pending():
            if self.calls[index].is_settled:
                await self._call(caller, index)

    def fail_unsent(self, caller: Caller, index: int, fault: str) -> None:
        self.calls[index].arguments = None
        self._end(index, self._worded(caller, index, MCPArgumentError(fault)))

    async def run(self, caller: Caller) -> None:
        """Send the calls that are pending. They must have been prepared."""
        pending = self.pending()
        if self.reuse:
            # The first of equal calls goes ahead, and the others take its result.
            with caller.scope(self.calls[0]).failures():
                keys = {n: self.reuse.key_of(self.calls[n]) for n in reversed(pending)}
            firsts = sorted({key: n for n, key in keys.items()}.values())
            await self._send(caller, [n for n in firsts if not await self._reuse(caller, n)])
            pending = [n for n in self.pending() if self.lanes.is_stopped or not await self._reuse(caller, n)]
        await self._send(caller, pending)

    async def settle(self, caller: Caller, settler: Settler, *, may_defer: Callable[[], bool]) -> None:
        """Search for the writes whose replies were lost, and send those again that are not found."""
        given_up: set[int] = set()
        while lost := [n for n in sorted(self.failures) if self.calls[n].is_lost and n not in given_up]:
            for index in lost:
                settler.note_loss(self.calls[index])
            if self.lanes.is_stopped or not await settler.wait(may_defer=may_defer()):
                return
            searches = Counter(map(partial(self._search_of, settler), self.calls))
            await self.lanes.run(caller, lost, partial(self._look_up, caller, settler, searches), self._flush)
            given_up.update(self.failures)
            for index in self.pending():
                with caller.scope(self.calls[index]).failures():
                    await caller.client.prepare(self.calls[index])
            await self.run(caller)

    async def _send(self, caller: Caller, indexes: list[int]) -> None:
        # One bad row may have failed a whole call, and would fail it again.
        size = self.bulk.size if self.bulk and self.failed_together.isdisjoint(indexes) else 1
        units = [indexes[start : start + size] for start in range(0, len(indexes), size)]
        await self.lanes.run(caller, units, partial(self._send_unit, caller), self._flush)

    async def _send_unit(self, caller: Caller, indexes: list[int]) -> None:
        call = self.calls[index := indexes[0]]
        call.started = time.time()
        await (self._carry(caller, indexes, self.bulk) if self.bulk else self._call(caller, index))
        index = next((n for n in indexes if n in self.failures), index)
        is_lost = index in self.failures and call.outcome is Outcome.UNKNOWN and not self.is_failure(index)
        self.lanes.judge(self.offset + index, self.failures.get(index), is_lost=is_lost)

    async def _flush(self) -> None:
        if self.keeper:
            await self.keeper.flush()
        if self.reuse and self.reuse.is_due:
            self.reuse.store()

    async def _call(self, caller: Caller, index: int) -> None:
        call = self.calls[index]
        ending: Finished | MCPError
        try:
            result = await caller.call_among_many(call)
            if self.bulk and call.place:
                value = (await self._finish(caller, CallState(call.spec, stage=Stage.SENT), result)).value
                with caller.scope(call).failures():
                    results = self.bulk.results_in(value, call.place[1], only_reads=call.only_reads)
                ending = self._row_ending(caller, index, results[call.place[0]])
            else:
                ending = await self._finish(caller, call, result)
                if self.reuse and call.listed and call.answer:
                    self.reuse.add(self.reuse.key_of(call), [call.answer.result, call.answer.masked])
        except KeptValue as kept:
            ending = self.finisher.fit_kept(*kept.args)
        except MCPError as error:
            ending = error
        self._end(index, ending)

    async def _carry(self, caller: Caller, indexes: list[int], bulk: Bulk) -> None:
        calls = [self.calls[index] for index in indexes]
        carrier = bulk.carrier_of(calls)
        try:
            finished = await self._finish(caller, carrier, await caller.call_among_many(carrier))
            with caller.scope(carrier).failures():
                results = bulk.results_in(finished.value, len(calls), only_reads=carrier.only_reads)
        except MCPError as fault:
            error: MCPError = fault
            # Such an error does not say which of the rows were written.
            is_unknown = carrier.outcome is Outcome.FAILED and not carrier.only_reads and len(calls) > 1
            if is_unknown:
                said = "one error came for all the rows of a call, so some may have been written."
                error = MCPOutcomeUnknownError(f"{said} If none was, say so with retry_if. {fault}")
                self.failed_together.update(indexes)
            for place, (index, call) in enumerate(zip(indexes, calls, strict=True)):
                if carrier.may_have_run:
                    call.advance(Stage.SENT)
                if carrier.outcome is Outcome.FINISHED:  # Once the task is mended, it reads the answer.
                    call.advance(Stage.ANSWERED)
                    call.answer, call.place = carrier.answer, (place, len(calls))
                elif carrier.outcome is Outcome.FAILED and not is_unknown:
                    call.advance(Stage.FAILED)
                    call.reason = str(error).partition(": ")[2][:_KEPT_REASON]
                self._end(index, error)
            return
        for index, call, result in zip(indexes, calls, results, strict=True):
            call.masked = carrier.masked
            ending = self._row_ending(caller, index, result, finished.files if call is calls[0] else [])
            if self.reuse and isinstance(ending, Finished):
                self.reuse.add(self.reuse.key_of(call), result)
            self._end(index, ending)

    def _row_ending(self, caller: Caller, index: int, result: Any, files: Any = ()) -> Finished | MCPError:
        assert self.bulk
        call = self.calls[index]
        if not call.may_have_run:
            call.advance(Stage.SENT)
        call.advance(Stage.ANSWERED)
        try:
            has_failed = self.bulk.has_failed(result, call)
        except MCPOutputError as error:
            return self._worded(caller, index, UnreadableReply(str(error)))
        call.answer = call.place = None
        if has_failed:
            call.advance(Stage.FAILED)
            call.reason = masked_text(show(result, _KEPT_REASON), caller.secrets, call.arguments)
            return self._worded(caller, index, MCPToolError(f"it rejected the row: {show(result, 1000)}"))
        call.advance(Stage.ACCEPTED)
        call.parsed = result, list(files)
        return self.finisher.fit_kept(*call.parsed)

    async def _reuse(self, caller: Caller, index: int) -> bool:
        assert self.reuse
        call = self.calls[index]
        if not (call.listed and (kept := self.reuse.get(self.reuse.key_of(call)))):
            return False
        ending: Finished | MCPError | None = None
        if self.bulk:
            ending = self._row_ending(caller, index, kept[0])
        else:
            call.advance(Stage.SENT)
            call.answer = Answer(call.listed, kept[0][0], masked=kept[0][1])
            caller.tell_of_masking(call)
            with suppress(MCPError):
                ending = await self._finish(caller, call, call.answer.read(call.spec))
        call.answer = call.parsed = None
        if not isinstance(ending, Finished):  # The task reads results otherwise now.
            call.start_over()
            return False
        self.reused += 1
        self._end(index, ending)
        return True

    async def _look_up(self, caller: Caller, settler: Settler, searches: Counter[str], index: int) -> None:
        call = self.calls[index]
        try:
            if (search := self._search_of(settler, call)) and searches[search] > 1:
                said = "its reply was lost, and the lookup cannot tell it from another item of the batch."
                raise self._worded(caller, index, MCPOutcomeUnknownError(said))
            found = await settler.settle(caller, call, self._searched_by(call))
        except MCPError as error:
            self.failures[index] = error.with_traceback(None)
            self.on_end(index, error)
            return
        del self.failures[index]
        self.lanes.ended -= 1
        if found is not None:
            self._end(index, self.finisher.fit_kept(found, []))

    def _searched_by(self, call: CallState) -> Any:
        entry = self.bulk.entry_in(call) if self.bulk else None
        return {**(call.arguments or {}), **(entry if isinstance(entry, dict) else {})}

    def _search_of(self, settler: Settler, call: CallState) -> str:
        with suppress(MCPError):
            if call.arguments is not None:
                return digest(settler.lookup.call_for(self._searched_by(call)).spec.arguments)
        return ""

    async def _finish(self, caller: Caller, call: CallState, result: ToolResult) -> Finished:
        finisher = self.finisher.for_reply if self.bulk else self.finisher
        with caller.scope(call).failures():
            if all(map(text_holder, result.content)):
                return finisher.finish(call, result)
            return await asyncio.to_thread(finisher.finish, call, result)

    def _worded(self, caller: Caller, index: int, fault: MCPError) -> MCPError:
        try:
            with caller.scope(self.calls[index]).failures():
                raise fault
        except MCPError as error:
            return error

    def _end(self, index: int, ending: Finished | MCPError) -> None:
        call = self.calls[index]
        if self.keeper and (call.answer or call.parsed or call.reason):
            self.keeper.note(call)
        # The value is all that is needed now, and may be far smaller.
        call.parsed, call.answer = None, call.answer if call.outcome is Outcome.UNKNOWN else None
        self.lanes.ended += 1
        try:
            self.on_end(index, ending)
        except MCPError as error:
            ending = error
        if isinstance(ending, Finished):
            self.finished.add(index)
            return
        self.failures[index] = ending.with_traceback(None)
        # Where no failure is allowed, those of earlier tries do not count: a retry is for the other calls.
        is_own = bool(self.lanes.max_failures) or call.earlier_try is None
        self.lanes.failed += is_own and self.is_failure(index)
