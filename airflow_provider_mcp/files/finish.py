"""From a result to what a task stores: files, parser, ``fail_if``, ``select``, and XCom's rules."""

from __future__ import annotations

import copy
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from airflow_provider_mcp.client.call import CallState, Stage
from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError, MCPToolError
from airflow_provider_mcp.files.row_file import rows_in
from airflow_provider_mcp.hooks.running import current_try, current_warnings
from airflow_provider_mcp.paging.partial import check_text_is_whole, selected_whole
from airflow_provider_mcp.results.attachments import attachments
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.results.tool_result import ToolResult
from airflow_provider_mcp.state.paths import is_local, storage_path

if TYPE_CHECKING:
    from airflow.sdk import ObjectStoragePath


class Finished(Struct):
    """A value that XCom can hold, and the entries for ``mcp_files``."""

    value: Any = None
    files: list[dict[str, Any]] = field(default_factory=list)
    is_waiting: bool = False
    # Why the task is to be skipped.
    skipped: str | None = None


class Finisher:
    """Built before the call, so that a wrong ``files_path`` fails while the tool has not run."""

    def __init__(
        self,
        files_path: str | os.PathLike[str] | ObjectStoragePath | None = None,
        *,
        gives_rows: bool = False,
        is_for_xcom: bool = True,
    ) -> None:
        self._gives_rows, self._is_for_xcom = gives_rows, is_for_xcom
        self._folder = None if files_path is None else _open_folder(files_path)
        self._warn, self._task = current_warnings().add, current_try()

    @cached_property
    def for_reply(self) -> Finisher:
        """For a reply that is yet to be split into rows."""
        whole = copy.copy(self)
        whole._gives_rows = whole._is_for_xcom = False
        return whole

    def finish(self, call: CallState, result: ToolResult, *, until: Expression | None = None) -> Finished:
        """While ``until`` does not hold, the value is the one before ``select``."""
        shaping = call.spec.shaping
        self._warn(*shaping.surprises(result))
        files = [] if until else self._write_files(result)
        try:
            value = shaping.checked(result, call.arguments, until)
        except MCPToolError:
            call.advance(Stage.FAILED)  # With fail_if, the tool says so in its value.
            raise
        call.advance(Stage.ANSWERED)
        files = files and make_storable(files)[0]
        if until is not None and not until.holds(value):
            return Finished(make_storable(value)[0], is_waiting=True)
        check_text_is_whole(result, value, shaping, call.arguments)
        value = selected_whole(value, shaping, call.tool, call.arguments, to_file=self._gives_rows)
        finished = self.fit(value, files)
        call.advance(Stage.ACCEPTED)
        return finished

    def fit(self, value: Any, files: list[dict[str, Any]]) -> Finished:
        """Make a value fit for where it goes. A file holds what XCom cannot."""
        if self._gives_rows:
            return Finished(rows_in(value), files)
        value, changes = make_storable(value) if self._is_for_xcom else (value, [])
        self._warn(*(f"XCom cannot hold the result as it is: {change}" for change in changes))
        return Finished(value, files)

    def fit_kept(self, value: Any, files: list[dict[str, Any]]) -> Finished:
        """For a value that was kept in place of an answer, such as the id that a lookup has found."""
        is_lone = self._gives_rows and not isinstance(value, dict | list | None)
        return self.fit([value] if is_lone else value, files)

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
                if result.structured is None and not result.text.strip():
                    raise MCPOutputError(
                        f"the result is only a file ({attachment.type}). Set files_path to keep it."
                    )
                self._warn(f"The result's {attachment.type} is not kept. Set files_path to keep it.")
            entries.append(entry)
        return entries


def _open_folder(files_path: Any) -> ObjectStoragePath:
    try:
        if is_local(folder := storage_path(files_path)):
            folder.mkdir(parents=True, exist_ok=True)
        else:
            _ = folder.fs  # Object stores have no folders to make, but their driver may be missing.
    except Exception as error:
        raise MCPConfigError(f"files_path cannot be used: {error}") from None
    return folder
