"""What the tasks that may write share: a plan, its approval, and a pause that holds no worker."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from airflow_provider_mcp.client.faults import Overdue
from airflow_provider_mcp.client.questions import Declined
from airflow_provider_mcp.compat.version import AirflowSkipException
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.files.finish import Finished
from airflow_provider_mcp.hooks.lookup import Lookup, Paused, Settler
from airflow_provider_mcp.operators.base import MCPCallOperator
from airflow_provider_mcp.records.record import CallRecord, push_record
from airflow_provider_mcp.triggers.base import read_payload, write_payload

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_mcp.operators.review import Approval, Plan
    from airflow_provider_mcp.state.folder import Folder


class Resumption(Struct):
    """Why the task's code runs, if not because its try begins."""

    deadline: float | None
    is_resumed: bool = False
    reply: dict[str, Any] | None = None
    paused: dict[str, Any] = field(default_factory=dict)


class MCPWritingOperator(MCPCallOperator):
    lookup: Lookup | None
    plan_only: bool | str
    approve: bool
    plan_path: Any

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        super().check_options(options)
        if not isinstance(options.get("lookup"), Lookup | None):
            raise MCPConfigError(f"lookup must be a Lookup, got a {type(options['lookup']).__name__}.")
        tools = cls._tools_that_write(options)
        # One tool may do both, as an SQL server's does. A literal in its arguments then says which.
        if (lookup := options.get("lookup")) and lookup.tool in tools and not {*"'`"} & {*lookup.arguments}:
            raise MCPConfigError(f"a lookup must only read, and {lookup.tool!r} is the tool that writes.")

    @classmethod
    def _tools_that_write(cls, options: dict[str, Any]) -> list[Any]:
        return [options.get("tool")]

    def execute(self, context: Context) -> Any:
        return self._run(context, Resumption(self._deadline()))

    def execute_approved(self, context: Context, event: dict[str, Any]) -> Any:
        """Go on after a person's word on the plan."""
        return self._run(context, Resumption(self._deadline(), True, reply=event))

    def execute_paused(self, context: Context, event: str) -> Any:
        """Go on after a wait in the triggerer."""
        fields = read_payload(event)
        return self._run(context, Resumption(fields["deadline"], True, paused=fields["paused"]))

    def _run(self, context: Context, resumption: Resumption) -> Any:
        raise NotImplementedError

    def _deadline(self) -> float | None:
        return time.time() + self.execution_timeout.total_seconds() if self.execution_timeout else None

    def _carried_out(
        self, context: Context, record: CallRecord, resumption: Resumption, work: Callable[[], Finished]
    ) -> Any:
        def attempt() -> Finished:
            if resumption.is_resumed:
                record.go_on_from(self._waiting_record(context))
            try:
                return work()
            except Declined as refusal:
                return Finished(skipped=str(refusal))
            except Paused as pause:
                from airflow_provider_mcp.triggers.pause import MCPPauseTrigger

                if resumption.deadline and pause.until > resumption.deadline:
                    raise Overdue("the task's execution_timeout would end before its wait does.") from None
                push_record(context, record, is_waiting=True)
                payload = write_payload(until=pause.until, deadline=resumption.deadline, paused=pause.fields)
                self.defer(trigger=MCPPauseTrigger(payload), method_name="execute_paused")

        finished = self._recorded(context, record, attempt)
        if finished.skipped:
            raise AirflowSkipException(finished.skipped)
        return finished.value

    def _settler(self, resumption: Resumption) -> Settler | None:
        return Settler(self.lookup, **resumption.paused) if self.lookup else None

    @property
    def _only_plans(self) -> bool:
        if (said := str(self.plan_only).strip().lower()) not in ("true", "false"):
            raise MCPConfigError(f"plan_only must be True or False, got {self.plan_only!r}.")
        return said == "true"

    def _approval(
        self,
        context: Context,
        record: CallRecord,
        resumption: Resumption,
        subject: Any,
        overflow: Folder | None = None,
    ) -> tuple[Approval | None, Iterator[list[Any]] | None]:
        """If the task needs one, and with it what has been approved already."""
        if not (self.approve or resumption.reply) or (self._only_plans and not resumption.reply):
            return None, None
        from airflow_provider_mcp.operators.review import Approval, beside  # Most tasks never need it.

        whose = [self.mcp_conn_id, self._connector.settings.server_id, subject]
        approval = Approval(self._task_try(context), record, whose, overflow or beside(self.plan_path))
        if resumption.reply:
            approval.take_reply(resumption.reply)
        return approval, approval.granted()

    def _wants_plan(self, granted: object) -> bool:
        return granted is None and (self._only_plans or self.approve or self.plan_path is not None)

    def _review(
        self,
        context: Context,
        record: CallRecord,
        plan: Plan,
        approval: Approval | None,
        deadline: float | None,
    ) -> Finished | None:
        """Return the task's value if it only plans, and None if the writes may be sent."""
        from airflow_provider_mcp.operators.review import publish

        summary = publish(plan, self.plan_path, context.get("ti"), record)
        if self._only_plans:
            record.details["plan"]["is_all"] = True
            self.outlets = []  # Nothing has changed that another DAG should hear of.
            return Finished(summary)
        if approval and not plan.is_empty:
            self.log.info("The plan waits for a person, under Required Actions.")
            approval.ask(plan, deadline)
        return None
