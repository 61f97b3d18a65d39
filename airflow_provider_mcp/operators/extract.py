"""Every page of a list tool as a task."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.compat.version import AirflowSkipException
from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.files.row_file import RowFile, tell_outlets
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.connector import positive
from airflow_provider_mcp.hooks.pages import Pages, as_object, rows_or_select
from airflow_provider_mcp.incremental.watermark import Watermark
from airflow_provider_mcp.incremental.window import MAX_REMEMBERED, Incremental, Window, is_in_future, spelt
from airflow_provider_mcp.operators.base import MCPCallOperator
from airflow_provider_mcp.operators.finish import Finished
from airflow_provider_mcp.paging.walk import Paging, check_paging
from airflow_provider_mcp.records.record import CallRecord
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import to_json_lines
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.schema.argument_paths import argument_at, with_argument
from airflow_provider_mcp.schema.tool import Use
from airflow_provider_mcp.secrets.masking import Preview

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath, XComArg

MAX_XCOM_MEGABYTES = 16
LOG_SECONDS = 10.0


@dataclass
class _Output:
    """Takes each page's rows, keeps the new ones, and counts."""

    file: RowFile | None
    window: Window | None
    held: list[Any] = field(default_factory=list)
    rows: int = 0
    pages: int = 0
    _bytes: int = 0
    _started: float = field(default_factory=time.monotonic)

    def take(self, rows: list[Any]) -> None:
        rows = self.window.new_rows(rows) if self.window else rows
        if self.file:
            self.file.write(rows)
        else:
            self._bytes += len(to_json_lines(rows))
            if self._bytes > MAX_XCOM_MEGABYTES * 10**6:
                raise MCPOutputError(
                    f"the rows take over {MAX_XCOM_MEGABYTES} MB, which is too much for a task's value. "
                    "Set output_path to write them to a file."
                )
            self.held += rows
        self.rows += len(rows)
        self.pages += 1

    def progress(self) -> dict[str, Any]:
        rate = round(self.rows / max(time.monotonic() - self._started, 1e-3), 1)
        return {"rows": self.rows, "pages": self.pages, "rate": rate}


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
    :param idempotent: True vouches for a tool that its server marks as one that writes.
    """

    template_fields: Sequence[str] = ("mcp_conn_id", "tool", "arguments", "output_path")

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
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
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
    def check_options(cls, options: dict[str, Any]) -> None:
        super().check_options(options)
        check_paging(options.get("paging"))
        Expression(options.get("rows", "@"), option="rows")
        rows_or_select(options.get("rows"), options.get("select"))
        if not isinstance(incremental := options.get("incremental"), Incremental | None):
            raise MCPConfigError(f"incremental must be an Incremental, got a {type(incremental).__name__}.")
        if options.get("rate_limit") is not None:
            positive("rate_limit", options["rate_limit"])

    def execute(self, context: Context) -> Any:
        record = self._new_record("extract", self._spec(self.arguments))
        value = self._recorded(context, record, lambda: self._extract(context, record)).value
        summary = record.details["extract"]
        if self.skip_if_empty and not summary["rows"]:
            raise AirflowSkipException("There are no rows, and skip_if_empty is set.")
        tell_outlets(context, uri=summary["uri"], rows=summary["rows"])
        return value

    def _extract(self, context: Context, record: CallRecord) -> Finished:
        record.given_arguments = arguments = as_object(self._arguments(context))
        with self._row_file(context) as file:
            watermark = window = None
            if self.incremental:
                if (task := self._task_try(context)) is None:
                    raise MCPConfigError(
                        "incremental keeps its watermark in Airflow. Test it with dag.test()."
                    )
                watermark = Watermark(task.state, self.incremental, self.mcp_conn_id, self.tool, arguments)
                window = watermark.open_window()
                record.given_arguments = _with_since(arguments, self.incremental, window)
            output = _Output(file, window)
            try:
                with ThreadPoolExecutor(1, "mcp-rows") as writer:
                    self._connector.run(lambda caller: self._read(caller, record, output, writer))
            finally:
                record.details["extract"] = summary = output.progress()
                if watermark and window:
                    summary |= self._report(window) | {"variable": watermark.variable}
            is_skipped = self.skip_if_empty and not output.rows
            finished = Finished([] if is_skipped else self._value(record, output))
            summary["uri"] = file.uri if file and not is_skipped else None
        if watermark and window:
            watermark.close_window(window, has_rows=output.rows > 0)
            summary["watermark"] = window.watermark
            if window.watermark is not None and is_in_future(window.watermark):
                record.warnings.add(
                    f"The watermark {window.watermark} lies in the future, and later runs leave out "
                    "every row below it. Correct that row, and run 'airflow-mcp state rewind'."
                )
            if window.has_forgotten:
                record.warnings.add(
                    f"Over {MAX_REMEMBERED:,} rows lie at the watermark or within the lag. The next run "
                    "may deliver some of them again."
                )
        self._log_progress(output, "The extract is complete")
        return finished

    async def _read(self, caller: Caller, record: CallRecord, output: _Output, writer: Executor) -> None:
        pages = Pages(
            caller,
            self._spec(record.given_arguments, use=Use.PAGES),
            rows=self.rows,
            paging=self.paging,
            warnings=record.warnings,
            rate_limit=self.rate_limit,
            needs=(self.incremental.argument,) if self.incremental else (),
        )
        shown = Preview(record.given_arguments, caller.secrets, characters=2000)
        self.log.info(
            "Reading the pages of tool %r on connection %r with %s", self.tool, self.mcp_conn_id, shown
        )
        writing = writer.submit(lambda: None)
        logged = time.monotonic()
        try:
            async for rows in pages:
                await asyncio.wrap_future(writing)
                # The next page is on its way while this one is written.
                writing = writer.submit(output.take, rows)
                if time.monotonic() - logged >= LOG_SECONDS:
                    logged = time.monotonic()
                    self._log_progress(output, "So far")
            await asyncio.wrap_future(writing)
        finally:
            record.take_from(pages.summary, pages.durations)

    def _value(self, record: CallRecord, output: _Output) -> Any:
        if output.file:
            published = output.file.publish()
            return {
                "uri": published["uri"],
                "rows": output.rows,
                "pages": output.pages,
                "bytes": published["bytes"],
            }
        rows, changes = make_storable(output.held)
        record.warnings.add(*(f"XCom cannot hold the rows as they are: {change}" for change in changes))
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

    def _log_progress(self, output: _Output, opening: str) -> None:
        self.log.info(
            "%s: %s",
            opening,
            "{rows:,} rows in {pages:,} pages, {rate:,.0f} rows/s.".format(**output.progress()),
        )


def _with_since(arguments: Mapping[str, Any], incremental: Incremental, window: Window) -> Mapping[str, Any]:
    if argument_at(arguments, incremental.argument) is not None:
        raise MCPConfigError(
            f"incremental sets {incremental.argument!r}, so leave it out. The first run sends start."
        )
    return arguments if window.since is None else with_argument(arguments, incremental.argument, window.since)
