"""Where the blocks of a result that are not text go."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.results.attachments import attachments
from airflow_provider_mcp.results.tool_result import ToolResult

if TYPE_CHECKING:
    from airflow.sdk import ObjectStoragePath

log = logging.getLogger(__name__)


class FileStore:
    """Built before the call, so that a wrong ``files_path`` fails while the tool has not run."""

    def __init__(self, files_path: str | os.PathLike[str] | ObjectStoragePath | None) -> None:
        self._folder = None if files_path is None else _open_folder(files_path)

    def keep(self, result: ToolResult) -> list[dict[str, Any]]:
        """Write the bytes, and return the entries for ``mcp_files``."""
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
            elif attachment.data is not None:
                log.warning("The result's %s is not kept. Set files_path to keep it.", attachment.type)
            entries.append(entry)
        return entries


def _open_folder(files_path: Any) -> ObjectStoragePath:
    from airflow.sdk import ObjectStoragePath  # Loads fsspec, which most tasks never need.

    try:
        if not isinstance(files_path, ObjectStoragePath):
            text = os.fspath(files_path)
            files_path = ObjectStoragePath(text if "://" in text else f"file://{os.path.abspath(text)}")
        folder: ObjectStoragePath = files_path
        if folder.protocol in ("", "file", "local"):
            folder.mkdir(parents=True, exist_ok=True)
        else:
            _ = folder.fs  # Object stores have no folders to make, but their driver may be missing.
    except Exception as error:
        raise MCPConfigError(f"files_path cannot be used: {error}") from None
    return folder
