"""The name under which another process finds a function."""

from __future__ import annotations

import pkgutil
from contextlib import suppress
from typing import Any


def import_path_of(function: Any) -> str | None:
    """A DAG file cannot be imported, so what it defines has none."""
    path = f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', '')}"
    with suppress(ImportError, AttributeError, ValueError):
        if not path.startswith(("unusual_prefix_", "__main__")) and pkgutil.resolve_name(path) == function:
            return path
    return None
