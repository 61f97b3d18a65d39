"""How a task's writes stand now. A record says only how they stood when its try ended."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import Any

from airflow_provider_mcp.client.call import Outcome
from airflow_provider_mcp.compat import database
from airflow_provider_mcp.results.json_text import to_json
from airflow_provider_mcp.state.ledgers import ledger_of, old_lines_of
from airflow_provider_mcp.web.pages.tries import Try
from airflow_provider_mcp.writes.advice import CHECK_FIRST, FROM_THE_START, GOES_ON, has_declined
from airflow_provider_mcp.writes.entries import Entries, is_by_hook, is_needed_after_success
from airflow_provider_mcp.writes.outlook import CLEARING, Fates, fates_in, fates_of, in_words, verdict_on
from airflow_provider_mcp.writes.rules import Rerun, Tally, Verdict
from airflow_provider_mcp.writes.settling import entries_in, stamp_of

MAX_LISTED = 1000
UNREADABLE = (
    "The task's ledger cannot be read, so nothing can be said of its writes. See 'airflow-mcp state'."
)
_OF_A_KILLED_SYNC = "'airflow-mcp state settle' with its state_path lists the writes that are unknown."
_NEVER_BEGUN = ("upstream_failed", "removed")


class StoredWrites:
    """For a task instance that is in no try."""

    def __init__(self, instance: Any, operator: str | None, record: dict[str, Any] | None) -> None:
        self._instance, self._record = instance, record or {}
        self._is_sync = record["kind"] == "sync" if record else operator == "MCPSyncOperator"
        ledger = ledger_of(instance)
        self._ledger = ledger
        self.entries = entries_in(ledger) if ledger else Entries()
        if not ledger:
            self.entries.read(old_lines_of(instance), outlasts_success=True)
        self._written = {key: one for key, one in self.entries.by_key.items() if one.may_have_written}
        # The clear mark of a try that is due.
        self._series = None if instance.state in database.FINISHED_STATES else instance.max_tries

    def to_json(self) -> dict[str, Any] | None:
        if not (self._written or self.entries.words):
            return None
        doubted = [key for key, one in self._written.items() if one.word or one.is_unknown_write]
        counts = self._counts()
        return {
            "writes": {outcome.value: counts[outcome] for outcome in Outcome} | {"not_run": "any others"},
            "unknown": list(map(self._doubted, islice(doubted, MAX_LISTED))),
            "more_unknown": max(0, len(doubted) - MAX_LISTED),
            "settled": list(map(self.entries.told, self.entries.words[-MAX_LISTED:])),
        }

    def outlook(self, tries: list[Try]) -> str:
        """What the try that is due will do, or else the one that a clear would start."""
        subject = CLEARING if self._series is None else "The next try"
        if self._is_sync:
            return GOES_ON if self._record else f"{GOES_ON} {_OF_A_KILLED_SYNC}"
        if any(map(is_by_hook, self._written)):
            if self._instance.state == "up_for_retry":
                return f"{subject} fails if it calls a tool that an earlier one has written with."
            return FROM_THE_START + CHECK_FIRST * bool(self._counts()[Outcome.UNKNOWN])
        recorded = Counter({one: (self._record.get("writes") or {}).get(one.value, 0) for one in Outcome})
        fates = fates_in(self.entries, self._series)
        if self._record.get("status") == "success" or not fates:
            # Those that the ledger has let go, at the task's success or by 'state forget'.
            fates += fates_of(self._gone(recorded), Rerun.CLEAR_OF_SUCCESS)
        if not fates:
            return _without_ledger(tries, subject)
        is_killed_batch = not self._record and fates.total() > 1
        said = in_words(
            fates,
            subject,
            has_unsent=bool(recorded[Outcome.NOT_RUN]) or is_killed_batch,
            is_declined=self.is_declined,
        )
        return said + self._caveat(fates)

    @property
    def is_declined(self) -> bool:
        actions = (one["action"] for one in self._record.get("questions", ()))
        return self._record.get("kind") == "tool" and has_declined(actions)

    def _caveat(self, fates: Fates) -> str:
        entries = self.entries
        unsettled = (one for one in self._written.values() if one.is_unknown_write and not one.word)
        if any(verdict_on(one, entries, self._series) is Verdict.SEND for one in unsettled):
            return " An unknown write may have run: look at the server, and settle it below first."
        is_over = self._instance.state in ("success", "skipped") and fates[Verdict.REPLAY, Outcome.FINISHED]
        if (
            is_over
            and (ledger := self._ledger)
            and not (ledger.is_once or is_needed_after_success(ledger.lines))
        ):
            return (
                " That ends when the API server tidies up after the task's success: then all are sent again."
            )
        return ""

    def _gone(self, recorded: Tally) -> Tally:
        gone = recorded - self._counts()
        del gone[Outcome.NOT_RUN]
        return gone

    def _counts(self) -> Tally:
        return Counter(entry.outcome for entry in self._written.values())

    def _doubted(self, key: str) -> dict[str, Any]:
        entry = self._written[key]
        return self.entries.describe(key) | {
            "key": key,
            "try": entry.try_number,
            "stamp": stamp_of(entry),
            "can_settle": self.entries.can_settle(key),
            "word": entry.word and self.entries.told(entry.word),
            # As text, since a browser would round a long number.
            "value": to_json(entry.word.value[0]) if entry.word and entry.word.value else None,
            "verdict": verdict_on(entry, self.entries, self._series).name.lower(),
        }


def _without_ledger(tries: list[Try], subject: str) -> str:
    """With no entry, a call is sent. What matters is whether it has been sent before."""

    def named(found: list[Try]) -> str:
        return f"{'tries' if len(found) > 1 else 'try'} {', '.join(str(one['try_number']) for one in found)}"

    if wrote := [one for one in tries if any(not to["is_safe_to_repeat"] for to in one["sent"] or ())]:
        return f"{subject} sends again what {named(wrote)} has written: the ledger no longer holds that."
    untold = [one for one in tries if one["sent"] is None and one.get("state") not in _NEVER_BEGUN]
    if succeeded := [one for one in untold if one.get("state") == "success" and not one["error"]]:
        return f"{subject} calls again what has run in {named(succeeded)}, which succeeded."
    if untold:
        return f"{subject} sends every call. No record is left of {named(untold)}, whose calls may have run."
    if repeated := [one for one in tries if one["sent"]]:
        return f"{subject} sends again the calls of {named(repeated)}, which are marked as safe to repeat."
    return "No write has run" + (", so it is safe to clear the task." if subject == CLEARING else " so far.")
