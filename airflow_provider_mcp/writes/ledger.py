"""
The ledger of a task's writes, over all its tries.

    NOT_RUN --noted, then sent--> UNKNOWN --the tool's result--> FINISHED
       ^                           |   |
       +------------proof----------+   +----the tool's error---> FAILED

    next comes                      FINISHED          UNKNOWN   FAILED    NOT_RUN
    a retry or a reset              kept result       refused   refused   sent
    a clear                         kept result       sent      sent      sent
    a clear after a success         sent, but once    sent      sent      sent

The rest of the package relies on this:

1. A write leaves only after its entry is stored as UNKNOWN, and after all earlier tries have been read.
2. An entry is never more hopeful than the truth. A line that is lost leaves UNKNOWN behind.
3. Entries are deleted only once Airflow has confirmed the task's success, or if no write may have run.
   An UNKNOWN write, and a result that a successful batch could not read, are still kept.
4. An UNKNOWN call whose job goes on is not refused: a retry attaches to the job.
5. An operator's calls are told apart by connection, tool, arguments and shared session. Other calls, made
   through the hook, are known by their tool alone, and are refused on a retry but never replayed.
6. The notes of a try that Airflow has replaced fail, even once the next has ended, so it sends no write.
"""

from __future__ import annotations

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from airflow_provider_mcp.client.call import Answer, CallState, ListedTool, Outcome
from airflow_provider_mcp.compat.channel import airflow_channel, ask_airflow
from airflow_provider_mcp.compat.private import (
    call_at_end,
    clear_mark,
    is_resumed,
    tries_left,
)
from airflow_provider_mcp.exceptions import (
    MCPArgumentError,
    MCPError,
    MCPOutcomeUnknownError,
    MCPToolError,
)
from airflow_provider_mcp.secrets.connection import Secrets
from airflow_provider_mcp.secrets.masking import Preview, with_secret_arguments
from airflow_provider_mcp.state.earlier import convert_for
from airflow_provider_mcp.state.journal import Journal
from airflow_provider_mcp.state.task import TaskState
from airflow_provider_mcp.writes.entries import Entries, Entry
from airflow_provider_mcp.writes.verdicts import (
    ArgumentsChanged,
    LedgerUnavailable,
    ResultNotKept,
    Tally,
    has_run,
)

log = logging.getLogger(__name__)

_SHOWN = 200


class Ledger:
    def __init__(self, state: TaskState) -> None:
        self._task, self._ti = state.context["task"], state.context["ti"]
        self._series, self._try = clear_mark(self._ti), self._ti.try_number
        self.once = getattr(self._task, "once", False) is True
        self._state, self._journal = state, Journal(state, outlasts_success=self.once)
        self._entries = Entries(self._journal.add)
        self._is_read = False
        self._unreadable: Exception | None = None
        # An operator's calls, with their keys as soon as their arguments are known.
        self.calls: Sequence[CallState] = ()
        self._keys: dict[CallState, str] = {}
        self._taken: set[str] = set()
        self._replayed: set[CallState] = set()
        self._seen: Counter[str] = Counter()
        self._digest: str | None = None
        self._is_batch, self._is_resumed = False, is_resumed(self._ti)
        # Whether anything is made of a result. One that nobody is to see is not stored.
        self.needs_results = True
        self._is_failure: Callable[[Answer], bool] = lambda answer: True
        self.keeps_results = bool(getattr(self._task, "pushes_mcp_record", False))
        self.is_in_shared_session = False
        # The finished writes whose results were too large, and those that a batch could not read.
        self.unkept: set[str] = set()
        self.unread: set[str] = set()
        # The hook's writes in flight, whether one may have run, and by tool those of earlier tries.
        self._hook_calls: dict[CallState, str] = {}
        self._has_hook_written = False
        self._earlier_hook_calls: dict[str, str] = {}

    @property
    def how_to_force(self) -> str:
        return f"To send a finished write again, run '{self._state.place.forgetting}' and clear the task."

    def open(self) -> None:
        """Read the earlier tries. A fault holds back the task's writes, and not its reads."""
        if (self._try > 1 or self._is_resumed) and not self._unreadable:
            with airflow_channel, suppress(LedgerUnavailable):
                self._read()

    async def open_for_writes(self) -> None:
        """Even a first try may have been given a write that another index has made."""
        if (
            self._state.can_move
            and not self._is_read
            and any(call.idempotent is False for call in self.calls)
        ):
            await ask_airflow(self._read)

    @property
    def skipped_after_clear(self) -> str | None:
        """A ledger can outlive a success, so a clear that sends nothing always says so."""
        entries = [self._entries.by_key[self._keys[call]] for call in self.calls if call in self._replayed]
        if not entries:
            return None
        what = "The write was" if len(self.calls) == 1 else f"{len(entries)} of {len(self.calls)} writes were"
        return f"{what} not sent again, having finished in try {entries[0].try_number}. {self.how_to_force}"

    def expect(
        self, calls: Sequence[CallState], is_failure: Callable[[Answer], bool], *, is_batch: bool = False
    ) -> None:
        """``is_failure`` says whether the task, as it is written now, takes a kept answer for a failure."""
        # A task of the user's may run several operators, and the same one twice.
        self._seen.update(key.partition(".")[0] for key in self._keys.values() if key not in self._taken)
        self._taken.update(self._keys.values())
        self.calls, self._is_failure, self._is_batch = calls, is_failure, is_batch
        self.keeps_results = True
        for call in calls:
            call.save, call.was_reset = self.save, self._was_reset

    def recall(self, conn_id: str, session_id: str | None) -> None:
        """
        Give the expected calls what earlier tries have learnt.

        It is called before they are prepared, so that a kept result needs no server, and again after.
        """
        self.is_in_shared_session = session_id is not None
        if not self._is_batch and self._recall_job(self.calls[0]):
            return
        for call in self.calls:
            if call.arguments is None and (kept := self._entries.tools.get(call.spec.tool)):
                with suppress(MCPArgumentError):
                    call.arguments = kept.preparer.prepare(call.spec.arguments)
                    call.idempotent = call.spec.is_idempotent(kept.tool)
        if any(call.arguments is None for call in self.calls):
            return
        if all(call.idempotent for call in self.calls) and not (self._entries.by_key or self._may_retry):
            return
        self._digest = _digest([call.arguments for call in self.calls])
        seen, session = self._seen.copy(), f"@{_digest(session_id)[:8]}" if session_id else ""
        # A clear opens a new shared session, and once=True must hold even so.
        of_any_session = {key.partition("@")[0]: key for key in self._entries.by_key if self.once}
        for index, call in enumerate(self.calls):
            name = _digest([conn_id, call.spec.tool, call.arguments])[:20]
            seen[name] += 1  # A batch may hold the same call twice.
            keys = [f"{name}.{seen[name]}{session}", of_any_session.get(f"{name}.{seen[name]}", "")]
            if self._digest == self._entries.indexed_input:
                keys.append(f"item {index}")
            elif not self._is_batch:
                keys.append(self._earlier_hook_calls.get(_hook_key(conn_id, call), ""))
            self._keys[call] = key = next((key for key in keys if self._standing(key)), keys[0])
            if call.earlier_try is None and (entry := self._standing(key)):
                self._restore(call, entry)
        self._refuse_changed_arguments()

    def parsed_result(self, call: CallState) -> tuple[Any, list[dict[str, Any]]] | None:
        """The value and the files of a call that has finished, if they are kept in place of its answer."""
        entry = self._entries.by_key.get(self._keys.get(call, ""))
        if entry is None or call.earlier_try is None:
            return None
        return (None, []) if entry.is_accepted and not self.needs_results else entry.parsed

    def kept_tool(self, name: str) -> ListedTool | None:
        """The definition that was noted with a call. A retry that replays it lists no tools."""
        return self._entries.tools.get(name)

    def refusal(self, call: CallState) -> MCPError:
        """The error for a call that an earlier try has made, and of which no answer is kept."""
        earlier = f"try {call.earlier_try} of this task has already sent this call"
        if call.outcome is Outcome.FINISHED:
            return ResultNotKept(
                f"{earlier}, and it finished, but its result was {self.why_unkept}. It is not sent again. "
                "If the result is not needed, mark the task as a success."
            )
        if call.outcome is Outcome.FAILED:
            return MCPToolError(f"{earlier}, and the tool reported a failure.")
        return MCPOutcomeUnknownError(f"{earlier}.")

    @property
    def why_unkept(self) -> str:
        is_private = not self.needs_results or any(
            entry.is_accepted for entry in self._entries.by_key.values()
        )
        return "not kept, since do_xcom_push was off" if is_private else "too large to keep"

    def refuse_repeat(self, call: CallState, conn_id: str) -> None:
        """Raise if the hook is asked for a tool that an earlier try has written with."""
        if not call.spec.idempotent and (key := self._earlier_hook_calls.get(_hook_key(conn_id, call))):
            call.outcome, call.earlier_try = Outcome.UNKNOWN, self._entries.by_key[key].try_number
            raise self.refusal(call)

    async def before_sending(self, call: CallState, conn_id: str, secrets: Secrets) -> None:
        """Store the note of a write, or raise."""
        if not self._is_read:
            await ask_airflow(self._read)
        if (key := self._keys.get(call)) is None:
            self.refuse_repeat(call, conn_id)
            key = self._hook_calls[call] = (
                f"{_hook_key(conn_id, call)}#{self._try}.{len(self._entries.by_key)}"
            )
        shown = Preview(
            call.arguments, with_secret_arguments(secrets, call.arguments), characters=_SHOWN
        ).value
        self._add(call, key, Entry(Outcome.UNKNOWN, self._try, self._series), (call.spec.tool, shown))
        try:
            await self._journal.flush(confirms=True)
        except Exception as error:
            raise LedgerUnavailable(
                f"the write was not sent, since its note cannot be stored: {error}"
            ) from None

    def note(self, call: CallState, *, is_accepted: bool = False) -> None:
        """
        Add a call's present state, to be stored with the next flush.

        A read is noted only to spare a retry work: for its job, or in a batch once it ``is_accepted``.
        """
        if key := self._hook_calls.pop(call, None):
            self._has_hook_written |= call.may_have_run
            self._entries.add(key, Entry(call.outcome, self._try, self._series))
            return
        if (key := self._keys.get(call)) is None:
            return
        outcome, before = call.outcome, self._entries.by_key.get(key)
        is_unread = self._is_batch and outcome is Outcome.FINISHED and not (is_accepted or call.idempotent)
        (self.unread.add if is_unread else self.unread.discard)(key)
        if call.idempotent and not (self._may_retry and (call.has_job or (is_accepted and self._is_batch))):
            outcome = Outcome.NOT_RUN
        if outcome is Outcome.NOT_RUN and not self._standing(key):
            return
        is_done_with = is_accepted and not self.needs_results and not (before and before.is_accepted)
        if outcome is not Outcome.UNKNOWN and before and before.outcome is outcome and not is_done_with:
            return
        # A vendor's job is found again from the answer that started it, by the JobPolling of that day.
        handle = call.handle if call.has_job and not call.answer else None
        is_kept = outcome is Outcome.UNKNOWN or (self.needs_results and outcome is not Outcome.NOT_RUN)
        answer = call.answer if is_kept else None
        fields = (not call.idempotent, answer, handle, call.is_job_left, call.lost_job, is_done_with)
        self._add(call, key, Entry(outcome, self._try, self._series, *fields))

    async def save(self, call: CallState) -> None:
        self.note(call)
        await self.flush()

    async def flush(self) -> None:
        """Store what can be stored. The lines stay for the next time, and rule 2 covers their loss."""
        try:
            if not self._is_read and self._entries.by_key:
                await ask_airflow(self._read)
            await self._journal.flush()
        except Exception as error:
            log.warning("The ledger cannot be stored just now: %s", error)

    def close(self) -> None:
        try:
            with airflow_channel:
                if self._entries.by_key:
                    self._read()
                    self._journal.write()
        except Exception as error:
            log.warning("The ledger cannot be stored, so a later try may not learn the outcome: %s", error)

    @property
    def has_hook_written(self) -> bool:
        return self._has_hook_written or any(call.may_have_run for call in list(self._hook_calls))

    @property
    def is_unreadable(self) -> bool:
        """Whether earlier tries may have made writes that this one cannot see."""
        return bool(self._unreadable) and self._try > 1 and not any(call.idempotent for call in self.calls)

    def writes(self) -> Tally:
        """How the task's writes stand, over all its tries."""
        tally: Tally = Counter()
        for call in self.calls:
            earlier = None if call.may_have_run else self._entries.ran.get(self._keys.get(call, ""))
            if earlier or call.idempotent is False:
                tally[earlier.outcome if earlier else call.outcome] += 1
        claimed, entries = set(self._keys.values()), list(self._entries.by_key.items())
        if self._is_resumed and not claimed:  # The call has ended before it was matched with its entry.
            claimed = {key for key, entry in entries if self._is_of_job(key, entry, is_resumed=True)}
        others = {key: entry for key, entry in entries if key not in claimed}
        present = [entry for entry in others.values() if entry.is_write and entry.series == self._series]
        tally.update(entry.outcome for entry in present if entry.outcome is not Outcome.NOT_RUN)
        if self._digest is None and not has_run(tally):
            # Nothing has been sent since the clear, and nothing shows that the calls are other ones now.
            tally.update(entry.outcome for key, entry in self._entries.ran.items() if key in others)
        if self.is_unreadable:
            return Counter({Outcome.UNKNOWN: tally.total() or 1})
        return tally

    @property
    def is_replaced(self) -> bool:
        return self._state.is_replaced

    def ask_if_replaced(self) -> bool:
        """``is_replaced`` knows only what the last note has shown."""
        if not self.is_replaced:
            with airflow_channel, suppress(Exception):
                self._state.confirm()
        return self.is_replaced

    async def _was_reset(self) -> bool:
        with suppress(Exception):
            return await ask_airflow(self._state.was_reset)
        return False

    @property
    def _may_retry(self) -> bool:
        return tries_left(self._ti) > 0

    def _read(self) -> None:
        if self._is_read:
            return
        try:
            if self._unreadable and self.calls:
                raise self._unreadable  # Its calls have been recalled from nothing.
            if self._try > 1 or self._is_resumed:
                convert_for(self._state, "ledger")
            self._entries.read(self._journal.read(is_resumed=self._is_resumed), outlasts_success=self.once)
        except Exception as error:
            self._unreadable = error
            raise LedgerUnavailable(
                f"the write was not sent, since the ledger of the task's tries cannot be read: {error}",
                hides_earlier_tries=self._try > 1,
            ) from None
        self._is_read, self._unreadable = True, None
        for key, entry in self._entries.by_key.items():
            if key.startswith("tool ") and entry.series == self._series and self._standing(key):
                if entry.try_number < self._try:
                    self._earlier_hook_calls[key.rpartition("#")[0] or key] = key
                else:  # This try sent it before it was deferred.
                    self._has_hook_written = True
        call_at_end(self._task, ["success"], self._after_success)
        call_at_end(self._task, ["failure", "skipped"], self._after_failure)

    def _standing(self, key: str) -> Entry | None:
        """The entry, if it binds this try."""
        entry = self._entries.by_key.get(key)
        if entry is None or entry.outcome is Outcome.NOT_RUN:
            return None
        if entry.series == self._series:
            return entry
        outlasts_clear = entry.outcome is Outcome.FINISHED or entry.is_job_left
        # A mended JobPolling may find the job, and a mended fail_if may show that the write did not fail.
        outlasts_clear |= entry.lost_job is not None
        outlasts_clear |= entry.outcome is Outcome.FAILED and entry.answer is not None
        return entry if entry.is_write and outlasts_clear else None

    def _restore(self, call: CallState, entry: Entry) -> None:
        is_cleared = entry.series != self._series
        if entry.outcome is Outcome.FAILED and is_cleared and entry.answer and self._is_failure(entry.answer):
            return
        if entry.lost_job and not _names_another_job(call, entry):
            if is_cleared:
                return
            entry = replace(entry, answer=None)
        # An entry that is kept as parsed may not say that it is a read.
        is_read = not entry.is_write or (
            call.idempotent and not entry.answer and entry.outcome is Outcome.FINISHED
        )
        if is_read or call.spec.idempotent:
            is_useful = entry.has_job or (
                entry.outcome is Outcome.FINISHED
                and (entry.answer or entry.parsed or (entry.is_accepted and not self.needs_results))
            )
            if not is_useful or (is_cleared and not entry.answer):
                return
        call.outcome, call.earlier_try = entry.outcome, entry.try_number
        call.answer, call.handle = entry.answer, call.handle or entry.handle
        call.idempotent = bool(is_read or call.spec.idempotent)
        if is_cleared and entry.outcome is Outcome.FINISHED and not call.idempotent:
            self._replayed.add(call)

    def _recall_job(self, call: CallState) -> bool:
        """Templates may render otherwise now, so a task's one job is found without its arguments."""
        if call in self._keys:
            return False
        for key, entry in self._entries.by_key.items():
            if self._is_of_job(key, entry, is_resumed=call.handle is not None):
                self._keys[call] = key
                if entry.has_job:
                    self._restore(call, entry)
                return True
        if call.handle:
            self._keys[call] = "job"
        return call.handle is not None

    def _is_of_job(self, key: str, entry: Entry, *, is_resumed: bool) -> bool:
        is_own = is_resumed and entry.try_number == self._try and not key.startswith("tool ")
        return entry.series == self._series and (entry.has_job or is_own) and key not in self._taken

    def _refuse_changed_arguments(self) -> None:
        if all(call.spec.idempotent for call in self.calls):
            return
        claimed = set(self._keys.values())
        earlier = [
            entry
            for key in self._entries.by_key
            if key not in claimed and not key.startswith("tool ") and (entry := self._standing(key))
            if entry.is_write and entry.series == self._series and entry.try_number < self._try
        ]
        if self._entries.inputs.get(self._series, self._digest) != self._digest:
            standing = filter(None, map(self._standing, self._keys.values()))
            earlier += [entry for entry in standing if entry.is_write and entry.series == self._series]
        if earlier and not all(call.idempotent for call in self.calls):
            raise ArgumentsChanged(
                f"the arguments have changed since try {earlier[0].try_number} sent a write, so nothing is "
                "sent now. The connection, the tool and the shared session count too. To let "
                "retries go on, use no template that differs between tries."
            )

    def _add(self, call: CallState, key: str, entry: Entry, about: tuple[str, Any] | None = None) -> None:
        if call.listed and call.save:
            self._entries.add_tool(call.listed)
        if self._digest:
            self._entries.add_input(self._series, self._digest)
        is_whole = self._entries.add(key, entry, about)
        is_withheld = entry.outcome is Outcome.FINISHED and not (entry.answer or entry.is_accepted)
        (self.unkept.add if entry.is_write and (is_withheld or not is_whole) else self.unkept.discard)(key)

    def _after_success(self, context: Any) -> None:
        # A try that Airflow has replaced may still get here, while the next one needs the entries.
        if not self._journal.pages or not self._state.is_task_in("success"):
            return
        is_needed = self.unread or self._entries.has_unknown_write or self._journal.has_borrowed
        if is_needed or (self.once and has_run(self.writes())):
            self._entries.add_success(self.unread)
            self._journal.write()
        else:
            self._journal.delete()

    def _after_failure(self, context: Any) -> None:
        entries = [*self._entries.by_key.values(), *self._entries.ran.values()]
        if not any(entry.is_write and entry.outcome is not Outcome.NOT_RUN for entry in entries):
            self._journal.delete()


def _names_another_job(call: CallState, entry: Entry) -> bool:
    if not (call.spec.job and entry.answer):
        return False
    return call.spec.job.handle(entry.answer.read(call.spec).value).id != entry.lost_job


def _hook_key(conn_id: str, call: CallState) -> str:
    return f"tool {conn_id}/{call.spec.tool}"


def _digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()
