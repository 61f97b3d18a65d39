"""What a task's error and its record say of its writes, and of what a clear would do with them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from airflow_provider_mcp.client.call import Outcome
from airflow_provider_mcp.results.tool_result import reports_error
from airflow_provider_mcp.writes.outlook import fates_of, in_words
from airflow_provider_mcp.writes.rules import Rerun, Verdict, has_run

if TYPE_CHECKING:
    from airflow_provider_mcp.writes.ledger import Ledger
    from airflow_provider_mcp.writes.planned import Planned

NOT_REPEATED = (
    "The tool may have run, so it is not called again. Check its effect, "
    "then clear the task to run it again. If repeating it is safe, set idempotent=True."
)
FROM_THE_START = "Clearing the task runs it from the start, and sends its writes again."
GOES_ON = "A retry, a clear or the next run goes on from the sync's state, and sends only what still differs."
CHECK_FIRST = " Check the effect of the unknown ones first: they may have run."
_LOOKS_FIRST = "A retry or a clear searches for an unknown write, and sends it only if it is not found."


def on_clear(ledger: Ledger, *, has_succeeded: bool = False) -> str | None:
    """None means that the ledger knows of no write that has run."""
    writes, planned = ledger.writes(), ledger.planned
    if not has_run(writes):
        return None
    finished, failed, unknown, not_run = (writes[outcome] for outcome in Outcome)
    is_declined = len(ledger.calls) == 1 and has_declined(
        one.action for one in ledger.calls[0].questions.history
    )
    counts = f"Writes: {finished} {'declined' if is_declined else 'finished'}, {failed} failed, "
    counts += f"{unknown} unknown, {not_run} not sent. "
    if not planned and not hasattr(ledger.state.context["task"], "pushes_mcp_record"):
        return f"{counts}{FROM_THE_START}{CHECK_FIRST * bool(unknown)}"
    is_over = has_succeeded and not (planned and planned.has_failures)
    held = unknown if ledger.entries.is_being_settled else 0
    is_lone = planned and len(planned.calls) == writes.total() == 1 and not held
    if planned and is_lone and not is_over and (advice := _on_one_write(ledger, planned)):
        return advice
    has_lookup = any(call.spec.has_lookup for call in ledger.calls[:1])
    fates = fates_of(
        writes,
        Rerun.CLEAR_OF_SUCCESS if is_over else Rerun.CLEAR,
        once=ledger.now.once,
        has_lookup=has_lookup,
        unkept=len(planned.unkept) if planned else 0,
        held=held,
    )
    said = counts + in_words(fates, has_unsent=bool(not_run), is_declined=is_declined)
    if is_over and fates[Verdict.SEND, Outcome.FINISHED]:
        return f"{said} once=True prevents that."
    return f"{said}{CHECK_FIRST} {_how_to_settle(ledger)}" if unknown and not has_lookup else said


def has_declined(actions: Iterable[str | None]) -> bool:
    """Whether a person has said no to one of a tool's questions."""
    return any(action in ("decline", "cancel") for action in actions)


def on_skipped(ledger: Ledger) -> list[str]:
    """A ledger can outlive a success, so a clear that sends nothing always says so."""
    if not (planned := ledger.planned):
        return []

    def not_sent(count: int) -> str:
        what = "The write was" if len(ledger.calls) == 1 else f"{count} of {len(ledger.calls)} writes were"
        return f"{what} not sent again"

    said = []
    if skipped := [call for call in planned.skipped if call not in planned.words]:
        earlier = f"having finished in try {skipped[0].earlier_try}"
        said.append(f"{not_sent(len(skipped))}, {earlier}. {_how_to_force(ledger)}")
    if ran := [word.by for word in planned.words.values() if word.has_run]:
        said.append(f"{not_sent(len(ran))}, on the word of {', '.join(dict.fromkeys(ran))}.")
    return said


def _how_to_force(ledger: Ledger) -> str:
    return f"To make sure that it is sent again, run '{ledger.state.place.forgetting}' and clear the task."


def _how_to_settle(ledger: Ledger) -> str:
    return f"Say what you find on the task's tab MCP call, or with '{ledger.state.place.settling}'."


def _on_one_write(ledger: Ledger, planned: Planned) -> str | None:
    (call,) = planned.calls
    if call.is_job_left:
        return "The job was not cancelled. With the same arguments, clearing the task attaches to it."
    if call.is_lost and call.spec.has_lookup:
        return f"The tool may have run. {_LOOKS_FIRST}"
    if call.outcome is Outcome.UNKNOWN:
        mended = " If status_arguments is wrong, mend it: a clear then attaches to the job."
        return f"{NOT_REPEATED}{mended if call.lost_job else ''} {_how_to_settle(ledger)}"
    if call.outcome is Outcome.FAILED:
        is_by_fail_if = call.answer and not reports_error(call.answer.result)
        unless = ", unless fail_if no longer holds of its kept result" if is_by_fail_if else ""
        return f"Clearing the task sends the write again{unless}."
    if call.outcome is Outcome.FINISHED and planned.unkept and call.earlier_try and call in planned.words:
        return _how_to_settle(ledger)
    if call.outcome is Outcome.FINISHED and planned.unkept:
        return f"The write has finished, but its result was {planned.why_unkept}. {_how_to_force(ledger)}"
    if call.outcome is Outcome.FINISHED:
        return "The write has finished. With the same arguments, a retry or a clear uses its kept result."
    return None
