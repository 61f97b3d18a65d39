"""
Reads and stores the ledger of a task's writes. ``rules.py`` says what follows from its entries.

The rest of the package relies on this:

1. A write leaves only after its entry is stored as UNKNOWN, and after all earlier tries have been read.
2. An entry is never more hopeful than the truth. A line that is lost leaves UNKNOWN behind.
3. Entries are deleted only once Airflow has confirmed the task's success, or if no write may have run.
   An UNKNOWN write, and the writes of a batch that succeeded with failures, are still kept.
4. An operator's calls are told apart by their arguments, in ``planned.py``. Other calls, made through the
   hook, are known by their tool alone, and are refused on a retry but never replayed.
5. The notes of a try that Airflow has replaced fail, even once the next has ended, so it sends no write.
6. A person's word on an unknown write is a line on a page of its own, after those of the last try.
"""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from airflow_provider_mcp.client.call import CallState, Outcome
from airflow_provider_mcp.compat.channel import airflow_channel, ask_airflow
from airflow_provider_mcp.compat.private import call_at_end, clear_mark, is_resumed, tries_left
from airflow_provider_mcp.secrets.connection import Secrets
from airflow_provider_mcp.secrets.masking import Preview, with_secret_arguments
from airflow_provider_mcp.state.earlier import convert_for
from airflow_provider_mcp.state.journal import Journal
from airflow_provider_mcp.state.task import TaskState
from airflow_provider_mcp.writes.entries import Entries, Entry, hook_key, is_by_hook
from airflow_provider_mcp.writes.planned import Planned, ThisTry, refusal_of_tool
from airflow_provider_mcp.writes.rules import LedgerUnavailable, Tally, has_run

log = logging.getLogger(__name__)

_SHOWN_CHARACTERS = 200


class Ledger:
    def __init__(self, state: TaskState) -> None:
        task, ti = state.context["task"], state.context["ti"]
        once = getattr(task, "once", False) is True
        self.state = state
        may_have_waited = is_resumed(ti) or state.may_be_recreated
        self.now = ThisTry(ti.try_number, clear_mark(ti), once, tries_left(ti) > 0, may_have_waited)
        self._journal = Journal(state, outlasts_success=once)
        self.entries = Entries(self._journal.add)
        # The calls of the operator that is running. A task of the user's may run several in turn.
        self.planned: Planned | None = None
        self._is_read = False
        self._unreadable: Exception | None = None
        # The hook's writes in flight, and whether one of this try may have run.
        self._hook_calls: dict[CallState, str] = {}
        self._has_hook_written = False

    @property
    def calls(self) -> Sequence[CallState]:
        return self.planned.calls if self.planned else ()

    @property
    def has_hook_written(self) -> bool:
        return self._has_hook_written or any(call.may_have_run for call in list(self._hook_calls))

    @property
    def is_unreadable(self) -> bool:
        """Whether earlier tries may have made writes that this one cannot see."""
        return (
            bool(self._unreadable) and self.now.number > 1 and not any(call.idempotent for call in self.calls)
        )

    def open(self) -> None:
        """Read the earlier tries. A fault holds back the task's writes, and not its reads."""
        if self.now.has_past and not self._unreadable:
            with airflow_channel, suppress(LedgerUnavailable):
                self._read()

    def plan(self, planned: Planned, *, is_next_page: bool = False) -> None:
        """A next page of reads takes the place of the one before, of which nothing stays in memory."""
        before = self.planned
        planned.begin(self.entries, self.now, before.keys_before(is_next_page) if before else set())
        self.planned = planned
        for call in planned.calls:
            call.keeper = self

    async def recall(self, conn_id: str) -> None:
        """Give the planned calls what earlier tries have learnt."""
        assert self.planned
        # Even a first try may have been given a write that another index has made.
        if self.state.can_move and not self._is_read and any(call.idempotent is False for call in self.calls):
            await ask_airflow(self._read)
        self.planned.recall(conn_id)

    def refuse_repeat(self, call: CallState, conn_id: str) -> None:
        """Raise if the hook is asked for a tool that an earlier try has written with."""
        if not call.spec.idempotent and (
            key := self.entries.hook_writes.get(hook_key(conn_id, call.spec.tool))
        ):
            call.recall(Outcome.UNKNOWN, self.entries.by_key[key].try_number)
            raise refusal_of_tool(call)

    async def before_sending(self, calls: Sequence[CallState], conn_id: str, secrets: Secrets) -> None:
        """Store the notes of writes, or raise."""
        if calls[0].idempotent:
            return
        if not self._is_read:
            await ask_airflow(self._read)
        entry = Entry(Outcome.UNKNOWN, self.now.number, self.now.series)
        for call in calls:
            hidden = with_secret_arguments(secrets, call.arguments)
            about = call.spec.tool, Preview(call.arguments, hidden, characters=_SHOWN_CHARACTERS).value
            if self.planned and call in self.planned.keys:
                self.planned.add(call, entry, about)
            else:
                self.refuse_repeat(call, conn_id)
                key = f"{hook_key(conn_id, call.spec.tool)}#{self.now.number}.{len(self.entries.by_key)}"
                self._hook_calls[call] = key
                self.entries.add(key, entry, about)
        try:
            await self._journal.flush(confirms=True)
        except Exception as error:
            raise LedgerUnavailable(
                f"the write was not sent, since its note cannot be stored: {error}"
            ) from None

    def note(self, call: CallState) -> None:
        """Add a call's present state, to be stored with the next flush."""
        if key := self._hook_calls.pop(call, None):
            self._has_hook_written |= call.may_have_run
            self.entries.add(key, Entry(call.outcome, self.now.number, self.now.series))
        elif self.planned:
            self.planned.note(call)

    async def save(self, call: CallState) -> None:
        self.note(call)
        await self.flush()

    async def flush(self) -> None:
        """Store what can be stored. The lines stay for the next time, and rule 2 covers their loss."""
        try:
            if not self._is_read and self.entries.by_key:
                await ask_airflow(self._read)
            await self._journal.flush()
        except Exception as error:
            log.warning("The ledger cannot be stored just now: %s", error)

    def close(self) -> None:
        try:
            with airflow_channel:
                if self.entries.by_key:
                    self._read()
                    self._journal.write()
        except Exception as error:
            log.warning("The ledger cannot be stored, so a later try may not learn the outcome: %s", error)

    async def was_reset(self) -> bool:
        with suppress(Exception):
            return await ask_airflow(self.state.was_reset)
        return False

    def writes(self) -> Tally:
        """How the task's writes stand, over all its tries."""
        planned = self.planned
        tally, claimed = (planned.tally(), planned.claimed()) if planned else (Counter[Outcome](), set[str]())
        others = {key: entry for key, entry in list(self.entries.by_key.items()) if key not in claimed}
        tally.update(
            one.outcome for one in others.values() if one.may_have_written and one.series == self.now.series
        )
        if not (planned and planned.digest) and not has_run(tally):
            # Nothing has been sent since the clear, and nothing shows that the calls are other ones now.
            tally.update(entry.outcome for key, entry in self.entries.ran.items() if key in others)
        return Counter({Outcome.UNKNOWN: tally.total() or 1}) if self.is_unreadable else tally

    def _read(self) -> None:
        if self._is_read:
            return
        try:
            if self._unreadable and self.calls:
                raise self._unreadable  # Its calls have been recalled from nothing.
            if self.now.has_past:
                convert_for(self.state, "ledger")
            self.entries.read(
                self._journal.read(is_resumed=self.now.is_resumed), outlasts_success=self.now.once
            )
        except Exception as error:
            self._unreadable = error
            raise LedgerUnavailable(
                f"the write was not sent, since the ledger of the task's tries cannot be read: {error}",
                hides_earlier_tries=self.now.number > 1,
            ) from None
        self._is_read, self._unreadable = True, None
        for key, entry in self.entries.by_key.items():
            if is_by_hook(key) and entry.series == self.now.series and entry.may_have_written:
                if entry.try_number < self.now.number:
                    self.entries.hook_writes[key.rpartition("#")[0] or key] = key
                else:  # This try sent it before it was deferred.
                    self._has_hook_written = True
        call_at_end(self.state.context["task"], ["success"], self._after_success)
        call_at_end(self.state.context["task"], ["failure", "skipped"], self._after_failure)

    def _after_success(self, context: Any) -> None:
        # A try that Airflow has replaced may still get here, while the next one needs the entries.
        if not self._journal.pages or not self.state.is_task_in("success"):
            return
        keys = self.planned.keys.values() if self.planned and self.planned.has_failures else ()
        kept = {key for key in keys if (entry := self.entries.by_key.get(key)) and entry.may_have_written}
        is_needed = kept or self.entries.has_unknown_write or self._journal.has_borrowed
        if is_needed or (self.now.once and has_run(self.writes())):
            self.entries.add_success(kept)
            self._journal.write()
        else:
            self._journal.delete()

    def _after_failure(self, context: Any) -> None:
        if not any(
            entry.may_have_written for entry in (*self.entries.by_key.values(), *self.entries.ran.values())
        ):
            self._journal.delete()
