"""What all MCP tasks share: their options, their XComs and their record."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.sdk import XComArg

from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.client.jobs.polling import JobPolling
from airflow_provider_mcp.compat.private import is_mapped_over, partial_of
from airflow_provider_mcp.compat.version import AirflowTaskTimeout
from airflow_provider_mcp.exceptions import MCPConfigError, MCPError, MCPOutputError
from airflow_provider_mcp.files.columns import check_columns
from airflow_provider_mcp.files.finish import Finished
from airflow_provider_mcp.files.row_file import RowFile, check_output_path
from airflow_provider_mcp.hooks.connector import DEFAULT_CALL_TIMEOUT, DEFAULT_CONN_ID, Connector, positive
from airflow_provider_mcp.hooks.failures import ErrorScope, interruption_in
from airflow_provider_mcp.hooks.loop_thread import LoopThread
from airflow_provider_mcp.hooks.mcp import MCPHook, connector_of
from airflow_provider_mcp.hooks.running import current_sent, current_warnings, fail_if_replaced, is_replaced
from airflow_provider_mcp.hooks.task_try import TaskTry
from airflow_provider_mcp.operators.link import MCPCallLink
from airflow_provider_mcp.operators.output import FILES_KEY, MCPOutput, refuse_xcom_references
from airflow_provider_mcp.operators.rendering import TypedRendering
from airflow_provider_mcp.records.record import RECORD_KEY, CallRecord, push_record
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.storable import field_keys
from airflow_provider_mcp.schema.drift import Expectation
from airflow_provider_mcp.secrets.connection import Secrets
from airflow_provider_mcp.writes.advice import on_skipped
from airflow_provider_mcp.writes.ledger import Ledger

if TYPE_CHECKING:
    from airflow.sdk import Context


class MCPBaseOperator(TypedRendering):
    ui_color = "#e3ecf7"
    keeps_upstream_data = pushes_mcp_record = True
    operator_extra_links = (MCPCallLink(),)

    def __init__(
        self,
        *,
        mcp_conn_id: str = DEFAULT_CONN_ID,
        parser: Callable[[str], Any] | None = None,
        select: str | None = None,
        call_timeout: float = DEFAULT_CALL_TIMEOUT,
        parse_from: str | None = None,
        allow_partial: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mcp_conn_id = mcp_conn_id
        self.parser = parser
        self.select = select
        self.parse_from = parse_from
        self.allow_partial = allow_partial
        self.call_timeout = call_timeout
        # Makes an XComArg read a null field as None. The running task pushes its fields itself.
        self.multiple_outputs = True
        self._check_options(vars(self))

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        """Raise for an option that can never work. Those that are not given are not checked."""
        Shaping.of(options)
        positive("call_timeout", options.get("call_timeout", DEFAULT_CALL_TIMEOUT))
        if not isinstance(options.get("job"), JobPolling | None):
            raise MCPConfigError(f"job must be a JobPolling, got a {type(options['job']).__name__}.")
        if not isinstance(options.get("idempotent"), bool | None):
            raise MCPConfigError(f"idempotent must be True, False or None, got {options['idempotent']!r}.")
        for name in ("output_path", "rejects_path", "plan_path"):
            if options.get(name) is not None:
                check_output_path(options[name], name)
        # A mapped task may get its path from expand().
        check_columns(options.get("columns"), options.get("output_path", ""))
        for name in ("once", "approve"):
            if not isinstance(options.get(name, False), bool):
                raise MCPConfigError(f"{name} must be True or False, got {options[name]!r}.")

    def _check_options(self, options: dict[str, Any]) -> None:
        with _naming(self.task_id):
            self.check_options(options)

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """Prepare a mapped task. Airflow would first construct it, and so check it, when it runs."""
        with _naming(kwargs.get("task_id")):
            cls.check_options(kwargs)
        return partial_of(cls, kwargs)

    @cached_property
    def hook(self) -> MCPHook:
        """The task's hook. Override it to pass a ``token_provider``."""
        return MCPHook(self.mcp_conn_id, call_timeout=self.call_timeout)

    @property
    def _connector(self) -> Connector:
        return connector_of(self.hook)

    @property
    def output(self) -> XComArg:
        return MCPOutput(self)

    def on_kill(self) -> None:
        LoopThread.stop_all()

    def _secrets(self) -> Secrets:
        return self._connector.settings.secrets

    def _new_record(self, kind: str, spec: CallSpec) -> CallRecord:
        return CallRecord(kind, self.mcp_conn_id, CallState(spec), current_warnings(), current_sent())

    def _recorded(
        self, context: Context, record: CallRecord, work: Callable[[], Finished], noun: str = "Tool"
    ) -> Finished:
        """Store what the work gives, and push the record however it ends."""
        self.multiple_outputs = False
        scope = ErrorScope(self.mcp_conn_id, record.call, noun, ledger=record.ledger, tally=record.tally)
        try:
            with scope.failures():
                record.secrets = scope.secrets = self._secrets()
                try:
                    finished = work()
                finally:
                    self._connector.store_audit()
                    if record.ledger:
                        record.ledger.close()
                        record.warnings.add(*on_skipped(record.ledger))
                fail_if_replaced()
                # A unit test calls execute() with no context.
                if self.do_xcom_push and not (finished.is_waiting or finished.skipped) and context:
                    self._store(context, finished)
        except (Exception, AirflowTaskTimeout) as error:
            if not is_replaced():
                record.ended_by = interruption_in(error)
                push_record(context, record, error=error)
            raise
        result = finished.value if self.do_xcom_push else None
        push_record(context, record, result=result, is_waiting=finished.is_waiting)
        return finished

    def _store(self, context: Context, finished: Finished) -> None:
        ti = context["ti"]
        can_be_mapped_over = ti.map_index in (None, -1) and self.get_dag() is not None
        if can_be_mapped_over and not isinstance(finished.value, list) and is_mapped_over(self):
            kind = "null" if finished.value is None else f"a {type(finished.value).__name__}"
            kind = "one object" if isinstance(finished.value, dict) else kind
            raise MCPOutputError(
                f"a task is mapped over the result, which is {kind}. Use select to pick a list, or for a "
                "tool that sends a block for each row, parsers.Json(many=True)."
            )
        pushes = {key: finished.value[key] for key in field_keys(finished.value)}
        refuse_xcom_references(finished.value, pushes)
        if finished.files:
            pushes[FILES_KEY] = finished.files
        try:
            for key, value in pushes.items():
                ti.xcom_push(key, value)
        except Exception as error:
            raise MCPOutputError(f"the result cannot be stored in XCom: {error}") from error

    def _waiting_record(self, context: Context) -> dict[str, Any] | None:
        """The record that this try pushed before it was deferred."""
        ti = context["ti"]
        record: dict[str, Any] | None = ti.xcom_pull(ti.task_id, key=RECORD_KEY, map_indexes=ti.map_index)
        return record


class MCPCallOperator(MCPBaseOperator):
    """
    What the operators that call one named tool share.

    It has no constructor: Airflow copies the DAG's Params once for each that an operator has.
    """

    template_fields_renderers = {"arguments": "json"}  # noqa: RUF012
    expectation: Expectation | None = None
    output_path: Any = None
    columns: Mapping[str, type] | None = None
    gives_mcp_lineage = True
    tool: str
    arguments: Any
    fail_if: str | None
    retry_if: str | None
    retry_after: str | None
    validate_output: bool
    idempotent: bool | None

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        from airflow_provider_mcp.operators.lineage import lineage_of

        return lineage_of(task_instance, self.inlets, self.outlets)

    def get_openlineage_facets_on_failure(self, task_instance: Any) -> Any:
        return self.get_openlineage_facets_on_complete(task_instance)

    def _arguments(self, context: Context) -> Any:
        return self._rendered("arguments")

    def _spec(self, arguments: Any, shaping: Shaping | None = None, **options: Any) -> CallSpec:
        options.setdefault("wired", self._wired)
        return CallSpec(
            tool=self.tool,
            arguments=arguments,
            idempotent=self.idempotent,
            validate_output=self.validate_output,
            expectation=self.expectation,
            shaping=shaping or Shaping.of(vars(self)),
            **options,
        )

    def _task_try(self, context: Context) -> TaskTry | None:
        if (task := TaskTry.current()) and task.operator is self:
            task.state.describe_call = lambda: self._described_call(context)
        return task

    def _described_call(self, context: Context) -> list[Any]:
        return [self.mcp_conn_id, self.tool, self._arguments(context)]

    def _open_ledger(self, context: Context) -> Ledger | None:
        """Before all else, so that no error claims that a write of an earlier try did not run."""
        if (task := self._task_try(context)) is None:
            return None
        task.ledger.open()
        return task.ledger

    def _needs_results(self, context: Context) -> bool:
        # Code of the user's may use what execute returns, though XCom does not get it.
        is_plain = context.get("task") is self and type(self).execute.__module__.startswith(__package__)
        has_files = self.output_path is not None or getattr(self, "files_path", None) is not None
        return self.do_xcom_push or has_files or not is_plain

    def _row_file(self, context: Context) -> AbstractContextManager[RowFile | None]:
        if self.output_path is None:
            return nullcontext()
        return RowFile(self.output_path, context.get("ti"), columns=self.columns)


@contextmanager
def _naming(task_id: str | None) -> Iterator[None]:
    try:
        yield
    except MCPError as error:
        raise type(error)(f"Task {task_id!r}: {error}") from None
