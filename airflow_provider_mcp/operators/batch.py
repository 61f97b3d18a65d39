"""Many calls of one tool as a task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from airflow_provider_mcp.client.call import CallState
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError, MCPOutcomeUnknownError
from airflow_provider_mcp.hooks.failures import reworded
from airflow_provider_mcp.hooks.mcp import positive
from airflow_provider_mcp.hooks.sessions import AsyncSession
from airflow_provider_mcp.operators.base import MCPCallOperator
from airflow_provider_mcp.operators.batch_progress import BatchProgress
from airflow_provider_mcp.operators.batch_run import BatchRun
from airflow_provider_mcp.operators.finish import Finished
from airflow_provider_mcp.operators.output import FAILURES_KEY, PARTIAL_KEY
from airflow_provider_mcp.results.json_text import container_or_text
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.runtime.journal import Journal
from airflow_provider_mcp.runtime.masking import Preview, masked_text
from airflow_provider_mcp.runtime.record import CallRecord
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
        record, task = self._new_record("batch"), TaskTry.current()
        with self._recorded(context, record) as ends:
            record.given_arguments = items = self._arguments(context)
            journal = Journal(task.state if task else None)
            progress, earlier = (
                BatchProgress(journal, len(items)),
                journal.read() if task and task.has_retries else [],
            )
            try:
                if items:
                    self.hook.run(lambda session: self._run(session, record, items, progress, earlier))
            except BaseException:
                if progress.values and self.do_xcom_push:
                    context["ti"].xcom_push(PARTIAL_KEY, progress.results())
                raise
            finally:
                self._report(context, record, items, progress)
            files = [{"index": i, **entry} for i in sorted(progress.files) for entry in progress.files[i]]
            ends.append(Finished(progress.results(), files))
        return ends[0].value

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
        session: AsyncSession,
        record: CallRecord,
        items: list[Any],
        progress: BatchProgress,
        earlier: list[Any],
    ) -> None:
        scope, finisher = session.scope(record.call), self._finisher(self.files_path)
        with scope.failures():
            calls = await self._prepared(session, items)
            first, task = calls[0], TaskTry.current()
            record.call.server, record.call.protocol = first.server, first.protocol
            record.call.idempotent, is_write = first.idempotent, not first.idempotent
            record.given_arguments = [call.arguments for call in calls.values()]
            progress.resume(earlier, record.given_arguments, is_write=is_write)
        self.log.info("Calling tool %r for %d of %d items.", self.tool, len(progress.pending()), len(items))
        run = BatchRun(
            session=session,
            progress=progress,
            finisher=finisher,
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

    async def _prepared(self, session: AsyncSession, items: list[Any]) -> dict[int, CallState]:
        calls, faults = {}, []
        for index, item in enumerate(items):
            try:
                if not isinstance(item, Mapping):
                    raise MCPArgumentError(f"it must be an object of arguments, got a {type(item).__name__}.")
                calls[index] = CallState(self._spec(item))
                await session.client.prepare(calls[index])
            except MCPArgumentError as error:
                faults.append(f"\n  item {index}: {masked_text(str(error), session.secrets, item)}")
                if len(faults) == _SHOWN_FAULTS:
                    break
        if faults:
            raise MCPArgumentError(f"nothing was sent, since the arguments are wrong:{''.join(faults)}")
        return calls

    def _report(
        self, context: Context, record: CallRecord, items: list[Any], progress: BatchProgress
    ) -> None:
        failures, secrets = make_storable(progress.listed_failures())[0], record.secrets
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
