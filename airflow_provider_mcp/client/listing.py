"""Lists that come in pages."""

from __future__ import annotations

import logging
from typing import Any

from airflow_provider_mcp.client.session import Request, Session
from airflow_provider_mcp.client.wire import Message
from airflow_provider_mcp.exceptions import MCPProtocolError

log = logging.getLogger(__name__)

MAX_PAGES = 1000
MAX_ENTRIES = 100_000


async def list_all(session: Session, method: str, field: str) -> list[Any]:
    entries: list[Any] = []
    seen: set[str] = set()
    params: Message = {}
    for _ in range(MAX_PAGES):
        result = await session.request(Request(method, params))
        page = result.get(field) or []
        if not isinstance(page, list):
            raise MCPProtocolError(f"the answer to {method} has no list {field!r}.")
        cursor = result.get("nextCursor")
        is_repeated = str(cursor) in seen
        # A server that ignores the cursor sends the same page again.
        if not (is_repeated and entries[-len(page) :] == page):
            entries += page
        if len(entries) > MAX_ENTRIES:
            break
        if is_repeated:
            log.warning("The server repeats a cursor for %s; the list ends there.", method)
        if cursor is None or is_repeated:
            return entries
        seen.add(str(cursor))
        params = {"cursor": cursor}
    raise MCPProtocolError(f"the answer to {method} has over {MAX_PAGES:,} pages or {MAX_ENTRIES:,} entries.")
