"""Many calls of one tool as a task."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from airflow_provider_mcp.client.tool_call import ToolCall
from airflow_provider_mcp.client.trace import Trace
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError, MCPOutcomeUnknownError
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.failures import reworded
from airflow_provider_mcp.hooks.mcp import positive
from airflow_provider_mcp.operators.batch_progress import BatchProgress
from airflow_provider_mcp.operators.batch_run import BatchRun
from airflow_provider_mcp.operators.call import MCPCallOperator
from airflow_provider_mcp.operators.files import FileStore
from airflow_provider_mcp.operators.output import FAILURES_KEY, PARTIAL_KEY
from airflow_provider_mcp.operators.record import CallRecord
from airflow_provider_mcp.results.json_text import container_or_text
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.results.tool_result import ToolResult, text_holder
from airflow_provider_mcp.runtime.journal import Journal
from airflow_provider_mcp.runtime.masking import Preview, masked_text
from airflow_provider_mcp.runtime.task_try import TaskTry

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath, XComArg

MAX_CONCURRENCY = 1000
_SHOWN_FAULTS, _RECORDED_FAILURES = 10, 50


class MCPBatchOperator(MCPCallOperator):
    """
    Calls one tool for each item of a list, on one session, and returns the values in the list's order.

    It takes the options of ``MCPToolOperator`` but ``job``, ``answers`` and ``deferrable``.

    :param arguments: A list with one object of arguments for each call. (templated)
    :param concurrency: How many calls are in flight at once.
    :param rate_limit: How many calls start in a second.
    :param on_error: ``fail`` starts no more calls after a failure. ``collect`` goes on, gives None for
        each failed item, and lists those in the XCom ``mcp_failures``.
    """

    template_fields: Sequence[str] = ("mcp_conn_id", "tool", "arguments", "files_path")

    def __init__(
        self,
        *,
        tool: str,
        arguments: Sequence[Any] | XComArg | str,
        concurrency: int = 8,
        rate_limit: float | None = None,
        on_error: Literal["fail", "collect"] = "fail",
        fail_if: str | None = None,
        validate_output: bool = True,
        idempotent: bool | None = None,
        files_path: str | ObjectStoragePath | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tool = tool
        self.arguments = arguments
        self.concurrency = concurrency
        self.rate_limit = rate_limit
        self.on_error = on_error
        self.fail_if = fail_if
        self.validate_output = validate_output
        self.idempotent = idempotent
        self.files_path = files_path
        checked = ("concurrency", "rate_limit", "on_error", "fail_if", "idempotent")
        self._check_options({name: getattr(self, name) for name in checked})

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        super().check_options(options)
        if (
            type(concurrency := options.get("concurrency", 1)) is not int
            or not 0 < concurrency <= MAX_CONCURRENCY
        ):
            raise MCPConfigError(f"concurrency must be from 1 to {MAX_CONCURRENCY}, got {concurrency!r}.")
        if options.get("rate_limit") is not None:
            positive("rate_limit", options["rate_limit"])
        if options.get("on_error", "fail") not in ("fail", "collect"):
            raise MCPConfigError(f"on_error must be 'fail' or 'collect', got {options['on_error']!r}.")

    def execute(self, context: Context) -> Any:
        scope, task = self._error_scope(self.tool), TaskTry.current()
        record = CallRecord("batch", scope)
        with self._recorded(context, record) as outcome:
            record.given_arguments = items = self._arguments(context)
            journal = Journal(task.state if task else None)
            progress, earlier = (
                BatchProgress(journal, len(items)),
                journal.read() if task and task.has_retries else [],
            )
            try:
                if items:
                    self.hook._run(lambda caller: self._run(caller, record, items, progress, earlier))
            except BaseException:
                if progress.values and self.do_xcom_push:
                    context["ti"].xcom_push(PARTIAL_KEY, progress.results())
                raise
            finally:
                self._report(context, record, items, progress)
            outcome.value = progress.results()
            outcome.files = [
                {"index": i, **entry} for i in sorted(progress.files) for entry in progress.files[i]
            ]
        return outcome.value

    def _arguments(self, context: Context) -> list[Any]:
        items = self._rendered("arguments")
        items = container_or_text(items) if isinstance(items, str) else items
        if isinstance(items, (str, bytes)) or not isinstance(items, Sequence):
            raise MCPArgumentError(
                f"a batch needs a list of objects as its arguments, got a {type(items).__name__}."
            )
        return list(items)

    async def _run(
        self,
        caller: Caller,
        record: CallRecord,
        items: list[Any],
        progress: BatchProgress,
        earlier: list[Any],
    ) -> None:
        scope, files, shaping = record.scope, FileStore(self.files_path), self._shaping()

        async def keep(result: ToolResult) -> tuple[Any, list[dict[str, Any]]]:
            has_files = not all(map(text_holder, result.content))
            kept = make_storable(await asyncio.to_thread(files.keep, result))[0] if has_files else []
            value, changes = make_storable(shaping.apply(result))
            if changes and not warned:
                warned.append(True)
                self.log.warning("XCom cannot hold a result as it is: %s", changes[0])
            return value, kept

        warned: list[bool] = []
        with scope.failures():
            calls = await self._prepared(caller, items)
            first, task = calls[0].call.trace, TaskTry.current()
            scope.trace.server, scope.trace.protocol = first.server, first.protocol
            scope.trace.idempotent, is_write = first.idempotent, not first.idempotent
            record.given_arguments = [call.arguments for call in calls.values()]
            progress.resume(earlier, record.given_arguments, is_write=is_write)
        self.log.info("Calling tool %r for %d of %d items.", self.tool, len(progress.pending()), len(items))
        run = BatchRun(
            caller=caller,
            progress=progress,
            keep=keep,
            concurrency=self.concurrency,
            rate_limit=self.rate_limit,
            stops_at_failure=self.on_error == "fail",
            notes_ahead=bool(is_write and task and task.has_retries),
        )
        await run.run(calls)
        counts = "{succeeded} of {total} calls succeeded and {failed} failed".format(**progress.counts())
        if run.stopped_by:
            raise reworded(run.stopped_by[1], f"Item {run.stopped_by[0]} stopped the batch; {counts}. ")
        if progress.failures and self.on_error == "fail":
            first_index = min(progress.failures)
            with scope.failures():
                raise MCPOutcomeUnknownError(
                    f"{counts}. Item {first_index}: {progress.failures[first_index]['message']}"
                )

    async def _prepared(self, caller: Caller, items: list[Any]) -> dict[int, ToolCall]:
        calls, faults = {}, []
        for index, item in enumerate(items):
            try:
                if not isinstance(item, Mapping):
                    raise MCPArgumentError(f"it must be an object of arguments, got a {type(item).__name__}.")
                calls[index] = await ToolCall.prepare(
                    caller.session, caller.index, self._new_call(item, Trace())
                )
            except MCPArgumentError as error:
                faults.append(f"\n  item {index}: {masked_text(str(error), caller.secrets, item)}")
                if len(faults) == _SHOWN_FAULTS:
                    break
        if faults:
            raise MCPArgumentError(f"nothing was sent, since the arguments are wrong:{''.join(faults)}")
        return calls

    def _report(
        self, context: Context, record: CallRecord, items: list[Any], progress: BatchProgress
    ) -> None:
        failures, secrets = make_storable(progress.listed_failures())[0], record.scope.secrets
        shown = [
            failure | {"arguments": Preview(items[failure["index"]], secrets, characters=300).value}
            for failure in failures[:_RECORDED_FAILURES]
        ]
        record.details |= {
            "batch": progress.counts() | {"failures": shown},
            "may_have_run": bool(progress.values or failures),
        }
        if failures or self.on_error == "collect":
            context["ti"].xcom_push(FAILURES_KEY, failures)
        if failures:
            self.log.warning(
                "%d calls failed. The first is item %d: %s",
                len(failures),
                *map(failures[0].get, ("index", "message")),
            )
