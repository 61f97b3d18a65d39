"""How a list tool hands out its pages."""

from __future__ import annotations

from airflow_provider_mcp.paging.styles import Cursor, Offset, PageNumber

__all__ = ["Cursor", "Offset", "PageNumber"]
