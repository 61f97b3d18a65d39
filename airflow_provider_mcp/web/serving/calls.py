"""What the tools and the task methods do for one visitor."""

from __future__ import annotations

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

from airflow.configuration import conf
from sqlalchemy.exc import SQLAlchemyError

from airflow_provider_mcp.authoring.publishing import CANCEL_TOOL, RESULT_TOOL, STATUS_TOOL
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConfigError, MCPError, MCPToolError
from airflow_provider_mcp.provider_info import CONFIG_SECTION
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.web.access import TO_READ, TO_RUN, Visitor
from airflow_provider_mcp.web.serving import jobs, runs
from airflow_provider_mcp.web.serving.definitions import JOB_DEFINITIONS, definition_of
from airflow_provider_mcp.web.serving.jobs import RunClaim
from airflow_provider_mcp.web.serving.published import PublishedDag, tool_name
from airflow_provider_mcp.web.serving.registry import Offer, offers_to
from airflow_provider_mcp.web.serving.runs import Progress

log = logging.getLogger(__name__)

Report = Callable[[float, float, str], Awaitable[None]]

_POLL_MILLISECONDS = 1000


class NotFound(MCPConfigError):
    """No such tool or job, or none that the visitor may know of."""


class Calls:
    def __init__(self, visitor: Visitor, *, takes_tasks: bool) -> None:
        self._visitor = visitor
        self._takes_tasks = takes_tasks
        # The start of a sync call, which outlives a caller who leaves, so that its run can be stopped.
        self.starting: asyncio.Task[RunClaim] | None = None

    async def definitions(self) -> list[Message]:
        offers = [offer for offer in await self._offers() if not offer.has_name_clash]
        return [definition_of(offer.dag, takes_tasks=self._takes_tasks) for offer in offers] + JOB_DEFINITIONS

    async def call(self, name: str, arguments: Message, ticket: str, report: Report) -> Message:
        offer = None if name in (STATUS_TOOL, RESULT_TOOL, CANCEL_TOOL) else await self._offer(name)
        try:
            if offer is None:
                return await self._call_job_tool(name, arguments.get("job_id"))
            return await self._run(offer, arguments, ticket, report)
        except MCPError as error:
            return _error(f"Tool {name!r}: {error}")

    async def task(self, job_id: str) -> Message:
        dag, claim, progress = await self._find(job_id)
        task = self._task(claim, progress)
        # A failed run is a completed call whose result is an error.
        if task["status"] in ("completed", "failed"):
            task |= {"status": "completed", "result": await self._result(dag, claim, progress)}
        return task

    async def cancel(self, job_id: str) -> None:
        _, claim, _ = await self._find(job_id)
        await jobs.cancel(self._visitor, claim)

    async def _offers(self) -> list[Offer]:
        offers = await asyncio.to_thread(offers_to, self._visitor)
        if console_dag := self._visitor.console_dag_id:
            return [offer for offer in offers if offer.dag.dag_id == console_dag]
        return [offer for offer in offers if offer.dag.settings.enabled]

    async def _offer(self, name: str) -> Offer:
        offers = {offer.dag.listed_name: offer for offer in await self._offers()}
        if tool_name(name) not in offers:
            raise NotFound(f"There is no tool {name!r}.{did_you_mean(name, offers)}")
        return offers[tool_name(name)]

    async def _find(self, job_id: object) -> tuple[PublishedDag, RunClaim, Progress]:
        claim = RunClaim.parse(job_id)
        for offer in await self._offers() if claim else ():
            if claim and offer.dag.dag_id == claim.dag_id:
                if refusal := await asyncio.to_thread(self._visitor.refusal, claim.dag_id, TO_READ):
                    raise MCPAuthError(refusal)
                progress = await asyncio.to_thread(runs.progress_of, claim)
                if progress and claim.ticket in progress.callers.called:
                    return offer.dag, claim, progress
        raise NotFound(f"there is no job {str(job_id)[:400]!r}.")

    async def _run(self, offer: Offer, arguments: Message, ticket: str, report: Report) -> Message:
        dag, visitor = offer.dag, self._visitor
        if refusal := await asyncio.to_thread(visitor.refusal, dag.dag_id, TO_RUN):
            raise MCPAuthError(refusal)
        if offer.obstacle:
            raise MCPConfigError(offer.obstacle)
        starting = asyncio.create_task(
            jobs.start(visitor, dag, await asyncio.to_thread(dag.conf_of, arguments), ticket)
        )
        # A sync call's run stops with its stream, which a reload of the console would end.
        waits = dag.settings.mode == "sync" and not visitor.console_dag_id
        self.starting = starting if waits else None
        claim = await asyncio.shield(starting)
        try:
            return await (self._wait(dag, claim, report) if waits else self._job(claim))
        except SQLAlchemyError:
            log.exception("The run %s cannot be followed.", claim.run_id)
            return _with_job("The run has started, but Airflow's database did not answer since.", claim)

    async def _job(self, claim: RunClaim) -> Message:
        progress = await self._progress(claim)
        if self._visitor.console_dag_id:
            return _success(self._status(claim, progress) | {"message": claim.beginning})
        if self._takes_tasks:
            return self._task(claim, progress) | {"resultType": "task", "status": "working"}
        return _success(self._status(claim, progress))

    async def _wait(self, dag: PublishedDag, claim: RunClaim, report: Report) -> Message:
        started, limit = time.monotonic(), conf.getfloat(CONFIG_SECTION, "sync_timeout")
        told: list[Any] | None = None
        while True:
            progress = await self._progress(claim)
            done, total = progress.counts
            if told is None:
                await report(0, total, claim.beginning)
                told = []
            if done > sum(row[2] for row in told):
                changes = [
                    f"{task}: {state}" for task, state, n in progress.finished if (task, state, n) not in told
                ]
                await report(done, total, ", ".join(changes))
                told = progress.finished
            if progress.has_ended:
                return await self._result(dag, claim, progress)
            waited = time.monotonic() - started
            if waited >= limit or progress.is_paused:
                return _with_job(f"The run has not ended after {waited:.0f} s. {progress}", claim)
            await asyncio.sleep(min(0.1 + waited / 50, 1))

    async def _call_job_tool(self, name: str, job_id: object) -> Message:
        dag, claim, progress = await self._find(job_id)
        if name == RESULT_TOOL:
            if not progress.has_ended:
                raise MCPToolError(f"the job is still working. {progress}")
            return await self._result(dag, claim, progress)
        if name == CANCEL_TOOL:
            await jobs.cancel(self._visitor, claim)
            progress = await self._progress(claim)
        return _success(self._status(claim, progress))

    async def _progress(self, claim: RunClaim) -> Progress:
        if progress := await asyncio.to_thread(runs.progress_of, claim):
            return progress
        raise MCPToolError(f"the run {claim.run_id} was deleted.")

    def _status(self, claim: RunClaim, progress: Progress) -> Message:
        status, message = (
            {"success": "completed", "failed": "failed"}.get(progress.state, "working"),
            str(progress),
        )
        if claim.ticket in progress.callers.cancelled:
            status = "cancelled"
            is_over = progress.has_ended or progress.callers.have_stopped_it
            message = "The run has ended." if is_over else "The run goes on for another caller."
        return {
            "job_id": str(claim),
            "status": status,
            "message": message,
            "url": self._visitor.link(claim.page),
        }

    def _task(self, claim: RunClaim, progress: Progress) -> Message:
        status = self._status(claim, progress)
        return {
            "taskId": str(claim),
            "status": status["status"],
            "statusMessage": status["message"],
            "createdAt": progress.started_at.isoformat(),
            "lastUpdatedAt": progress.updated_at.isoformat(),
            "ttlMs": None,
            "pollIntervalMs": _POLL_MILLISECONDS,
        }

    async def _result(self, dag: PublishedDag, claim: RunClaim, progress: Progress) -> Message:
        try:
            return await asyncio.to_thread(lambda: _success(runs.answer_of(dag, claim, progress)))
        except MCPError as error:
            page = await asyncio.to_thread(runs.page_of_failure, claim)
            return _error(f"Tool {dag.settings.name!r}: {error} See {self._visitor.link(page)}")


def _success(answer: Message) -> Message:
    text = json.dumps(answer, ensure_ascii=False)
    return {
        "content": [{"type": "text", "text": text}],
        "structuredContent": answer,
        "resultType": "complete",
    }


def _with_job(cause: str, claim: RunClaim) -> Message:
    advice = f"Do not start it again: call {STATUS_TOOL}, and later {RESULT_TOOL}, with the job_id {claim}"
    return _error(f"{cause} {advice}") | {"_meta": {"org.apache.airflow/job_id": str(claim)}}


def _error(text: str) -> Message:
    return {"content": [{"type": "text", "text": text}], "isError": True, "resultType": "complete"}
