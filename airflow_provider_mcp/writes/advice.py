"""What clearing a task will do with its writes, in words. The error and the task's tab both say this."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow_provider_mcp.client.call import Outcome
from airflow_provider_mcp.results.tool_result import reports_error
from airflow_provider_mcp.writes.rules import Tally, has_run

if TYPE_CHECKING:
    from airflow_provider_mcp.writes.ledger import Ledger
    from airflow_provider_mcp.writes.planned import Planned

NOT_REPEATED = (
    "The tool may have run, so it is not called again. Check its effect, "
    "then clear the task to run it again. If repeating it is safe, set idempotent=True."
)
_FROM_THE_START = "Clearing the task runs it from the start, and sends its writes again."
_LOOKS_FIRST = "A retry or a clear searches for an unknown write, and sends it only if it is not found."
_CHECK_FIRST = " Check the effect of the unknown ones first: they may have run."


def on_clear_after_kill(writes: Tally, *, keeps_results: bool) -> str:
    """From the ledger's entries alone, since the task could say nothing."""
    keeping = (
        "Clearing the task keeps the finished writes whose arguments are the same, and sends the others."
    )
    return (keeping if keeps_results else _FROM_THE_START) + _CHECK_FIRST * bool(writes[Outcome.UNKNOWN])


def on_clear(ledger: Ledger, *, has_succeeded: bool = False) -> str | None:
    """None means that no write has run, so there is nothing to repeat."""
    writes, planned, once = ledger.writes(), ledger.planned, ledger.now.once
    if not has_run(writes):
        return None
    finished, failed, unknown, not_run = (writes[outcome] for outcome in Outcome)
    counts = f"Writes: {finished} finished, {failed} failed, {unknown} unknown, {not_run} not sent. "
    has_lookup = any(call.spec.has_lookup for call in ledger.calls[:1])
    check = (f" {_LOOKS_FIRST}" if has_lookup else _CHECK_FIRST) if unknown else ""
    if not planned and not hasattr(ledger.state.context["task"], "pushes_mcp_record"):
        return f"{counts}{_FROM_THE_START}{check}"
    if has_succeeded and not once and not (planned and planned.has_failures):
        return f"{counts}Clearing a successful task sends every write again. once=True prevents that."
    if planned and len(planned.calls) == writes.total() == 1 and (advice := _on_one_write(ledger, planned)):
        return advice
    lost = (
        f" Results that were {planned.why_unkept} ({len(planned.unkept)}) stay errors."
        if planned and planned.unkept
        else ""
    )
    keeps = "keeps the finished writes whose arguments are the same, and sends" if finished else "sends"
    return f"{counts}Clearing the task {keeps} {'the others' if finished else 'them all'}.{lost}{check}"


def on_skipped(ledger: Ledger) -> list[str]:
    """A ledger can outlive a success, so a clear that sends nothing always says so."""
    if not (skipped := ledger.planned and ledger.planned.skipped):
        return []
    what = "The write was" if len(ledger.calls) == 1 else f"{len(skipped)} of {len(ledger.calls)} writes were"
    return [
        f"{what} not sent again, having finished in try {skipped[0].earlier_try}. {_how_to_force(ledger)}"
    ]


def _how_to_force(ledger: Ledger) -> str:
    return f"To send a finished write again, run '{ledger.state.place.forgetting}' and clear the task."


def _on_one_write(ledger: Ledger, planned: Planned) -> str | None:
    (call,) = planned.calls
    if call.is_job_left:
        return "The job was not cancelled. With the same arguments, clearing the task attaches to it."
    if call.is_lost and call.spec.has_lookup:
        return f"The tool may have run. {_LOOKS_FIRST}"
    if call.outcome is Outcome.UNKNOWN:
        mended = " If status_arguments is wrong, mend it: a clear then attaches to the job."
        return NOT_REPEATED + (mended if call.lost_job else "")
    if call.outcome is Outcome.FAILED:
        is_by_fail_if = call.answer and not reports_error(call.answer.result)
        unless = ", unless fail_if no longer holds of its kept result" if is_by_fail_if else ""
        return f"Clearing the task sends the write again{unless}."
    if call.outcome is Outcome.FINISHED and (
        planned.unkept or (call.earlier_try and not (call.answer or call.parsed or planned.kept_value(call)))
    ):
        return f"The write has finished, but its result was {planned.why_unkept}. {_how_to_force(ledger)}"
    if call.outcome is Outcome.FINISHED:
        return "The write has finished. With the same arguments, a retry or a clear uses its kept result."
    return None
