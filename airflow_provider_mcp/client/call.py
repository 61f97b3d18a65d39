"""One call of a tool: what is wanted, and what has become of it."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.client.mirrored_headers import Path
from airflow_provider_mcp.client.questions import Questions
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.results.tool_result import ResultReader, ToolResult
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.tool import Tool

if TYPE_CHECKING:
    from airflow_provider_mcp.client.jobs.polling import JobPolling
    from airflow_provider_mcp.schema.drift import Expectation


class Outcome(StrEnum):
    """The one answer to "did the tool run?". ``writes/ledger.py`` says what follows from each."""

    FINISHED = "finished"
    FAILED = "failed"
    UNKNOWN = "unknown"
    NOT_RUN = "not_run"


class CallSpec(Struct, frozen=True, kw_only=True):
    tool: str
    arguments: Mapping[str, Any] | None = None
    idempotent: bool | None = None
    validate_output: bool = True
    expectation: Expectation | None = None
    job: JobPolling | None = None
    # Gives the cause if an answer says that the tool refused and did nothing.
    refusal_in: Callable[[Answer], str | None] | None = None
    may_defer: bool = False
    deadline: float | None = None
    # The caller takes the tool for a source, whatever its hints say.
    only_reads: bool = False

    def is_idempotent(self, tool: Tool) -> bool:
        return tool.idempotent if self.idempotent is None else self.idempotent


class ListedTool(Struct, eq=False, dict=True):
    """A tool with its compiled schemas, and the arguments that it wants mirrored in headers."""

    tool: Tool
    mirrored: dict[str, Path] = field(default_factory=dict)

    @cached_property
    def preparer(self) -> ArgumentPreparer:
        return ArgumentPreparer(self.tool)

    @cached_property
    def reader(self) -> ResultReader:
        return ResultReader(self.tool.output_schema, tool_name=self.tool.name)


class Answer(Struct, frozen=True):
    """A result as the server sent it, less any credential. It can be read again without the server."""

    listed: ListedTool
    result: Message
    ends_vendor_job: bool = False
    # The settings whose values were taken out of it.
    masked: Sequence[str] = ()

    def read(self, spec: CallSpec) -> ToolResult:
        return self.listed.reader.read(self.result, validate_output=spec.validate_output)


class Attempt(Struct, frozen=True):
    started: float
    seconds: float
    error: str | None


class CallState(Struct, eq=False):
    spec: CallSpec
    questions: Questions = field(default_factory=Questions)
    started: float = field(default_factory=time.time)
    meta: Message = field(default_factory=dict)
    # Known once the call is prepared.
    server: str | None = None
    protocol: str | None = None
    listed: ListedTool | None = None
    arguments: dict[str, Any] | None = None
    headers: dict[str, str] | None = None
    idempotent: bool | None = None
    # Known once it is sent.
    outcome: Outcome = Outcome.NOT_RUN
    attempts: list[Attempt] = field(default_factory=list)
    answer: Answer | None = None
    masked: set[str] = field(default_factory=set)
    job_name: str | None = None
    # The job or question with which another process could go on.
    handle: Handle | None = None
    # The wait has ended with an error of ours, and the job goes on.
    is_job_left: bool = False
    is_job_cancelled: bool = False
    # The vendor's job that its status tool does not know, which a wrong JobPolling can cause too.
    lost_job: str | None = None
    # The try that made the call, if it was not this one.
    earlier_try: int | None = None
    # Stores this state for a later try. Only an operator's calls have it.
    save: Callable[[CallState], Awaitable[None]] | None = None
    # Asked when the call is stopped: whether that is a reset, after which the next try attaches to the job.
    was_reset: Callable[[], Awaitable[bool]] | None = None

    @property
    def may_have_run(self) -> bool:
        return self.outcome is not Outcome.NOT_RUN

    @property
    def has_job(self) -> bool:
        """Whether a job goes on that the handle names, or the answer that started it."""
        is_named = self.answer is not None or (self.handle is not None and self.handle.kind != "rounds")
        return self.outcome is Outcome.UNKNOWN and is_named and not self.lost_job

    @property
    def is_settled(self) -> bool:
        """Whether an earlier try has left nothing to ask the server."""
        starts_job = self.spec.job and self.answer and not self.answer.ends_vendor_job
        return self.earlier_try is not None and not self.has_job and not starts_job

    @property
    def only_reads(self) -> bool:
        return self.spec.only_reads or bool(self.listed and self.listed.tool.read_only)

    @property
    def may_have_written(self) -> bool:
        return self.may_have_run and not self.idempotent
