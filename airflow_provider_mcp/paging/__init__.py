"""How a list tool hands out its pages."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_provider_mcp.paging.styles import Cursor, Offset, PageNumber

__all__ = ["Cursor", "Offset", "PageNumber"]


def __getattr__(name: str) -> Any:
    # Lazily, since a single call needs only ``signs``.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from airflow_provider_mcp.paging import styles

    return getattr(styles, name)


def __dir__() -> list[str]:
    return __all__
