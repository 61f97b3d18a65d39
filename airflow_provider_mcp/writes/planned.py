"""An operator's calls, each matched with its entry by its connection, tool and arguments."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from airflow_provider_mcp.client.call import CallState, Outcome, Stage
from airflow_provider_mcp.client.jobs.polling import handle_in
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPError, MCPOutcomeUnknownError, MCPToolError
from airflow_provider_mcp.writes.entries import Entries, Entry, Options, Word, hook_key, is_by_hook
from airflow_provider_mcp.writes.rules import (
    ArgumentsChanged,
    Noted,
    Rerun,
    ResultNotKept,
    Tally,
    Verdict,
    decide,
)


class ThisTry(msgspec.Struct, frozen=True):
    number: int
    # Its clear mark.
    series: int
    once: bool
    may_retry: bool
    is_resumed: bool

    @property
    def has_past(self) -> bool:
        return self.number > 1 or self.is_resumed


class Planned:
    """``needs_results`` says whether anything is made of a result. One that nobody sees is not kept."""

    def __init__(self, calls: Sequence[CallState], *, needs_results: bool) -> None:
        self.calls, self.needs_results = calls, needs_results
        # Known as soon as the arguments are: each call's key, and the digest of all the arguments.
        self.keys: dict[CallState, str] = {}
        self.digest: str | None = None
        # The items of a batch that cannot be prepared.
        self.invalid: set[CallState] = set()
        # The finished writes whose results are not kept.
        self.unkept: set[str] = set()
        # The calls on which a person has given a word.
        self.words: dict[CallState, Word] = {}
        # Whether the task succeeds though calls have failed.
        self.has_failures = False
        # Finished writes that a clear has not sent again.
        self.skipped: list[CallState] = []

    def begin(self, entries: Entries, now: ThisTry, taken: set[str]) -> None:
        """``taken`` has the keys of the operators that have run before it in the same task."""
        self._entries, self._now, self._taken = entries, now, taken

    def keys_before(self, is_next_page: bool) -> set[str]:
        """What is taken for the calls that are planned after these."""
        return self._taken if is_next_page else self._taken | set(self.keys.values())

    def recall(self, conn_id: str) -> None:
        """Call it before the calls are prepared, so that a kept result needs no server, and again after."""
        entries, valid = self._entries, [call for call in self.calls if call not in self.invalid]
        for call in valid:
            if call.arguments is None and (kept := entries.tools.get(call.spec.tool)):
                with suppress(MCPArgumentError):
                    call.arguments = kept.preparer.prepare(call.spec.arguments)
                    call.idempotent = call.spec.is_idempotent(kept.tool)
        if any(call.arguments is None for call in valid):
            return
        if all(call.idempotent for call in valid) and not (entries.by_key or self._now.may_retry):
            return
        self.digest = _digest([call.arguments for call in self.calls])
        seen = Counter(key.partition(".")[0] for key in self._taken)
        for index, call in enumerate(self.calls):
            if call in self.invalid:
                continue
            name = _digest([conn_id, call.spec.tool, call.arguments])[:20]
            seen[name] += 1  # A batch may hold the same call twice.
            own, other = f"{name}.{seen[name]}", self._other_key(conn_id, index)
            self.keys[call] = other if other and not self._binds(own) and self._binds(other) else own
            if call.earlier_try is None:
                self._restore(call)
        self._refuse_changed_arguments()

    def kept_value(self, call: CallState) -> tuple[Any, list[dict[str, Any]]] | None:
        """The value and the files of a call that an earlier try has finished, if no answer is kept."""
        entry = self._entries.by_key.get(self.keys.get(call, ""))
        if entry is None or call.earlier_try is None:
            return None
        return entry.value(needs_results=self.needs_results)

    def refusal(self, call: CallState) -> MCPError:
        """The error for a call that an earlier try has made, and of which no answer is kept."""
        if is_by_hook(self.keys[call]):
            return refusal_of_tool(call)
        earlier = f"try {call.earlier_try} of this task has already sent this call"
        if call.outcome is Outcome.FINISHED and (word := self.words.get(call)):
            return ResultNotKept(
                f"{earlier}, and {word.by} has said that it ran, but not what its value is. Settle it again "
                "with its value, or with null if none is needed."
            )
        if call.outcome is Outcome.FINISHED:
            return ResultNotKept(
                f"{earlier}, and it finished, but its result was {self.why_unkept}. It is not sent again. "
                "If the result is not needed, mark the task as a success."
            )
        if call.outcome is Outcome.FAILED:
            reason = self._entries.by_key[self.keys[call]].reason
            return MCPToolError(
                f"{earlier}, and the tool reported a failure{f': {reason}' if reason else '.'}"
            )
        return MCPOutcomeUnknownError(f"{earlier}.")

    @property
    def why_unkept(self) -> str:
        is_private = not self.needs_results or any(one.is_accepted for one in self._entries.by_key.values())
        return "not kept, since do_xcom_push was off" if is_private else "too large to keep"

    def note(self, call: CallState) -> None:
        if (key := self.keys.get(call)) is None:
            return
        outcome, before = call.outcome, self._entries.by_key.get(key)
        if call.idempotent and not (self._now.may_retry and self._spares_a_retry(call)):
            outcome = Outcome.NOT_RUN
        if outcome is Outcome.NOT_RUN and not self._binds(key):
            return
        is_accepted = call.stage is Stage.ACCEPTED and not self.needs_results
        is_noted = before and before.outcome is outcome and before.is_accepted >= is_accepted
        if is_noted and outcome is not Outcome.UNKNOWN:
            return
        # A vendor's job is found again from the answer that started it, by the JobPolling of that day.
        handle = call.handle if call.has_job and not call.answer else None
        is_kept = outcome is Outcome.UNKNOWN or (self.needs_results and outcome is not Outcome.NOT_RUN)
        answer = call.answer if is_kept else None
        fields = (not call.idempotent, answer, handle, call.is_job_left, call.lost_job, is_accepted)
        shared = (call.parsed, call.reason, call.place) if is_kept else ()
        self.add(call, Entry(outcome, self._now.number, self._now.series, *fields, *shared))
        if (
            outcome is Outcome.NOT_RUN
            and before
            and before.outcome is Outcome.UNKNOWN
            and call.spec.has_lookup
        ):
            self._entries.ran.pop(key, None)

    def add(self, call: CallState, entry: Entry, about: tuple[str, Any] | None = None) -> None:
        if call.listed:
            self._entries.add_tool(call.listed)
        if self.digest:
            self._entries.add_input(self._now.series, self.digest)
        if about:
            self._entries.add_options(Options(call.spec.has_lookup, self.needs_results))
        is_whole = self._entries.add(key := self.keys[call], entry, about)
        is_withheld = entry.outcome is Outcome.FINISHED and not (
            entry.answer or entry.parsed or entry.is_accepted
        )
        (self.unkept.add if entry.is_write and (is_withheld or not is_whole) else self.unkept.discard)(key)

    def tally(self) -> Tally:
        tally: Tally = Counter()
        for call in self.calls:
            earlier = None if call.may_have_run else self._entries.ran.get(self.keys.get(call, ""))
            if earlier or (call.idempotent is False and call not in self.invalid):
                tally[earlier.outcome if earlier else call.outcome] += 1
        return tally

    def claimed(self) -> set[str]:
        """The keys of the entries that ``tally`` stands for."""
        return self._taken | set(self.keys.values())

    def _other_key(self, conn_id: str, index: int) -> str | None:
        """Where the call may be noted without its arguments."""
        raise NotImplementedError

    def _spares_a_retry(self, call: CallState) -> bool:
        """Only then is a read noted."""
        return call.has_job

    def _verdict(self, entry: Entry, noted: Noted, call: CallState | None = None) -> Verdict:
        # What has outlasted a success was judged as it was read, and is as after any other clear.
        rerun = Rerun.RETRY if entry.series == self._now.series else Rerun.CLEAR
        has_lookup = bool(call and call.spec.has_lookup and not call.spec.idempotent)
        verdict = decide(noted, rerun, is_write=entry.is_write, has_lookup=has_lookup, is_held=entry.is_held)
        return Verdict.SEND if verdict is Verdict.REFUSE and call and call.spec.idempotent else verdict

    def _binds(self, key: str) -> bool:
        """Whether the entry may keep a call from being sent."""
        entry = self._entries.by_key.get(key)
        return entry is not None and self._verdict(entry, entry.noted_at_best) is not Verdict.SEND

    def _restore(self, call: CallState) -> None:
        if (entry := self._entries.by_key.get(self.keys[call])) is None:
            return
        if call.idempotent and entry.parsed:  # Such an entry does not say whether it is of a write.
            entry = msgspec.structs.replace(entry, is_write=False)
        if entry.word:
            self.words[call] = entry.word
        noted = self._noted(entry, call)
        if (verdict := self._verdict(entry, noted, call)) is Verdict.SEND:
            return
        if noted is Noted.UNKEPT:
            self.unkept.add(self.keys[call])
        call.recall(entry.outcome, entry.try_number)
        call.answer = None if noted is Noted.JOB_LOST else entry.answer
        call.handle, call.place = call.handle or entry.handle, entry.place
        call.idempotent = bool(not entry.is_write or call.spec.idempotent)
        if entry.series != self._now.series and verdict is Verdict.REPLAY and not call.idempotent:
            self.skipped.append(call)

    def _noted(self, entry: Entry, call: CallState) -> Noted:
        """The entry in the light of the task as it is written now."""
        spec, answer = call.spec, entry.answer
        if entry.lost_job and answer:
            is_mended = bool(spec.job and handle_in(answer.read(spec).value, spec.job).id != entry.lost_job)
        else:
            has_failed = entry.outcome is Outcome.FAILED
            is_mended = bool(has_failed and answer and not answer.is_failure(spec.shaping, call.arguments))
        return entry.noted_at_best if is_mended else entry.noted(needs_results=self.needs_results)

    def _refuse_changed_arguments(self) -> None:
        if all(call.spec.idempotent for call in self.calls) or all(call.idempotent for call in self.calls):
            return
        own, now = set(self.keys.values()), self._now
        has_changed = self._entries.inputs.get(now.series, self.digest) != self.digest
        for key, entry in self._entries.by_key.items():
            is_of_the_past = entry.try_number < now.number or now.is_resumed
            is_earlier = is_of_the_past and key not in self._taken and not is_by_hook(key)
            if (
                entry.may_have_written
                and entry.series == now.series
                and (has_changed if key in own else is_earlier)
            ):
                raise ArgumentsChanged(
                    f"the arguments have changed since try {entry.try_number} sent a write, so nothing is "
                    "sent now. The connection and the tool count too. To let "
                    "retries go on, use no template that differs between tries."
                )


class PlannedCall(Planned):
    """The one call of a task, which may wait for a job."""

    def recall(self, conn_id: str) -> None:
        (call,) = self.calls
        # Templates may render otherwise now, so the job is found without its arguments.
        if call not in self.keys and (key := next(iter(self._jobs()), "job" if call.handle else None)):
            self.keys[call] = key
            if key in self._entries.by_key and self._entries.by_key[key].has_job:
                self._restore(call)
        else:
            super().recall(conn_id)

    def claimed(self) -> set[str]:
        # A resumed call may end before it is matched with its entry.
        return super().claimed() or set(self._jobs() if self._now.is_resumed else ())

    def _jobs(self) -> list[str]:
        now = self._now
        return [
            key
            for key, entry in list(self._entries.by_key.items())
            if entry.series == now.series and key not in self._taken and not is_by_hook(key)
            if entry.has_job or (now.is_resumed and self.calls[0].handle and entry.try_number == now.number)
        ]

    def _other_key(self, conn_id: str, index: int) -> str | None:
        return self._entries.hook_writes.get(hook_key(conn_id, self.calls[0].spec.tool))


class PlannedBatch(Planned):
    def _other_key(self, conn_id: str, index: int) -> str | None:
        return f"item {index}" if self.digest == self._entries.indexed_input else None

    def _spares_a_retry(self, call: CallState) -> bool:
        return call.has_job or call.stage is Stage.ACCEPTED


def refusal_of_tool(call: CallState) -> MCPError:
    return MCPOutcomeUnknownError(
        f"try {call.earlier_try} of this task has already written with this tool through the hook, whose "
        "calls are not told apart by their arguments. This one is not sent."
    )


def _digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()
