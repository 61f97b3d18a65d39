"""What the next try will do with a task's writes, in words. Each verdict comes from ``rules.decide``."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from airflow_provider_mcp.client.call import Outcome
from airflow_provider_mcp.writes.rules import Noted, Rerun, Tally, Verdict, decide

if TYPE_CHECKING:  # It loads Airflow, which a command with a URL does without.
    from airflow_provider_mcp.writes.entries import Entries, Entry

# How many writes have each verdict and outcome.
Fates = Counter[tuple[Verdict, Outcome]]

CLEARING = "Clearing the task"
_DOES = {
    Verdict.REPLAY: "keeps {} whose arguments are the same",
    Verdict.ATTACH: "attaches to the job of {}",
    Verdict.LOOK_UP: "searches for {} and sends only what it does not find",
    Verdict.SEND: "sends {} again",
    Verdict.REFUSE: "does not send {}",
}
_WHY_REFUSED = {Outcome.FINISHED: " but fails for want of a value", Outcome.UNKNOWN: " until settled"}


def verdict_on(entry: Entry, entries: Entries, series: int | None) -> Verdict:
    """``series`` is the clear mark of the next try, or None for a clear that is yet to come."""
    rerun = Rerun.RETRY if series is not None and entry.series == series else Rerun.CLEAR
    noted = entry.noted(needs_results=entries.options.needs_results)
    return decide(noted, rerun, has_lookup=entries.options.has_lookup, is_held=entry.is_held)


def fates_in(entries: Entries, series: int | None) -> Fates:
    fates: Fates = Counter()
    for key, entry in entries.by_key.items():
        # One that was turned away after a clear has run before it all the same.
        if last := entry if entry.may_have_written else entries.ran.get(key):
            fates[verdict_on(entry, entries, series), last.outcome] += 1
    return fates


def fates_of(
    writes: Tally,
    rerun: Rerun,
    *,
    once: bool = False,
    has_lookup: bool = False,
    unkept: int = 0,
    held: int = 0,
) -> Fates:
    """From counts alone. ``unkept`` are among the finished writes, and ``held`` among the unknown."""
    fates: Fates = Counter()
    for outcome, noted, is_held, count in (
        (Outcome.FINISHED, Noted.FINISHED, False, writes[Outcome.FINISHED] - unkept),
        (Outcome.FINISHED, Noted.UNKEPT, False, min(unkept, writes[Outcome.FINISHED])),
        (Outcome.FAILED, Noted.FAILED, False, writes[Outcome.FAILED]),
        (Outcome.UNKNOWN, Noted.UNKNOWN, False, writes[Outcome.UNKNOWN] - held),
        (Outcome.UNKNOWN, Noted.UNKNOWN, True, min(held, writes[Outcome.UNKNOWN])),
    ):
        fates[decide(noted, rerun, once=once, has_lookup=has_lookup, is_held=is_held), outcome] += count
    return +fates


def in_words(
    fates: Fates, subject: str = CLEARING, *, has_unsent: bool = False, is_declined: bool = False
) -> str:
    """``is_declined`` is for one write, whose tool has answered after a person said no to its question."""
    is_alone, parts = fates.total() == 1 and not has_unsent, []
    for verdict, does in _DOES.items():
        for outcome in Outcome:
            if count := fates[verdict, outcome]:
                kind = "declined" if is_declined and outcome is Outcome.FINISHED else outcome.value
                why = _WHY_REFUSED.get(outcome, "") if verdict is Verdict.REFUSE else ""
                parts.append(does.format(f"the {kind} write{'' if is_alone else f's ({count:,})'}") + why)
    *first, last = parts + ["sends what has not been sent"] * has_unsent
    return f"{subject} {', '.join([*first, f'and {last}']) if first else last}."
