"""Many calls of one tool as a task."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

from airflow_provider_mcp.batches.batch import Batch
from airflow_provider_mcp.batches.bulk import Bulk
from airflow_provider_mcp.batches.items import Item, indexed_results, items_in, reject, with_results
from airflow_provider_mcp.batches.reuse import Reuse
from airflow_provider_mcp.client.call import CallSpec
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError
from airflow_provider_mcp.files.finish import Finished, Finisher
from airflow_provider_mcp.files.row_file import RowFile
from airflow_provider_mcp.files.spool import Spool
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.failures import reworded
from airflow_provider_mcp.hooks.lookup import Lookup, Paused
from airflow_provider_mcp.hooks.pages import as_object
from airflow_provider_mcp.hooks.running import fail_if_replaced, is_replaced
from airflow_provider_mcp.operators.many import (
    ALL_FAILED,
    MAX_LISTED_FAILURES,
    RECORDED_FAILURES,
    MCPManyCallsOperator,
    listed,
)
from airflow_provider_mcp.operators.output import FAILURES_KEY, PARTIAL_KEY
from airflow_provider_mcp.operators.review import Plan
from airflow_provider_mcp.operators.writing import Resumption
from airflow_provider_mcp.parsers.base import stable_repr
from airflow_provider_mcp.records.record import CallRecord
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import container_or_text, to_json
from airflow_provider_mcp.results.storable import make_storable

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath, XComArg

log = logging.getLogger(__name__)

MAX_PARTIAL_BYTES = 1_000_000


class MCPBatchOperator(MCPManyCallsOperator):
    """
    Calls one tool for each item of a list or each row of a source, on one session, and keeps their order.

    It takes the options of ``MCPToolOperator`` but ``job``, ``answers`` and ``deferrable``.

    :param arguments: A list with one object of arguments for each call. With ``for_each``, one
        object of the arguments that all calls share. (templated)
    :param for_each: A list, a file of rows, or a task's value that names one. Each row then comes out with
        its result. (templated)
    :param row_arguments: JMESPath that builds a call's arguments from a row.
    :param into: The field of each row that gets its result, or null if it failed.
    :param bulk: How to put many rows or items in one call.
    :param concurrency: How many calls are in flight at once.
    :param rate_limit: How many calls start in a second.
    :param on_error: ``fail`` starts no more calls after a failure. ``collect`` goes on, gives None for
        each failed item, and lists those in the XCom ``mcp_failures``. The default is ``fail``, unless
        ``rejects_path`` or ``max_failures`` is set.
    :param max_failures: A count, or below 1 a share, of failures to collect. Past it the task fails.
    :param rejects_path: A file for each failed row with its reason. (templated)
    :param reuse_for: How long the result of a read stands in for a call with the same arguments.
    :param state_path: The folder that keeps those results for later runs. (templated)
    """

    template_fields: Sequence[str] = (
        "mcp_conn_id",
        "tool",
        "arguments",
        "for_each",
        "files_path",
        "output_path",
        "rejects_path",
        "state_path",
        "plan_only",
        "plan_path",
    )

    def __init__(
        self,
        *,
        tool: str,
        arguments: Sequence[Any] | Mapping[str, Any] | XComArg | str | None = None,
        concurrency: int = 8,
        rate_limit: float | None = None,
        on_error: Literal["fail", "collect"] | None = None,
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
        for_each: Any = None,
        row_arguments: str = "@",
        into: str = "result",
        bulk: Bulk | None = None,
        rejects_path: str | ObjectStoragePath | None = None,
        reuse_for: timedelta | None = None,
        state_path: str | ObjectStoragePath | None = None,
        lookup: Lookup | None = None,
        plan_only: bool | str = False,
        approve: bool = False,
        plan_path: str | ObjectStoragePath | None = None,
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
        self.for_each = for_each
        # Another task may give None, which is no list.
        self._has_rows = for_each is not None
        self.row_arguments = row_arguments
        self.into = into
        self.bulk = bulk
        self.rejects_path = rejects_path
        self.reuse_for = reuse_for
        self.state_path = state_path
        self.lookup = lookup
        self.plan_only = plan_only
        self.approve = approve
        self.plan_path = plan_path
        self._check_options(vars(self))

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        super().check_options(options)
        Expression(options.get("row_arguments", "@"), option="row_arguments")
        if not (isinstance(into := options.get("into", "result"), str) and into):
            raise MCPConfigError(f"into must be the name of a field, got {into!r}.")
        if not isinstance(bulk := options.get("bulk"), Bulk | None):
            raise MCPConfigError(f"bulk must be a Bulk, got a {type(bulk).__name__}.")
        reuse_for = options.get("reuse_for")
        if reuse_for is not None and not (isinstance(reuse_for, timedelta) and reuse_for > timedelta(0)):
            raise MCPConfigError(f"reuse_for must be a timedelta above zero, got {reuse_for!r}.")
        if reuse_for is None and options.get("state_path") is not None:
            raise MCPConfigError("a batch's state_path keeps results, so say with reuse_for for how long.")
        if options.get("_has_rows") is False:
            if options["row_arguments"] != "@" or options["into"] != "result":
                raise MCPConfigError("row_arguments and into are for the rows of for_each, which is not set.")
            if options["arguments"] is None:
                raise MCPConfigError("a batch needs a list as its arguments, or rows in for_each.")

    def _run(self, context: Context, resumption: Resumption) -> Any:
        record = self._new_record("batch", self._spec(self.arguments))
        record.ledger = self._open_ledger(context)

        def work() -> Finished:
            self._refuse_shared_files()
            approval, granted = self._approval(context, record, resumption, [self.tool, repr(self.bulk)])
            items = self._items(context, record) if granted is None else Spool(Item(*one) for one in granted)
            batch = self._batch(context, record, items, resumption)
            if self._wants_plan(granted):
                plan = self._connector.run(partial(self._plan, batch))
                if planned := self._review(context, record, plan, approval, resumption.deadline):
                    return planned
            with self._row_file(context) as file, self._rejects_file(context) as rejects:
                batch.reuse = self._reuse()
                with closing(batch.reuse) if batch.reuse else nullcontext():
                    self._call_each(context, record, batch, rejects)
                value = file.store(context, self._values(batch)) if file else list(self._values(batch))
            if self._has_rows and not file:
                value, changes = make_storable(value)
                record.warnings.add(*(f"XCom cannot hold the rows as they are: {one}" for one in changes))
            return Finished(
                value, [{"index": n, **one} for n in sorted(batch.files) for one in batch.files[n]]
            )

        return self._carried_out(context, record, resumption, work)

    def _arguments(self, context: Context) -> Any:
        """As ``arguments`` has them: the list, or with ``for_each`` what all calls share."""
        given = self._rendered("arguments")
        if self._has_rows:
            return as_object(given)
        items = container_or_text(given) if isinstance(given, str) else given
        if isinstance(items, (str, bytes)) or not isinstance(items, Sequence):
            raise MCPArgumentError(
                f"a batch needs a list of objects as its arguments, got a {type(items).__name__}."
            )
        return list(items)

    def _described_call(self, context: Context) -> list[Any]:
        return super()._described_call(context) + [self._rendered("for_each")] * self._has_rows

    def _items(self, context: Context, record: CallRecord) -> list[Item] | Spool[Item]:
        record.given_arguments = given = self._arguments(context)
        if self._has_rows:
            return Spool(
                items_in(self._rendered("for_each"), self.row_arguments, given, self.bulk, self.into)
            )
        return [
            Item(one, self.bulk.arguments_for(one, self._shared()) if self.bulk else one) for one in given
        ]

    def _shared(self) -> Mapping[str, Any]:
        """What the calls of a bulk share, if ``arguments`` is the list of its rows."""
        return {}

    def _batch(self, context: Context, record: CallRecord, items: Any, resumption: Resumption) -> Batch:
        shaping, has_file = record.call.spec.shaping, self.output_path is not None

        def spec_of(index: int, arguments: Any) -> CallSpec:
            wired = self._wired_items.get(index, self._wired)
            return self._spec(arguments, shaping, wired=wired, has_lookup=self.lookup is not None)

        return Batch(
            items=items,
            endings=Spool() if has_file else [None] * len(items),
            spec_of=spec_of,
            summary=record.call,
            lanes=self._lanes(len(items)),
            finisher=Finisher(
                self.files_path if len(items) else None,
                gives_rows=has_file and not self._has_rows,
                is_for_xcom=not self._has_rows,
            ),
            ledger=record.ledger,
            needs_results=self._needs_results(context),
            collects=self._collects,
            bulk=self.bulk,
            settler=self._settler(resumption),
        )

    def _reuse(self) -> Reuse | None:
        if self.reuse_for is None:
            return None
        # Of a bulk call each row's result is kept, and not the reply that these have read.
        reading = (
            [self.bulk.results, self.select, self.parse_from, stable_repr(self.parser)] if self.bulk else []
        )
        source = [self.mcp_conn_id, self._connector.settings.server_id, self.tool, *reading]
        return Reuse(self.reuse_for, self.state_path, source)

    async def _plan(self, batch: Batch, caller: Caller) -> Plan:
        prepared: Spool[Item] = Spool()
        with caller.scope(batch.summary).failures():
            await batch.prepare_all(caller, prepared.append)
        lines = Spool(
            {"index": index, "tool": self.tool, "arguments": item.arguments}
            for index, item in enumerate(prepared)
            if not item.fault
        )
        counts = {"rows" if self.bulk else "calls": len(lines), "rejected": len(prepared) - len(lines)}
        kept = ([item.row, None if item.fault else item.arguments, item.fault] for item in prepared)
        return Plan(counts, lines, kept, is_empty=not len(lines))

    def _values(self, batch: Batch) -> Iterable[Any]:
        if self._has_rows:
            return with_results(batch.ends(), self.into)
        return indexed_results(batch.endings) if self.output_path is not None else _results(batch)

    def _call_each(self, context: Context, record: CallRecord, batch: Batch, rejects: RowFile | None) -> None:
        batch.open()
        planned = record.ledger and record.ledger.planned
        try:
            if len(batch.items):
                self.log.info("Calling tool %r for %d items.", self.tool, len(batch.items))
                try:
                    self._connector.run(batch.send)
                finally:
                    batch.close_page()
                    batch.lanes.log()
                    record.given_arguments = batch.first_arguments or record.given_arguments
                self._judge(batch)
            elif planned:
                planned.recall(self.mcp_conn_id)
        except Paused:
            self._report(record, batch)
            raise
        except BaseException:
            if not is_replaced():
                self._leave_traces(context, record, batch, rejects)
            raise
        if record.ledger and record.ledger.planned:
            record.ledger.planned.has_failures = bool(batch.failed)
        failures = self._report(record, batch)
        self._note_rejects(record, batch, rejects)
        if failures is not None and context:
            fail_if_replaced()
            context["ti"].xcom_push(FAILURES_KEY, failures)

    def _judge(self, batch: Batch) -> None:
        if (first := batch.first_failure) is None:
            return
        counts, stopped_by = (
            f"{batch.succeeded} of {len(batch.items)} calls succeeded and {batch.failed} failed",
            batch.lanes.stopped_by,
        )
        if self.max_failures is not None and batch.failed > batch.lanes.max_failures:
            first = stopped_by or first
            opening = f"{counts}, which is past max_failures={self.max_failures}. Item {first[0]}: "
        elif stopped_by:
            first, opening = stopped_by, f"Item {stopped_by[0]} stopped the batch; {counts}. "
        elif not self._collects:
            opening = f"{counts}. Item {first[0]}: "
        elif batch.first_unsettled:
            first = batch.first_unsettled
            opening = f"{counts}, of which {batch.unsettled} may have written or never ran. Item {first[0]}: "
        elif self.max_failures is None and batch.failed >= ALL_FAILED and not batch.succeeded:
            opening = (
                f"All {batch.failed} calls failed. To collect so many, set max_failures. Item {first[0]}: "
            )
        elif self.max_failures is None and batch.failed > 1 and batch.has_only_invalid_items:
            opening = f"No item has valid arguments. To collect them all, set max_failures. Item {first[0]}: "
        else:
            return
        raise reworded(first[1], opening)

    def _leave_traces(
        self, context: Context, record: CallRecord, batch: Batch, rejects: RowFile | None
    ) -> None:
        """For a batch that fails. No fault here must take the place of its own error."""
        try:
            xcoms = {FAILURES_KEY: self._report(record, batch)}
            if batch.succeeded and self.do_xcom_push and self.output_path is None:
                partial = make_storable(list(_results(batch)))[0]
                xcoms[PARTIAL_KEY] = partial if len(to_json(partial)) <= MAX_PARTIAL_BYTES else None
            for key, value in xcoms.items() if context else ():
                if value is not None:
                    context["ti"].xcom_push(key, value)
            self._note_rejects(record, batch, rejects)
        except Exception:
            log.exception("The batch's failures cannot be stored.")

    def _note_rejects(self, record: CallRecord, batch: Batch, file: RowFile | None) -> None:
        rejects = (reject(index, item.row, failure) for index, item, failure in batch.failures())
        if uri := self._write_rejects(file, rejects):
            record.details["batch"]["rejects"] = uri

    def _report(self, record: CallRecord, batch: Batch) -> list[dict[str, Any]] | None:
        """Complete the record, and return what belongs in ``mcp_failures``."""
        failures = [
            listed(
                index,
                one.type,
                one.message,
                item.row if item.arguments is None else item.arguments,
                record.secrets,
            )
            for index, item, one in islice(batch.failures(), MAX_LISTED_FAILURES)
        ]
        record.durations = batch.lanes.durations
        record.errors = [one for one in failures if one["index"] not in batch.inherited]
        record.errors += record.errors[-1:] * (batch.failed - len(failures))
        record.details["batch"] = batch.counts() | {"failures": failures[:RECORDED_FAILURES]}
        if batch.may_have_run:
            record.details["may_have_run"] = True
        if failures:
            first = failures[0]
            self.log.warning(
                "%d calls failed. The first is item %d: %s", batch.failed, first["index"], first["message"]
            )
        return failures if failures or self._collects else None


def _results(batch: Batch) -> Iterator[Any]:
    return (ending.value if isinstance(ending, Finished) else None for ending in batch.endings)
