"""The wait for a call's job: in this process, or handed to a trigger or a person."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from msgspec.structs import asdict

from airflow_provider_mcp.client.call import Answer, CallState, Stage
from airflow_provider_mcp.client.cancellation import uninterrupted
from airflow_provider_mcp.client.faults import JobFailed, JobLost, JobUnreachable, Overdue, SharedSessionLost
from airflow_provider_mcp.client.jobs.handle import Handle, Suspended
from airflow_provider_mcp.client.jobs.job import Job
from airflow_provider_mcp.client.questions import NeedsPerson, Unanswered
from airflow_provider_mcp.client.session import Session
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConnectionError, MCPError, MCPOutcomeUnknownError

log = logging.getLogger(__name__)


async def follow(job: Job, call: CallState, take: Callable[[Message | Answer], Awaitable[None]]) -> None:
    """Wait until the job has ended, and hand its result to ``take``."""
    session, handle = job.session, job.handle
    call.advance(Stage.WAITING)
    call.job_name = str(handle)
    try:
        if handle is call.handle:
            call.idempotent = handle.idempotent
        else:
            await _begin(session, call, handle)
        await take(await _wait(job, call))
    except Suspended:
        session.stays_open |= handle.peer is not None
        raise
    except (asyncio.CancelledError, Unanswered, Overdue):
        # Our deadline and Airflow's timeout come together.
        await uninterrupted(_give_up(job, call))
        raise
    except (JobFailed, JobLost, SharedSessionLost) as error:
        if isinstance(error, JobLost) and handle.kind == "vendor":
            call.lost_job = handle.id
        call.handle, call.answer = None, call.answer if call.lost_job else None
        if isinstance(error, JobFailed):
            call.advance(Stage.FAILED)
        raise
    except MCPError as error:
        is_out_of_reach = isinstance(error, (MCPConnectionError, MCPOutcomeUnknownError, MCPAuthError))
        call.is_job_left = call.keeper is not None and call.has_job
        if call.is_job_left or is_out_of_reach:
            session.stays_open |= handle.peer is not None
        else:
            await uninterrupted(_give_up(job, call))  # Nobody could ever attach to it.
        if is_out_of_reach and not isinstance(error, JobUnreachable):
            raise JobUnreachable(f"the {handle} cannot be reached: {error}") from None
        raise
    call.handle = None
    if call.questions.responses:  # Only now, so that a write's result is kept.
        raise _too_late(handle, "ended")


def suspension_for(session: Session, handle: Handle, need: NeedsPerson) -> Exception:
    handle.asked = session.settings.secrets.scrub_data(need.questions)
    if obstacle := _obstacle(session, handle):
        return Unanswered(f"{need}, and cannot wait for a person: {obstacle}. Give answers={{...}}.")
    return Suspended(handle)


async def _give_up(job: Job, call: CallState) -> None:
    """Cancel the job, or leave it to a later try."""
    is_kept, named = call.keeper is not None and call.has_job, (call.handle, call.answer)
    if not (is_kept and call.keeper and await call.keeper.was_reset()):
        call.handle = call.answer = None
        call.is_job_cancelled = await job.cancel()
        if call.is_job_cancelled or not is_kept:
            return
        (call.handle, call.answer), call.is_job_left = named, True
    job.session.stays_open |= job.handle.peer is not None


async def _begin(session: Session, call: CallState, handle: Handle) -> None:
    peer = await session.peer()
    handle.idempotent = bool(call.idempotent)
    if peer.session_id and (handle.kind == "session_task" or session.is_shared):
        handle.peer = asdict(peer)
    log.info("The server started the %s.", session.settings.secrets.scrub(str(handle)))
    if obstacle := _obstacle(session, handle):
        if call.spec.may_defer:
            log.info("The call cannot be deferred, so it runs in the worker: %s.", obstacle)
    else:
        call.handle = handle
    if call.keeper:
        await asyncio.shield(call.keeper.save(call))


async def _wait(job: Job, call: CallState) -> Message | Answer:
    deadline = call.spec.deadline
    while True:
        has_reply = bool(call.questions.responses)
        status = await job.poll(deadline, once=has_reply or (call.spec.may_defer and call.handle is not None))
        if status.state == "ended":
            return await job.outcome(status)
        if deadline is not None and time.time() >= deadline:
            raise Overdue(f"the task ran past its execution_timeout while it waited for the {job.handle}.")
        if status.state == "working":
            raise _too_late(job.handle, "gone on") if has_reply else Suspended(job.handle)
        try:
            await job.answer(status, call.questions)
        except NeedsPerson as need:
            raise suspension_for(job.session, job.handle, need) from None


def _too_late(handle: Handle, state: str) -> Unanswered:
    return Unanswered(
        f"the person's reply came too late: the {handle} has stopped asking, and has {state} without it. "
        "If the server does not wait long enough, give answers={...}."
    )


def _obstacle(session: Session, handle: Handle) -> str | None:
    """Say why no other process can go on with the call."""
    transport = session.transport
    if transport == "stdio" or (transport == "sse" and handle.kind != "vendor"):
        return f"the {transport} session ends with the worker"
    return None if handle.is_small else "its state is too large to store"
