"""Every page of a list tool as a task."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from airflow_provider_mcp.compat.private import clear_mark, has_retries, option_of, tries_left
from airflow_provider_mcp.compat.version import AirflowSkipException
from airflow_provider_mcp.exceptions import MCPArgumentError, MCPConfigError, MCPError
from airflow_provider_mcp.files.checkpoint import Checkpoint
from airflow_provider_mcp.files.finish import Finished
from airflow_provider_mcp.files.row_file import RowFile, tell_outlets
from airflow_provider_mcp.files.sources import rows_from
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.connector import positive
from airflow_provider_mcp.hooks.pages import Pages, as_object, rows_or_select
from airflow_provider_mcp.incremental.watermark import Watermark
from airflow_provider_mcp.incremental.window import MAX_REMEMBERED, Incremental, Window, spelt
from airflow_provider_mcp.operators.base import MCPCallOperator
from airflow_provider_mcp.operators.extract_run import MAX_READINGS, ExtractRun, may_read_again
from airflow_provider_mcp.operators.rendering import OF_THE_RUN
from airflow_provider_mcp.paging.repeats import ReadAgain
from airflow_provider_mcp.paging.styles import with_key
from airflow_provider_mcp.paging.walk import Paging, check_paging
from airflow_provider_mcp.records.record import CallRecord
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.schema.argument_paths import argument_at, with_argument
from airflow_provider_mcp.schema.tool import Use
from airflow_provider_mcp.secrets.masking import Preview
from airflow_provider_mcp.state.paths import storage_path

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath, XComArg


class MCPExtractOperator(MCPCallOperator):
    """
    Reads every page of a list tool, and returns the rows or writes them to a file.

    It takes ``mcp_conn_id``, ``tool``, ``arguments``, ``parser``, ``parse_from``, ``fail_if``, ``retry_if``,
    ``validate_output`` and ``call_timeout`` as ``MCPToolOperator`` does, and applies them to each page.

    :param paging: How the tool pages: one of ``paging``, or None for one page.
    :param rows: JMESPath that picks the list of rows from a page's value.
    :param incremental: How to ask only for the rows that are new since the last run.
    :param output_path: A ``.jsonl``, ``.jsonl.gz`` or ``.parquet`` file for the rows. The task's value is
        then its ``uri``, ``rows``, ``pages`` and ``bytes``. (templated)
    :param columns: Types by column name for a Parquet file, as in ``{"price": float}``.
    :param skip_if_empty: Whether a run with no rows skips, and so writes no file and no asset event.
    :param rate_limit: How many calls start in a second.
    :param for_each: Parent rows, for each of which every page is read: a list, a file of rows, or a task's
        value that names one. (templated)
    :param row_arguments: JMESPath that builds a parent's arguments, which are added to ``arguments``.
    :param concurrency: How many parents are read at once.
    :param idempotent: True vouches for a tool that its server marks as one that writes.
    """

    template_fields: Sequence[str] = ("mcp_conn_id", "tool", "arguments", "output_path", "for_each")

    def __init__(
        self,
        *,
        tool: str,
        paging: Paging | None,
        arguments: Mapping[str, Any] | XComArg | str | None = None,
        rows: str = "@",
        incremental: Incremental | None = None,
        output_path: str | ObjectStoragePath | None = None,
        skip_if_empty: bool = False,
        rate_limit: float | None = None,
        fail_if: str | None = None,
        retry_if: str | None = None,
        validate_output: bool = True,
        idempotent: bool | None = None,
        retry_after: str | None = None,
        columns: Mapping[str, type] | None = None,
        for_each: Any = None,
        row_arguments: str = "@",
        concurrency: int = 8,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if incremental and self.max_active_tis_per_dag is None:
            self.max_active_tis_per_dag = 1
        self.for_each = for_each
        # Another task may give None, which is no list.
        self._has_parents = for_each is not None
        self.row_arguments = row_arguments
        self.concurrency = concurrency
        self.tool = tool
        self.paging = paging
        self.arguments = arguments
        self.rows = rows
        self.incremental = incremental
        self.output_path = output_path
        self.columns = columns
        self.skip_if_empty = skip_if_empty
        self.rate_limit = rate_limit
        self.fail_if = fail_if
        self.retry_if = retry_if
        self.retry_after = retry_after
        self.validate_output = validate_output
        self.idempotent = idempotent
        self._check_options(vars(self))

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        # Airflow's own lock: two runs at once would both deliver the same rows.
        return super().partial(
            **({"max_active_tis_per_dag": 1} if kwargs.get("incremental") else {}) | kwargs
        )

    @classmethod
    def check_options(cls, options: dict[str, Any]) -> None:
        super().check_options(options)
        check_paging(options.get("paging"))
        Expression(options.get("rows", "@"), option="rows")
        rows_or_select(options.get("rows"), options.get("select"))
        if not isinstance(incremental := options.get("incremental"), Incremental | None):
            raise MCPConfigError(f"incremental must be an Incremental, got a {type(incremental).__name__}.")
        Expression(options.get("row_arguments", "@"), option="row_arguments")
        if type(concurrency := options.get("concurrency", 1)) is not int or concurrency < 1:
            raise MCPConfigError(f"concurrency must be a whole number above zero, got {concurrency!r}.")
        if incremental and options.get("for_each") is not None:
            raise MCPConfigError(
                "one watermark for all of for_each would hide the older rows of a new parent. Make the task "
                "that gives the parents incremental."
            )
        if options.get("rate_limit") is not None:
            positive("rate_limit", options["rate_limit"])

    def execute(self, context: Context) -> Any:
        record = self._new_record("extract", self._spec(self.arguments, use=Use.PAGES))
        value = self._recorded(context, record, lambda: self._extract(context, record)).value
        summary = record.details["extract"]
        if self.skip_if_empty and not summary["rows"]:
            raise AirflowSkipException("There are no rows, and skip_if_empty is set.")
        tell_outlets(context, uri=summary["uri"], rows=summary["rows"])
        return value

    def _extract(self, context: Context, record: CallRecord) -> Finished:
        for reading in range(1, MAX_READINGS):
            try:
                return self._read_once(context, record, is_first=reading == 1)
            except MCPError as error:
                if not may_read_again(error):
                    raise
                sign = str(error).removesuffix(ReadAgain.WAY_OUT)
                record.warnings.add(f"The list was read again from its start. {sign}")
        return self._read_once(context, record, is_first=False)

    def _read_once(self, context: Context, record: CallRecord, *, is_first: bool) -> Finished:
        record.given_arguments = arguments = as_object(self._arguments(context))
        with self._row_file(context) as file:
            checkpoint = _checkpoint(context, file, may_resume=is_first)
            watermark, window = self._watermark(context, arguments), None
            if watermark and self.incremental:
                window = watermark.open_window(checkpoint.began if checkpoint else time.time())
                record.given_arguments = _with_since(arguments, self.incremental, window)
                if file and not watermark.has_own_output and storage_path(self.output_path).exists():
                    raise MCPConfigError(
                        f"{file.uri} holds the rows of another run, which the new rows alone would replace. "
                        "Put {{ run_id }} in output_path."
                    )
            run = ExtractRun(record, file, window, checkpoint)
            try:
                self._connector.run(lambda caller: self._read(caller, run))
            except BaseException as error:
                is_spoilt = isinstance(error, MCPError) and may_read_again(error)
                if checkpoint:
                    checkpoint.discard() if is_spoilt or not checkpoint.is_kept else checkpoint.flush()
                raise
            finally:
                record.details["extract"] = summary = run.progress()
                if watermark and window:
                    summary |= self._report(window) | {"variable": watermark.variable}
            if watermark and window:
                watermark.close_window(window, has_rows=run.rows > 0)
                summary["watermark"] = window.watermark
                if window.has_forgotten:
                    record.warnings.add(
                        f"Over {MAX_REMEMBERED:,} rows lie at the watermark or within the lag. The next run "
                        "may deliver some of them again."
                    )
            is_skipped = self.skip_if_empty and not run.rows
            finished = Finished([] if is_skipped else self._value(run))
            summary["uri"] = file.uri if file and not is_skipped else None
        run.log_progress("The extract is complete")
        return finished

    def _watermark(self, context: Context, arguments: Mapping[str, Any]) -> Watermark | None:
        if not self.incremental:
            return None
        if (task := self._task_try(context)) is None:
            raise MCPConfigError("incremental keeps its watermark in Airflow. Test it with dag.test().")
        if found := re.search(OF_THE_RUN, str(self._written_arguments)):
            raise MCPConfigError(
                f"an argument has {found[1]}, which differs in each run, so no run would find the "
                "watermark of the one before. Leave out that argument, or leave out incremental."
            )
        mapped = self.dag.task_dict.get(self.task_id) if self.get_dag() else None
        own_rows = (
            self.rows
            if mapped and mapped.is_mapped and self.rows != (option_of(mapped, "rows") or "@")
            else None
        )
        return Watermark(task.state, self.incremental, self.mcp_conn_id, self.tool, arguments, own_rows)

    async def _read(self, caller: Caller, run: ExtractRun) -> None:
        fixed = run.record.given_arguments
        spec = self._spec(fixed, use=Use.PAGES)

        def pages_of(parent: Mapping[str, Any] | None) -> Pages:
            wired = (*spec.wired, *((name,) for name in parent or () if parent and parent[name] is None))
            return Pages(
                caller,
                replace(spec, arguments={**fixed, **(parent or {})}, wired=wired),
                rows=self.rows,
                paging=with_key(self.paging, self.incremental.key if self.incremental else None, self.rows),
                warnings=run.record.warnings,
                rate_limit=self.rate_limit,
                needs=(self.incremental.argument,) if self.incremental else (),
            )

        shown = Preview(fixed, caller.secrets, characters=2000)
        self.log.info(
            "Reading the pages of tool %r on connection %r with %s", self.tool, self.mcp_conn_id, shown
        )
        if run.checkpoint and run.checkpoint.is_replaying:
            self.log.info("It goes on from the checkpoint of an earlier try.")
        async with run.telling():
            if self._has_parents:
                await run.read_children(pages_of, self._parents(), self.concurrency)
            else:
                await run.read(pages_of(None))

    def _parents(self) -> Iterator[Mapping[str, Any]]:
        expression = Expression(self.row_arguments, option="row_arguments")
        for index, row in enumerate(rows_from(self._rendered("for_each"))):
            if not isinstance(arguments := expression.pick(row), dict):
                raise MCPArgumentError(
                    f"{expression} must build an object of arguments, as '{{ticket: id}}' does, but gives "
                    f"{show(arguments)} for row {index:,} of for_each."
                )
            yield arguments

    def _value(self, run: ExtractRun) -> Any:
        if run.file:
            published = run.file.publish()
            return {
                "uri": published["uri"],
                "rows": run.rows,
                "pages": run.pages,
                "bytes": published["bytes"],
            }
        rows, changes = make_storable(run.held)
        run.record.warnings.add(*(f"XCom cannot hold the rows as they are: {change}" for change in changes))
        return rows

    def _report(self, window: Window) -> dict[str, Any]:
        if window.known:
            self.log.info("%d rows are left out, which an earlier run has delivered.", window.known)
        if window.later:
            self.log.info("%d rows are left out, which lie past this run's window.", window.later)
        if window.older:
            self.log.info("%d rows are left out, which lie below %s.", window.older, window.since)
        dropped = window.known + window.later + window.older
        return {"since": spelt(window.since), "watermark": window.start.watermark, "dropped": dropped}


def _checkpoint(context: Context, file: RowFile | None, *, may_resume: bool) -> Checkpoint | None:
    ti: Any = context.get("ti")
    if not (file and ti and has_retries(ti)):
        return None
    checkpoint = Checkpoint(file.scratch, clear_mark(ti), is_kept=tries_left(ti) > 0)
    if may_resume and ti.try_number > 1:
        checkpoint.open()
    return checkpoint


def _with_since(arguments: Mapping[str, Any], incremental: Incremental, window: Window) -> Mapping[str, Any]:
    if argument_at(arguments, incremental.argument) is not None:
        raise MCPConfigError(
            f"incremental sets {incremental.argument!r}, so leave it out. The first run sends start."
        )
    return arguments if window.since is None else with_argument(arguments, incremental.argument, window.sent)
