"""The blocks of a result that are not text: images, audio, blobs and links."""

from __future__ import annotations

import base64
import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.results.excerpts import show
from airflow_provider_mcp.results.json_text import to_json
from airflow_provider_mcp.results.tool_result import ToolResult, text_holder

# Not the mimetypes module: its answers differ between machines, and include .exe and .sh.
_EXTENSIONS = {
    "application/geo+json": ".geojson",
    "application/gzip": ".gz",
    "application/json": ".json",
    "application/pdf": ".pdf",
    "application/vnd.apache.parquet": ".parquet",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": ".pptx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
    "application/xml": ".xml",
    "application/zip": ".zip",
    "audio/flac": ".flac",
    "audio/mp3": ".mp3",
    "audio/mp4": ".m4a",
    "audio/mpeg": ".mp3",
    "audio/ogg": ".ogg",
    "audio/wav": ".wav",
    "audio/x-wav": ".wav",
    "image/gif": ".gif",
    "image/jpeg": ".jpg",
    "image/jpg": ".jpg",
    "image/png": ".png",
    "image/svg+xml": ".svg",
    "image/tiff": ".tiff",
    "image/webp": ".webp",
    "text/csv": ".csv",
    "text/markdown": ".md",
    "text/plain": ".txt",
    "video/mp4": ".mp4",
    "video/webm": ".webm",
}
_DATA_URL = re.compile(r"\Adata:[^,]*;base64,")


@dataclass(frozen=True)
class Attachment:
    """
    One block that is not text.

    :param type: The block's type, such as ``image`` or ``resource_link``.
    :param data: Its bytes. A link has none.
    :param source_uri: The server's URI for it. Like ``name``, this is only data and never part of a path.
    """

    type: str
    mime_type: str | None = None
    data: bytes | None = field(default=None, repr=False)
    source_uri: str | None = None
    name: str | None = None

    @cached_property
    def sha256(self) -> str:
        """The hash of the bytes."""
        return hashlib.sha256(self.data or b"").hexdigest()

    @property
    def file_name(self) -> str:
        """A name for the bytes that is the same at each try."""
        mime_type = (self.mime_type or "").partition(";")[0].strip().lower()
        return self.sha256 + _EXTENSIONS.get(mime_type, ".bin")

    def describe(self) -> dict[str, Any]:
        """Return the entry for ``mcp_files``. Whoever writes the bytes adds their ``uri``."""
        entry = {
            "type": self.type,
            "mime_type": self.mime_type,
            "size": None if self.data is None else len(self.data),
            "sha256": None if self.data is None else self.sha256,
            "source_uri": self.source_uri,
            "name": self.name,
        }
        return {**entry, "uri": self.source_uri} if self.data is None else entry


def attachments(result: ToolResult) -> list[Attachment]:
    """Return the blocks that are not text, in the order of the result."""
    return [
        _attachment(block, number)
        for number, block in enumerate(result.content, 1)
        if text_holder(block) is None
    ]


def _attachment(block: dict[str, Any], number: int) -> Attachment:
    kind = _string(block, "type") or "unknown"
    resource = block.get("resource")
    body = resource if kind == "resource" and isinstance(resource, dict) else block
    mime_type, uri, name = (_string(body, key) for key in ("mimeType", "uri", "name"))
    if kind == "resource_link":
        return Attachment(kind, mime_type, None, uri, name)

    encoded = _string(body, "blob" if kind == "resource" else "data")
    if kind not in ("image", "audio", "resource") or encoded is None:
        # Where the content of such a block is cannot be known, so the whole block is kept.
        try:
            return Attachment(kind, "application/json", to_json(block).encode(), uri, name)
        except RecursionError:
            raise MCPOutputError(f"block {number} of the result is nested too deeply to be kept.") from None
    try:
        return Attachment(kind, mime_type, _decode(encoded), uri, name)
    except ValueError:
        raise MCPOutputError(
            f"block {number} of the result ({kind}) is not valid base64: {show(encoded, 60)}"
        ) from None


def _string(holder: dict[str, Any], key: str) -> str | None:
    value = holder.get(key)
    return value if isinstance(value, str) else None


def _decode(encoded: str) -> bytes:
    try:
        return base64.b64decode(encoded, validate=True)
    except ValueError:
        # Servers also send it wrapped in lines, unpadded, URL-safe or as a data URL.
        bare = "".join(_DATA_URL.sub("", encoded).split())
        return base64.b64decode(bare + "=" * (-len(bare) % 4), altchars=b"-_", validate=True)
