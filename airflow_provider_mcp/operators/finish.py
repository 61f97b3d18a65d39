"""From a result to what a task stores: files, parser, ``fail_if``, ``select``, and XCom's rules."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from airflow_provider_mcp.client.call import Answer, CallState, Outcome
from airflow_provider_mcp.exceptions import MCPConfigError, MCPError, MCPOutputError, MCPToolError
from airflow_provider_mcp.files.row_file import is_local, rows_in, storage_path
from airflow_provider_mcp.hooks.running import current_try
from airflow_provider_mcp.paging.signs import missing_rows_sign
from airflow_provider_mcp.results.attachments import attachments
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.results.tool_result import ToolResult, error_text, reports_error

if TYPE_CHECKING:
    from airflow.sdk import ObjectStoragePath

log = logging.getLogger(__name__)

_MAX_WARNINGS = 10


class Finished(Struct):
    """A value that XCom can hold, and the entries for ``mcp_files``."""

    value: Any = None
    files: list[dict[str, Any]] = field(default_factory=list)
    is_waiting: bool = False
    # What shows that the tool has more rows than it sent.
    more_rows: str | None = None


class Finisher:
    """Built before the call, so that a wrong ``files_path`` fails while the tool has not run."""

    def __init__(
        self,
        shaping: Shaping,
        files_path: str | os.PathLike[str] | ObjectStoragePath | None = None,
        *,
        gives_rows: bool = False,
    ) -> None:
        self._shaping, self._gives_rows = shaping, gives_rows
        self._folder = None if files_path is None else _open_folder(files_path)
        self._warnings: set[str] = set()
        self._task = current_try()

    def finish(
        self, result: ToolResult, call: CallState | None = None, *, until: Expression | None = None
    ) -> Finished:
        """While ``until`` does not hold, the value is the one before ``select``."""
        self._warn(self._shaping.surprises(result))
        files = [] if until else self._write_files(result)
        try:
            value = self._shaping.checked(result)
        except MCPToolError:
            if call:
                call.outcome = Outcome.FAILED  # With fail_if, the tool says so in its value.
            raise
        if call:
            call.outcome = Outcome.FINISHED
        files = files and make_storable(files)[0]
        if until is not None and not until.holds(value):
            return Finished(make_storable(value)[0], is_waiting=True)
        more_rows, value = missing_rows_sign(value), self._shaping.selected(value)
        if self._gives_rows:  # A file holds what XCom cannot.
            return Finished(rows_in(value), files, more_rows=more_rows)
        value, changes = make_storable(value)
        self._warn([f"XCom cannot hold the result as it is: {change}" for change in changes])
        return Finished(value, files, more_rows=more_rows)

    def is_failure(self, answer: Answer) -> bool:
        try:
            self._shaping.checked(answer.listed.reader.read(answer.result, validate_output=False))
        except MCPError as error:
            return isinstance(error, MCPToolError)
        return False

    def _warn(self, warnings: list[str]) -> None:
        if len(self._warnings) < _MAX_WARNINGS:  # A batch's items repeat each other.
            for warning in warnings:
                if warning not in self._warnings:
                    self._warnings.add(warning)
                    log.warning("%s", warning)

    def _write_files(self, result: ToolResult) -> list[dict[str, Any]]:
        entries = []
        for attachment in attachments(result):
            entry = {"uri": None} | attachment.describe()
            if attachment.data is not None and self._folder is not None:
                target = self._folder / attachment.file_name
                try:
                    target.write_bytes(attachment.data)
                except Exception as error:  # Each storage library has its own errors.
                    raise MCPOutputError(
                        f"the result's file cannot be written to {target}: {error}"
                    ) from error
                entry["uri"] = str(target)
                if self._task:
                    self._task.note_file(str(target))
            elif attachment.data is not None:
                log.warning("The result's %s is not kept. Set files_path to keep it.", attachment.type)
            entries.append(entry)
        return entries


def more_rows_warning(sign: str) -> str:
    return f"The result is one page of several: {sign}. MCPExtractOperator reads them all."


def refusal_in(shaping: Shaping, answer: Answer) -> str | None:
    if reports_error(answer.result):
        return shaping.refusal_in(error_text(answer.result))
    return shaping.refusal_in(answer.listed.reader.read(answer.result, validate_output=False))


def _open_folder(files_path: Any) -> ObjectStoragePath:
    try:
        if is_local(folder := storage_path(files_path)):
            folder.mkdir(parents=True, exist_ok=True)
        else:
            _ = folder.fs  # Object stores have no folders to make, but their driver may be missing.
    except Exception as error:
        raise MCPConfigError(f"files_path cannot be used: {error}") from None
    return folder
