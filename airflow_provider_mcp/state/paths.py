"""A user's path, on the worker's disk or on any object store."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow.sdk import ObjectStoragePath

# An object's key may take 1,024 bytes, of which a draft or an attachment needs some for its own name.
_LONGEST_NAME, _LONGEST_PATH = 255, 940


def storage_path(path: Any) -> ObjectStoragePath:
    from airflow.sdk import ObjectStoragePath  # Loads fsspec, which most tasks never need.

    is_built = isinstance(path, ObjectStoragePath) and path.protocol
    text = str(path) if isinstance(path, ObjectStoragePath) else os.fspath(path)
    if found := re.search(r"::|[\x00-\x1f\ud800-\udfff]", text):
        raise ValueError(f"it holds {found[0]!r}, at which readers of the path would cut or change it")
    if not is_built:
        path = ObjectStoragePath(
            text if re.match(r"[\w+.-]+://", text) else f"file://{os.path.abspath(text)}"
        )
    if not is_local(path) and (found := re.search(r"[*?[#]", text.partition("://")[2].partition("/")[2])):
        raise ValueError(f"it holds {found[0]!r}, which an object store's URL takes for a pattern or a query")
    lengths = [len(part.encode()) for part in path.path.split("/")]
    if (max(lengths) > _LONGEST_NAME and is_local(path)) or sum(lengths) + len(lengths) > _LONGEST_PATH:
        raise ValueError(f"a name may take {_LONGEST_NAME} bytes, and the whole path {_LONGEST_PATH}")
    whole: ObjectStoragePath = path
    return whole


def is_local(path: ObjectStoragePath) -> bool:
    return path.protocol in ("", "file", "local")
