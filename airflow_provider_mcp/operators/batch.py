"""Many calls of one tool as a task."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from airflow_provider_mcp.client.call import CallState, Outcome
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError
from airflow_provider_mcp.files.row_file import rows_in
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.connector import positive
from airflow_provider_mcp.hooks.failures import reworded
from airflow_provider_mcp.hooks.running import fail_if_replaced, is_replaced
from airflow_provider_mcp.operators.base import MCPCallOperator
from airflow_provider_mcp.operators.batch_run import BatchRun
from airflow_provider_mcp.operators.finish import Finished, Finisher
from airflow_provider_mcp.operators.output import FAILURES_KEY, PARTIAL_KEY
from airflow_provider_mcp.records.record import CallRecord
from airflow_provider_mcp.results.json_text import container_or_text, to_json
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.secrets.masking import Preview, masked_text
from airflow_provider_mcp.writes.planned import PlannedBatch

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath, XComArg

log = logging.getLogger(__name__)

MAX_CONCURRENCY = 1000
MAX_LISTED_FAILURES, MAX_PARTIAL_BYTES = 1000, 1_000_000
# So many items that all fail have one cause, which is none of theirs.
ALL_FAILED = 20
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
    :param max_failures: A count, or below 1 a share, of failures to collect. Past it the task fails.
    """

    template_fields: Sequence[str] = ("mcp_conn_id", "tool", "arguments", "files_path", "output_path")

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
        once: bool = False,
        retry_if: str | None = None,
        output_path: str | ObjectStoragePath | None = None,
        retry_after: str | None = None,
        max_failures: float | None = None,
        columns: Mapping[str, type] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tool = tool
        self.arguments = arguments
        self.concurrency = concurrency
        self.rate_limit = rate_limit
        self.on_error = on_error
        self.max_failures = max_failures
        self.fail_if = fail_if
        self.retry_if = retry_if
        self.retry_after = retry_after
        self.validate_output = validate_output
        self.idempotent = idempotent
        self.files_path = files_path
        self.output_path = output_path
        self.columns = columns
        self.once = once
        self._check_options(vars(self))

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
        if (most := options.get("max_failures")) is not None and not (
            type(most) in (int, float) and most >= 0
        ):
            raise MCPConfigError(f"max_failures must be a count, or a share below 1, got {most!r}.")
        if options.get("on_error", "fail") not in ("fail", "collect"):
            raise MCPConfigError(f"on_error must be 'fail' or 'collect', got {options['on_error']!r}.")

    def execute(self, context: Context) -> Any:
        record = self._new_record("batch", self._spec(self.arguments))
        record.ledger = self._open_ledger(context)

        def work() -> Finished:
            record.given_arguments = items = self._arguments(context)
            with self._row_file(context) as file:
                run = self._call_each(context, record, items)
                value: Any = run.values()
                if file:
                    value = file.store(context, [row for item in value for row in rows_in(item)])
            files = [{"index": n, **entry} for n in sorted(run.finished) for entry in run.finished[n].files]
            return Finished(value, files)

        return self._recorded(context, record, work).value

    def _call_each(self, context: Context, record: CallRecord, items: list[Any]) -> BatchRun:
        ledger, shaping = record.ledger, record.call.spec.shaping
        run = BatchRun(
            calls=[
                CallState(self._spec(item, shaping, wired=self._wired_items.get(n, self._wired)))
                for n, item in enumerate(items)
            ],
            finisher=Finisher(self.files_path if items else None, gives_rows=self.output_path is not None),
            ledger=ledger,
            concurrency=self.concurrency,
            rate_limit=self.rate_limit,
            max_failures=self._failures_allowed(len(items)),
        )
        if ledger:
            ledger.plan(planned := PlannedBatch(run.calls, needs_results=self._needs_results(context)))
        try:
            if items:
                self._connector.run(lambda caller: self._run(caller, record, run))
            elif ledger:
                planned.recall(self.mcp_conn_id)
        except BaseException:
            if is_replaced():
                raise
            if run.finished and self.do_xcom_push and self.output_path is None:
                partial = make_storable(run.values())[0]
                if len(to_json(partial)) <= MAX_PARTIAL_BYTES:
                    _push_beside_error(context, PARTIAL_KEY, partial)
            _push_beside_error(context, FAILURES_KEY, self._report(record, run))
            raise
        if ledger:
            planned.has_failures = bool(run.failures)
        if (failures := self._report(record, run)) is not None and context:
            fail_if_replaced()
            context["ti"].xcom_push(FAILURES_KEY, failures)
        return run

    @property
    def _collects(self) -> bool:
        return self.on_error == "collect" or self.max_failures is not None

    def _failures_allowed(self, items: int) -> float:
        if self.max_failures is None:
            return math.inf if self._collects else 0
        return round(self.max_failures * items, 6) if self.max_failures < 1 else self.max_failures

    def _arguments(self, context: Context) -> list[Any]:
        items = self._rendered("arguments")
        items = container_or_text(items) if isinstance(items, str) else items
        if isinstance(items, (str, bytes)) or not isinstance(items, Sequence):
            raise MCPArgumentError(
                f"a batch needs a list of objects as its arguments, got a {type(items).__name__}."
            )
        return list(items)

    async def _run(self, caller: Caller, record: CallRecord, run: BatchRun) -> None:
        with caller.scope(record.call).failures():
            await run.recall(caller)
            await self._prepare(caller, run)
            await run.recall(caller)
        record.given_arguments = [call.arguments for call in run.calls]
        self.log.info("Calling tool %r for %d of %d items.", self.tool, len(run.pending()), len(run.calls))
        await run.run(caller)
        counts = "{succeeded} of {total} calls succeeded and {failed} failed".format(**run.counts())
        first, unsettled = min(run.failures, default=None), run.unsettled()
        if first is None:
            return
        if self.max_failures is not None and len(run.failures) > run.max_failures:
            first = first if run.stopped_by is None else run.stopped_by
            opening = f"{counts}, which is past max_failures={self.max_failures}. Item {first}: "
        elif run.stopped_by is not None:
            first, opening = run.stopped_by, f"Item {run.stopped_by} stopped the batch; {counts}. "
        elif not self._collects:
            opening = f"{counts}. Item {first}: "
        elif unsettled:
            first = unsettled[0]
            opening = f"{counts}, of which {len(unsettled)} never ran or may have written. Item {first}: "
        elif self.max_failures is None and len(run.failures) >= ALL_FAILED and not run.finished:
            opening = (
                f"All {len(run.failures)} calls failed. To collect so many, set max_failures. Item {first}: "
            )
        else:
            return
        raise reworded(run.failures[first], opening)

    async def _prepare(self, caller: Caller, run: BatchRun) -> None:
        faults = []
        for index in run.pending():
            item = (call := run.calls[index]).spec.arguments
            try:
                if not isinstance(item, Mapping):
                    raise MCPArgumentError(f"it must be an object of arguments, got a {type(item).__name__}.")
                await caller.client.prepare(call)
            except MCPArgumentError as error:
                fault = masked_text(str(error), caller.secrets, item)
                if self._collects:
                    run.fail_unsent(caller, index, fault)
                    continue
                faults.append(f"\n  item {index}: {fault}")
                if len(faults) == _SHOWN_FAULTS:
                    break
        if faults:
            raise MCPArgumentError(
                "nothing was sent, since the arguments are wrong. on_error='collect' would send the other "
                f"items:{''.join(faults)}"
            )

    def _report(self, record: CallRecord, run: BatchRun) -> list[dict[str, Any]] | None:
        """Complete the record, and return what belongs in ``mcp_failures``."""
        if known := next((call for call in run.calls if call.server), next(iter(run.calls), None)):
            summary = record.call
            summary.server, summary.protocol, summary.idempotent = (
                known.server,
                known.protocol,
                known.idempotent,
            )
        # A write that was cut off has no error of its own, and is the one that a person must look at.
        errors = {
            index: (
                "MCPOutcomeUnknownError",
                "The call was under way when the batch stopped, and may have run.",
            )
            for index in run.pending()
            if run.calls[index].outcome is Outcome.UNKNOWN and run.calls[index].may_have_written
        } | {index: (type(error).__name__, str(error)[:1000]) for index, error in run.failures.items()}
        listed = [{"index": n, "type": kind, "message": text} for n, (kind, text) in sorted(errors.items())]
        failures: list[dict[str, Any]] = make_storable(listed)[0]
        record.durations = run.durations
        record.errors = [one for one in failures if run.calls[one["index"]].earlier_try is None]
        shown = [
            failure | {"arguments": Preview(arguments, record.secrets, characters=300).value}
            for failure in failures[:_RECORDED_FAILURES]
            for arguments in [run.calls[failure["index"]].spec.arguments]
        ]
        counts = run.counts()
        counts["unfinished"] -= len(failures) - counts["failed"]
        record.details["batch"] = counts | {"failed": len(failures), "failures": shown}
        record.call.masked.update(*(call.masked for call in run.calls))
        if any(call.may_have_run for call in run.calls):
            record.details["may_have_run"] = True
        if failures:
            first = failures[0]
            self.log.warning(
                "%d calls failed. The first is item %d: %s", len(failures), first["index"], first["message"]
            )
        return failures[:MAX_LISTED_FAILURES] if failures or self._collects else None


def _push_beside_error(context: Context, key: str, value: Any) -> None:
    try:
        if value is not None and context:
            context["ti"].xcom_push(key, value)
    except Exception:  # It must not take the place of the batch's own error.
        log.exception("The XCom %s cannot be stored.", key)
