"""One session for all the triggers that poll one server."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from airflow_provider_mcp.client.auth.credentials import TokenProvider
from airflow_provider_mcp.compat.channel import ask_airflow
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.mcp import MCPHook, connector_of

MAX_POLLS_AT_ONCE = 8
# After this, the Airflow connection is read again.
_MAX_AGE_SECONDS = 300


class Pool:
    caller: Caller

    def __init__(self, hook: MCPHook, is_quiet: bool) -> None:
        self.opening = asyncio.create_task(ask_airflow(lambda: connector_of(hook).open(is_quiet=is_quiet)))
        self.slots = asyncio.Semaphore(MAX_POLLS_AT_ONCE)
        self.good_until = time.monotonic() + _MAX_AGE_SECONDS
        self.users = 0

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() < self.good_until


_pools: dict[tuple[Any, ...], Pool] = {}


@asynccontextmanager
async def pooled(
    conn_id: str, call_timeout: float, provider: TokenProvider | None = None, *, is_quiet: bool = False
) -> AsyncIterator[Pool]:
    key = (asyncio.get_running_loop(), conn_id, call_timeout, provider, is_quiet)
    pool = _pools.get(key)
    if pool is None or not pool.is_fresh:
        pool = _pools[key] = Pool(
            MCPHook(conn_id, call_timeout=call_timeout, token_provider=provider), is_quiet
        )
    pool.users += 1
    try:
        pool.caller = await asyncio.shield(pool.opening)
        yield pool
    except Exception:
        pool.good_until = 0  # Its password may have been changed.
        raise
    finally:
        pool.users -= 1
        if not pool.users:
            if _pools.get(key) is pool:
                del _pools[key]
            if hasattr(pool, "caller"):
                await asyncio.shield(pool.caller.close())
