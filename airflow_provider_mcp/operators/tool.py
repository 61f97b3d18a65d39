"""One tool call as a task."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from airflow_provider_mcp.client.call import CallState, Stage
from airflow_provider_mcp.client.jobs.handle import Handle, Suspended
from airflow_provider_mcp.client.jobs.polling import JobPolling
from airflow_provider_mcp.client.questions import Questions, Unanswered
from airflow_provider_mcp.compat.version import TELLS_TRIGGER_OF_KILL, AirflowFailException, conf
from airflow_provider_mcp.exceptions import MCPError
from airflow_provider_mcp.files.finish import Finished, Finisher
from airflow_provider_mcp.hooks.caller import Caller, KeptValue
from airflow_provider_mcp.hooks.lookup import Lookup, Settler
from airflow_provider_mcp.operators import human
from airflow_provider_mcp.operators.writing import MCPWritingOperator, Resumption
from airflow_provider_mcp.records.record import CallRecord, push_record
from airflow_provider_mcp.secrets.masking import masked_text
from airflow_provider_mcp.triggers.base import (
    can_poll_in_triggerer,
    is_stranded,
    read_payload,
    token_provider_field,
    write_payload,
)
from airflow_provider_mcp.triggers.job import MCPJobTrigger
from airflow_provider_mcp.writes.planned import PlannedCall

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath, XComArg

    from airflow_provider_mcp.operators.review import Plan


class MCPToolOperator(MCPWritingOperator):
    """
    Calls one tool and returns its value. Each top-level field of the value also gets an XCom.

    :param mcp_conn_id: The server's connection. (templated)
    :param tool: The tool's name. (templated)
    :param arguments: Its arguments, with templates and XComArgs at any depth. (templated)
    :param parser: Turns the result's text into the value: one of ``parsers``, or any ``callable(text)``.
    :param parse_from: JMESPath that picks the parser's text from ``value``, ``text`` or ``resources``.
    :param select: JMESPath that picks from the value.
    :param fail_if: JMESPath that fails the task when it is true of the value, before ``select``. It replaces
        the rule that fails a result which plainly is an error.
    :param retry_if: JMESPath that is true of the value, or of the text of the tool's error, when the tool
        refused and did nothing. The call is then sent again, even if it is a write.
    :param retry_after: JMESPath that picks the seconds to wait from a refusal, if it has no usual field.
    :param allow_partial: Whether one page of a longer list will do, though ``select`` drops the sign of that.
    :param validate_output: Whether to check structured content against the tool's output schema.
    :param call_timeout: Seconds that one request may take.
    :param idempotent: Whether calling the tool twice is safe. None follows the tool's own hints.
    :param once: Whether a finished write stays unsent even when its successful task is cleared.
    :param files_path: A folder or object-store prefix for images, audio and blobs. (templated)
    :param output_path: A ``.jsonl``, ``.jsonl.gz`` or ``.parquet`` file for the value's rows. The task's
        value is then its ``uri``, ``rows`` and ``bytes``. (templated)
    :param columns: Types by column name for a Parquet file, as in ``{"price": float}``.
    :param answers: Values for the fields that the tool may ask for while it runs, or ``"human"`` to ask
        a person. (templated)
    :param job: How to wait for the job that the tool starts. MCP Tasks need none.
    :param deferrable: Whether to wait for a Task or a job in the triggerer.
    :param lookup: How to search for a write whose reply was lost.
    :param plan_only: Whether to send nothing, and give the counts and a sample of the calls. (templated)
    :param approve: Whether a person must approve the calls, under Required Actions.
    :param plan_path: A file for the whole plan. (templated)
    """

    template_fields: Sequence[str] = (
        "mcp_conn_id",
        "tool",
        "arguments",
        "files_path",
        "output_path",
        "answers",
        "plan_only",
        "plan_path",
    )

    def __init__(
        self,
        *,
        tool: str,
        arguments: Mapping[str, Any] | XComArg | str | None = None,
        fail_if: str | None = None,
        validate_output: bool = True,
        idempotent: bool | None = None,
        files_path: str | ObjectStoragePath | None = None,
        answers: Mapping[str, Any] | str | None = None,
        job: JobPolling | None = None,
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        once: bool = False,
        retry_if: str | None = None,
        output_path: str | ObjectStoragePath | None = None,
        retry_after: str | None = None,
        columns: Mapping[str, type] | None = None,
        lookup: Lookup | None = None,
        plan_only: bool | str = False,
        approve: bool = False,
        plan_path: str | ObjectStoragePath | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tool = tool
        self.arguments = arguments
        self.fail_if = fail_if
        self.retry_if = retry_if
        self.retry_after = retry_after
        self.validate_output = validate_output
        self.idempotent = idempotent
        self.files_path = files_path
        self.output_path = output_path
        self.columns = columns
        self.answers = answers
        self.job = job
        self.deferrable = deferrable
        self.once = once
        self.lookup = lookup
        self.plan_only = plan_only
        self.approve = approve
        self.plan_path = plan_path
        self._check_options(vars(self))

    def execute_complete(self, context: Context, event: Any, payload: str | None = None) -> Any:
        """Go on after the trigger's event, or with ``payload`` after a person's reply."""
        if payload is None and not isinstance(event, str):
            raise AirflowFailException("Before Airflow 3.3, 'airflow dags test' cannot resume a question.")
        fields = read_payload(payload or event)
        if is_stranded(fields):
            self.deferrable = False
        handle, reply = Handle(**fields["handle"]), event if payload else None
        resumption = Resumption(fields["deadline"], is_resumed=True)
        return self._run(context, resumption, handle, reply, fields.get("only_reads", False))

    def _run(
        self,
        context: Context,
        resumption: Resumption,
        handle: Handle | None = None,
        reply: Any = None,
        only_reads: bool = False,
    ) -> Any:
        record = self._new_record("tool", self._spec(self.arguments))
        record.ledger = ledger = self._open_ledger(context)
        call, deadline = record.call, resumption.deadline
        if handle:
            call.handle, call.idempotent = handle, handle.idempotent
            call.advance(Stage.SENT)
            record.sent.skip(call)
        if ledger:
            ledger.plan(PlannedCall([call], needs_results=self._needs_results(context)))

        def work() -> Finished:
            approval, granted = self._approval(context, record, resumption, self.tool)
            record.given_arguments = arguments = next(granted)[0] if granted else self._arguments(context)
            call.spec = self._spec(
                arguments,
                job=self.job,
                may_defer=self.deferrable and can_poll_in_triggerer(self.hook),
                deadline=deadline,
                only_reads=only_reads,
                has_lookup=self.lookup is not None,
            )
            if not handle and self._wants_plan(granted):
                plan = self._connector.run(partial(self._plan, CallState(call.spec)))
                if planned := self._review(context, record, plan, approval, deadline):
                    return planned
            answers = self._rendered("answers")
            history = call.questions.history
            call.questions = Questions(asks_person=True) if answers == "human" else Questions(answers)
            call.questions.history += history
            finisher = Finisher(self.files_path, gives_rows=self.output_path is not None)
            with self._row_file(context) as file:
                if handle and reply is not None:
                    self._take_reply(call, handle, reply)
                    if handle.asked:
                        self._suspend(context, record, handle, deadline)
                finished = self._call(context, record, finisher, self._settler(resumption))
                if file:
                    finished.value = file.store(context, finished.value)
            return finished

        return self._carried_out(context, record, resumption, work)

    async def _plan(self, call: CallState, caller: Caller) -> Plan:
        from airflow_provider_mcp.operators.review import Plan  # Most tasks never need it.

        with caller.scope(call).failures():
            await caller.client.prepare(call)
        return Plan(
            {"calls": 1}, [{"tool": self.tool, "arguments": call.arguments}], [[call.arguments]], False
        )

    def _call(
        self, context: Context, record: CallRecord, finisher: Finisher, settler: Settler | None
    ) -> Finished:
        call = record.call
        try:
            result = self._connector.run(
                lambda caller: settler.call_alone(caller, call) if settler else caller.call_alone(call)
            )
        except Suspended as suspended:
            self._suspend(context, record, suspended.handle, call.spec.deadline)
        except KeptValue as kept:
            return finisher.fit_kept(*kept.args)
        if result is None:
            assert call.parsed
            record.warnings.add(
                "The write's reply was lost, and the lookup has found it. Its value is what found gave."
            )
            return finisher.fit_kept(*call.parsed)
        try:
            return finisher.finish(call, result)
        finally:
            if record.ledger:
                record.ledger.note(call)

    def _take_reply(self, call: CallState, handle: Handle, reply: dict[str, Any]) -> None:
        with self._cancelling_on_error(call, handle):
            if "error" in reply:
                call.questions.history += human.unanswered(handle.asked)
                raise Unanswered("nobody answered the tool's question within the task's execution_timeout.")
        responses = human.responses_in(reply, handle.asked, call.questions.history)
        last = call.questions.history[-1]
        if responses is None:
            self.log.warning("The answer of %s does not fit, so the form opens again. See the tab.", last.by)
            return
        self.log.info("%s chose %s.", last.by, reply["chosen_options"][0])
        call.questions.responses, handle.asked = responses, {}

    def _suspend(
        self, context: Context, record: CallRecord, handle: Handle, deadline: float | None
    ) -> NoReturn:
        payload = write_payload(
            conn_id=self.mcp_conn_id,
            call_timeout=self.call_timeout,
            **token_provider_field(self.hook),
            validate_output=self.validate_output,
            deadline=deadline,
            handle=handle.to_json(),
            # For lineage: a resumed call lists no tools.
            **({"only_reads": True} if record.call.only_reads else {}),
        )
        record.call.questions.history += human.unanswered(handle.asked)
        push_record(context, record, is_waiting=True)
        if not handle.asked:
            if not TELLS_TRIGGER_OF_KILL:
                self.log.info("Cancelling the job when a person stops a deferred task needs Airflow 3.3.")
            self.defer(trigger=MCPJobTrigger(payload), method_name="execute_complete")
        with self._cancelling_on_error(record.call, handle):
            mask = partial(
                masked_text, secrets=record.secrets, arguments=record.call.arguments or record.given_arguments
            )
            human.ask(context["ti"], self.mcp_conn_id, self.tool, handle.asked, mask)
        self.log.info("The tool's question waits for a person, under Required Actions.")
        human.wait_for_reply(self, context["ti"], "execute_complete", payload, deadline)

    @contextmanager
    def _cancelling_on_error(self, call: CallState, handle: Handle) -> Iterator[None]:
        try:
            yield
        except MCPError:
            call.handle = call.answer = None
            self._connector.run(lambda caller: caller.client.cancel(handle))
            raise
