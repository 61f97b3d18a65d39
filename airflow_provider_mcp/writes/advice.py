"""What clearing a task will do with its writes, in words. The error and the task's tab both say this."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow_provider_mcp.client.call import Outcome
from airflow_provider_mcp.results.tool_result import reports_error
from airflow_provider_mcp.writes.verdicts import Tally, has_run

if TYPE_CHECKING:
    from airflow_provider_mcp.writes.ledger import Ledger

NOT_REPEATED = (
    "The tool may have run, so it is not called again. Check its effect, "
    "then clear the task to run it again. If repeating it is safe, set idempotent=True."
)
_FROM_THE_START = "Clearing the task runs it from the start, and sends its writes again."
_CHECK_FIRST = " Check the effect of the unknown ones first: they may have run."


def on_clear_after_kill(writes: Tally, *, keeps_results: bool) -> str:
    """From the ledger's entries alone, since the task could say nothing."""
    keeping = (
        "Clearing the task keeps the finished writes whose arguments are the same, and sends the others. "
        "In a shared session it sends them all, unless the task has once=True."
    )
    return (keeping if keeps_results else _FROM_THE_START) + _CHECK_FIRST * bool(writes[Outcome.UNKNOWN])


def on_clear(ledger: Ledger, *, has_succeeded: bool = False) -> str | None:
    """None means that no write has run, so there is nothing to repeat."""
    writes = ledger.writes()
    if not has_run(writes):
        return None
    finished, failed, unknown, not_run = (writes[outcome] for outcome in Outcome)
    counts = f"Writes: {finished} finished, {failed} failed, {unknown} unknown, {not_run} not sent. "
    check = _CHECK_FIRST if unknown else ""
    if not ledger.keeps_results:
        return f"{counts}{_FROM_THE_START}{check}"
    if has_succeeded and not ledger.once:
        but = ", but for those whose results it could not read" if ledger.unread else ""
        return f"{counts}Clearing a successful task sends every write again{but}. once=True prevents that."
    if ledger.is_in_shared_session and not ledger.once:
        return f"{counts}Clearing the task opens a new shared session, and sends every write again.{check}"
    if len(ledger.calls) == writes.total() == 1 and (advice := _on_one_write(ledger)):
        return advice
    lost = (
        f" Results that were {ledger.why_unkept} ({len(ledger.unkept)}) stay errors." if ledger.unkept else ""
    )
    keeps = "keeps the finished writes whose arguments are the same, and sends" if finished else "sends"
    return f"{counts}Clearing the task {keeps} {'the others' if finished else 'them all'}.{lost}{check}"


def _on_one_write(ledger: Ledger) -> str | None:
    (call,) = ledger.calls
    if call.is_job_left:
        return "The job was not cancelled. With the same arguments, clearing the task attaches to it."
    if call.outcome is Outcome.UNKNOWN:
        mended = " If status_arguments is wrong, mend it: a clear then attaches to the job."
        return NOT_REPEATED + (mended if call.lost_job else "")
    if call.outcome is Outcome.FAILED:
        is_by_fail_if = call.answer and not reports_error(call.answer.result)
        unless = ", unless fail_if no longer holds of its kept result" if is_by_fail_if else ""
        return f"Clearing the task sends the write again{unless}."
    if call.outcome is Outcome.FINISHED and (
        ledger.unkept or (call.earlier_try and not (call.answer or ledger.parsed_result(call)))
    ):
        return f"The write has finished, but its result was {ledger.why_unkept}. {ledger.how_to_force}"
    if call.outcome is Outcome.FINISHED:
        return "The write has finished. With the same arguments, a retry or a clear uses its kept result."
    return None
