"""One call of a tool: what is wanted, and what has become of it."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct, field

from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.client.mirrored_headers import Path
from airflow_provider_mcp.client.questions import Questions
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.exceptions import MCPError, MCPToolError
from airflow_provider_mcp.results.shaping import Refusal, Shaping
from airflow_provider_mcp.results.tool_result import ResultReader, ToolResult, error_text, reports_error
from airflow_provider_mcp.schema.arguments import ArgumentPreparer
from airflow_provider_mcp.schema.tool import Tool, Use, may_repeat

if TYPE_CHECKING:
    from airflow_provider_mcp.client.jobs.polling import JobPolling
    from airflow_provider_mcp.client.transports.base import Exchange
    from airflow_provider_mcp.schema.drift import Expectation
    from airflow_provider_mcp.secrets.connection import Secrets


class Outcome(StrEnum):
    """The one answer to "did the tool run?". ``writes/rules.py`` says what follows from each."""

    FINISHED = "finished"
    FAILED = "failed"
    UNKNOWN = "unknown"
    NOT_RUN = "not_run"


class Stage(Enum):
    DESCRIBED = auto()
    PREPARED = auto()
    SENT = auto()
    # For the job that the answer names.
    WAITING = auto()
    ANSWERED = auto()
    # The caller has read the answer, and found no fault in it.
    ACCEPTED = auto()
    FAILED = auto()


_ENDINGS = {Stage.ANSWERED, Stage.FAILED}
# Each stage's outcome, and where a call may go from it. None leads back to "not run".
_STAGES: dict[Stage, tuple[Outcome, set[Stage]]] = {
    Stage.DESCRIBED: (Outcome.NOT_RUN, {Stage.PREPARED, Stage.SENT, Stage.WAITING}),
    Stage.PREPARED: (Outcome.NOT_RUN, {Stage.SENT}),
    Stage.SENT: (Outcome.UNKNOWN, {Stage.WAITING, *_ENDINGS}),
    Stage.WAITING: (Outcome.UNKNOWN, _ENDINGS),
    # fail_if decides between these two, and a JobPolling may find a job in a kept answer.
    Stage.ANSWERED: (Outcome.FINISHED, {Stage.ACCEPTED, Stage.FAILED, Stage.WAITING}),
    Stage.FAILED: (Outcome.FAILED, {Stage.ANSWERED, Stage.WAITING}),
    Stage.ACCEPTED: (Outcome.FINISHED, set()),
}
_RECALLED = {Outcome.UNKNOWN: Stage.SENT, Outcome.FINISHED: Stage.ANSWERED, Outcome.FAILED: Stage.FAILED}


class Keeper(Protocol):
    """Keeps an operator's call for its later tries."""

    async def before_sending(self, calls: Sequence[CallState], conn_id: str, secrets: Secrets) -> None:
        """Store the notes of the calls that leave in one request, or raise."""

    def note(self, call: CallState) -> None:
        """Take a call's present state, to be stored with the next flush."""

    async def flush(self) -> None: ...

    async def save(self, call: CallState) -> None: ...

    async def was_reset(self) -> bool:
        """Asked when the call is stopped. After a reset, the next try attaches to the job."""


class Auditor(Protocol):
    """Records the calls of every tool that is not marked as read-only."""

    async def before_sending(self, call: CallState) -> None:
        """Record it once, however often this is asked, or raise."""

    def after_sending(self, call: CallState) -> None: ...

    def follow(self, call: CallState) -> None:
        """For a call that another process has sent."""

    def settle(self, call: CallState, has_run: bool, by: str, at: str) -> None:
        """A person's word on such a call."""

    async def flush(self) -> None: ...

    def store(self) -> None:
        """``flush``, for blocking code."""


class Seam:
    """The one place where others see and change what a client does: metrics, stand-ins, and tests."""

    def observe(self, call: CallState) -> AbstractContextManager[None]:
        """Encloses each call that goes to the server, those that ask after a job too."""
        return nullcontext()

    def prepare(self, call: CallState, go_on: Callable[[CallState], Awaitable[None]]) -> Awaitable[None]:
        return go_on(call)

    def attempt(self, exchange: Exchange, go_on: Callable[[], Awaitable[Message]]) -> Awaitable[Message]:
        """One attempt at one request. To set ``exchange.sent`` back is to vouch that nothing ran."""
        return go_on()

    def hear(self, method: str, subject: CallState | Message, **ending: Any) -> None:
        """The last ``result`` or ``error`` of a tool's call, or of another method with these params."""


class CallSpec(Struct, frozen=True, kw_only=True):
    tool: str
    arguments: Mapping[str, Any] | None = None
    # The paths of the arguments that another task has given.
    wired: Sequence[tuple[str, ...]] = ()
    idempotent: bool | None = None
    use: Use = Use.CALL
    validate_output: bool = True
    shaping: Shaping = Shaping()
    expectation: Expectation | None = None
    job: JobPolling | None = None
    may_defer: bool = False
    # Asking moves the server on to its next page, so a lost reply cannot be asked for again.
    consumes: bool = False
    deadline: float | None = None
    # The tool is known as read-only, though a resumed call lists no tools.
    only_reads: bool = False
    # The task can search for the write, should its reply be lost.
    has_lookup: bool = False

    def is_idempotent(self, tool: Tool) -> bool:
        return may_repeat(tool, self.idempotent, self.use)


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

    def is_failure(self, shaping: Shaping, arguments: Mapping[str, Any] | None) -> bool:
        try:
            shaping.checked(self.listed.reader.read(self.result, validate_output=False), arguments)
        except MCPError as error:
            return isinstance(error, MCPToolError)
        return False

    def refusal(self, shaping: Shaping) -> Refusal | None:
        """Whether the answer says that the tool refused and did nothing."""
        if reports_error(self.result):
            return shaping.refusal_in(error_text(self.result))
        return shaping.refusal_in(self.listed.reader.read(self.result, validate_output=False))


class Attempt(Struct, frozen=True):
    started: float
    seconds: float
    error: str | None
    is_sent: bool = False


class CallState(Struct, eq=False):
    spec: CallSpec
    questions: Questions = field(default_factory=Questions)
    started: float = field(default_factory=time.time)
    stage: Stage = Stage.DESCRIBED
    meta: Message = field(default_factory=dict)
    # Known once the call is prepared.
    server: str | None = None
    protocol: str | None = None
    listed: ListedTool | None = None
    arguments: dict[str, Any] | None = None
    headers: dict[str, str] | None = None
    idempotent: bool | None = None
    # Known once it is sent.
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
    keeper: Keeper | None = None
    # The audit's ear. An outcome may change long after the answer, by fail_if or by a lookup.
    on_outcome: Callable[[Outcome], None] | None = None
    # For a call with no answer of its own, which was found by a lookup or is one row of a bulk call: its
    # value or the reason for its failure. While a shared answer is unread, its row and the number of rows.
    parsed: tuple[Any, list[dict[str, Any]]] | None = None
    reason: str | None = None
    place: tuple[int, int] | None = None

    def advance(self, stage: Stage) -> None:
        if stage is not self.stage and stage not in _STAGES[self.stage][1]:
            raise AssertionError(f"A call cannot go from {self.stage.name} to {stage.name}.")
        before, self.stage = self.outcome, stage
        if self.on_outcome and self.outcome is not before:
            self.on_outcome(self.outcome)

    def recall(self, outcome: Outcome, earlier_try: int) -> None:
        """Go on from where an earlier try has left the call."""
        if not self.may_have_run:
            self.advance(Stage.SENT)
        self.advance(_RECALLED[outcome])
        self.earlier_try = earlier_try

    def start_over(self) -> None:
        """For a call that is known not to have run after all."""
        self.stage = Stage.PREPARED if self.listed else Stage.DESCRIBED
        if self.on_outcome:
            self.on_outcome(Outcome.NOT_RUN)
        self.answer = self.handle = self.earlier_try = self.place = self.on_outcome = None

    @property
    def is_lost(self) -> bool:
        """Whether it is a write of which nothing has come back, not even a job."""
        return self.outcome is Outcome.UNKNOWN and self.may_have_written and not (self.answer or self.handle)

    @property
    def outcome(self) -> Outcome:
        return _STAGES[self.stage][0]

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
    def tool(self) -> Tool | None:
        listed = self.listed or (self.answer.listed if self.answer else None)
        return listed.tool if listed else None

    @property
    def only_reads(self) -> bool:
        return (
            self.spec.only_reads
            or self.spec.use is not Use.CALL
            or bool(self.listed and self.listed.tool.read_only)
        )

    @property
    def may_have_written(self) -> bool:
        return self.may_have_run and not self.idempotent
