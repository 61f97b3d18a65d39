"""Sends a page of a sync's changes as a batch, and keeps each write in the state as the ledger would."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace as with_fields
from typing import Any

from msgspec.structs import replace

from airflow_provider_mcp.batches.bulk import UnreadableReply
from airflow_provider_mcp.batches.run import BatchRun
from airflow_provider_mcp.client.call import CallSpec, CallState, Outcome
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConnectionError, MCPError
from airflow_provider_mcp.files.finish import Finished, Finisher
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.failures import reworded
from airflow_provider_mcp.secrets.connection import Secrets
from airflow_provider_mcp.secrets.masking import masked_text
from airflow_provider_mcp.sync.call import Call
from airflow_provider_mcp.sync.changes import Change, Changes
from airflow_provider_mcp.sync.table import Action, Doubt, Record

_IS_GONE = re.compile(r"(?i)not[ _]found|does(?: not|n't) exist|no such|already (?:been )?deleted|\b404\b")

SpecOf = Callable[[Call, Any], CallSpec]


class Page:
    """All its changes have one action. It is the ``Keeper`` of their calls."""

    def __init__(
        self,
        changes: Changes,
        page: list[Change],
        spec_of: SpecOf,
        writes: Counter[Outcome],
        *,
        alone: bool = False,
    ) -> None:
        """``alone`` puts one row in each bulk call."""
        self._changes, self._state, self._writes = changes, changes.state, writes
        self._page, self._action, self._spec_of = page, page[0].action, spec_of
        self._call = changes.calls[self._action]
        bulk = self._call.bulk
        self._run = BatchRun(
            calls=[],
            lanes=changes.lanes,
            finisher=Finisher(is_for_xcom=False),
            on_end=self._end,
            keeper=self,
            bulk=with_fields(bulk, size=1) if bulk and alone else bulk,
            is_failure=self._is_rejected,
        )
        # By index: what the state said before, and what it is to say once the write has finished.
        self._before: list[Record | None] = []
        self._after: list[Record] = []
        self._noted: dict[CallState, int] = {}
        self._indexes: dict[CallState, int] = {}
        self.has_failed_together = False

    async def prepare(self, caller: Caller) -> list[tuple[Change, Any]]:
        """Return the changes that can be sent, with their arguments."""
        faults = {}
        for index, change in enumerate(self._page):
            call = CallState(self._spec_of(self._call, None), keeper=self)
            self._run.calls.append(call)
            self._indexes[call] = index
            try:
                await self._prepare(caller, change, call)
            except MCPArgumentError as error:
                faults[index] = masked_text(str(error), caller.secrets, call.spec.arguments)
        for index, fault in faults.items():
            self._run.fail_unsent(caller, index, fault)
        return [(self._page[index], self._run.calls[index].arguments) for index in self._run.pending()]

    async def send(self, caller: Caller) -> None:
        try:
            await self._run.run(caller)
        finally:
            for call, index in list(self._noted.items()):  # They were cut off.
                lacks_id = self._action is Action.CREATE and call.outcome is Outcome.FINISHED
                self._close(index, Outcome.UNKNOWN if lacks_id else call.outcome)
        await self._state.flush()

    async def before_sending(self, calls: Sequence[CallState], conn_id: str, secrets: Secrets) -> None:
        for call in calls:
            self._noted[call] = index = self._indexes[call]
            self._state.put(self._page[index].key, self._in_doubt(index))
        await self._state.flush()

    def note(self, call: CallState) -> None:
        """What counts is how the call ends, once its result has been read."""

    async def flush(self) -> None:
        await self._state.flush()

    async def save(self, call: CallState) -> None:
        """A job is not kept. If its task is killed, the write is unknown."""

    async def was_reset(self) -> bool:
        return False

    async def _prepare(self, caller: Caller, change: Change, call: CallState) -> None:
        table, bulk = self._state.table, self._call.bulk
        before, row = table.get(change.key), table.row(change.key)
        record_id = before.id if before and change.found is None else change.found
        fields = row.fields if row else before.fields if before else "{}"
        self._before.append(before)
        self._after.append(after := Record(record_id, row.digest if row else None, None, fields))
        values = row.values if row else self._changes.values_of(change.key)[1]
        if self._action is not Action.CREATE and self._call.needs_id and record_id is None:
            raise MCPArgumentError("the record's id is not known. A lookup would find it.")
        built = self._call.built_from(values, None if self._action is Action.CREATE else record_id)
        if self._action is Action.DELETE and (nulls := list(_nulls_in(built))):
            raise MCPArgumentError(
                f"{'.'.join(nulls[0])!r} is null, so the delete could cover other records."
            )
        if row and (update := self._changes.calls.get(Action.UPDATE)):
            after.nulls = list(_nulls_in(built if update is self._call else _built_or_none(update, values)))
        call.spec = replace(call.spec, arguments=bulk.arguments_for(built, {}) if bulk else built)
        await caller.client.prepare(call)
        if self._action is Action.UPDATE and before and before.nulls is not None:
            _refuse_lost_nulls(
                after.nulls or [], before.nulls, bulk.entry_in(call) if bulk else call.arguments
            )

    def _is_rejected(self, index: int) -> bool:
        return self._page[index].key in self._changes.rejected

    def _in_doubt(self, index: int) -> Record:
        before, after = self._before[index], self._after[index]
        if self._action is Action.CREATE:
            return replace(after, doubt=Doubt.UPSERT if self._run.calls[index].idempotent else Doubt.CREATE)
        if self._action is Action.UPDATE:
            # A field is surely null at the server only if it is so whether or not the update has run.
            nulls = before.nulls if before else None
            nulls = nulls and [path for path in nulls if path in (after.nulls or [])]
            return replace(after, digest=None, nulls=nulls)
        assert before
        return replace(before, doubt=Doubt.DELETE, lost_at=None)

    def _end(self, index: int, ending: Finished | MCPError) -> None:
        call, key, before = self._run.calls[index], self._page[index].key, self._before[index]
        if isinstance(ending, Finished):
            try:
                if self._action is Action.CREATE:
                    self._after[index].id = self._call.id_in(ending.value)
            except UnreadableReply as error:
                self._close(index, Outcome.UNKNOWN)
                self._changes.reject(key, error, is_own=False)
                raise
            self._close(index, Outcome.FINISHED)
            return
        # An error for a whole bulk call does not say which of its rows were written, or are missing.
        outcome, is_together = call.outcome, index in self._run.failed_together
        is_repeat = before and before.doubt is Doubt.DELETE
        if is_repeat and outcome is Outcome.FAILED and not is_together and _IS_GONE.search(str(ending)):
            self._close(index, Outcome.FINISHED)  # The delete whose reply was lost has run.
            return
        if before and outcome is Outcome.FAILED and _IS_GONE.search(str(ending)):
            if self._action is Action.DELETE and self._changes.lookup and before.id is not None:
                outcome = Outcome.UNKNOWN  # Someone may have deleted it already, which the lookup shows.
            else:
                hint = "If the record is gone, say so with 'airflow-mcp state settle --gone'. "
                ending = reworded(ending, hint)
        self.has_failed_together |= is_together
        self._close(index, Outcome.UNKNOWN if is_together or outcome is Outcome.FINISHED else outcome)
        if outcome is Outcome.FINISHED:
            self._changes.reject(key, ending, is_own=False)
            self._run.lanes.stopped_by = self._run.lanes.stopped_by or (index, ending)
        elif outcome is Outcome.UNKNOWN or is_together:
            self._changes.last_losses[key] = ending.with_traceback(None)
        else:
            self._changes.reject(
                key, ending, is_own=call.may_have_run or not isinstance(ending, MCPConnectionError)
            )

    def _close(self, index: int, outcome: Outcome) -> None:
        if self._noted.pop(self._run.calls[index], None) is None:
            return
        self._writes[outcome] += 1
        key = self._page[index].key
        if outcome is Outcome.FINISHED:
            self._changes.counts[self._action.counted_as] += 1
            self._state.put(key, None if self._action is Action.DELETE else self._after[index])
        elif outcome is Outcome.UNKNOWN:
            record = self._in_doubt(index)
            self._state.put(key, replace(record, lost_at=time.time() if record.doubt else None))
        elif outcome is Outcome.FAILED and self._action is Action.UPDATE and (before := self._before[index]):
            self._state.put(key, replace(before, digest=None))  # It may have changed some fields first.
        else:
            self._state.put(key, self._before[index])


def _built_or_none(call: Call, row: dict[str, Any]) -> Any:
    try:
        return call.built_from(row, "")
    except MCPArgumentError:
        return None


def _nulls_in(built: Any) -> Iterator[list[str]]:
    for name, value in built.items() if isinstance(built, dict) else ():
        yield from ([name, *path] for path in ([[]] if value is None else _nulls_in(value)))


def _refuse_lost_nulls(now: list[list[str]], before: list[list[str]], sent: Any) -> None:
    for path in (path for path in now if path not in before):
        holder = sent
        for name in path[:-1]:
            holder = holder.get(name) if isinstance(holder, dict) else None
        if not (isinstance(holder, dict) and path[-1] in holder):
            raise MCPArgumentError(
                f"{'.'.join(path)!r} has become null, which the tool does not take, so the server would keep "
                "the old value. Say what stands for none, as in {phone: phone || ''}."
            )
