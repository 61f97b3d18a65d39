"""One set of connections for all the triggers that poll one server."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.mcp import MCPHook
from airflow_provider_mcp.runtime.loop_thread import ask_airflow

MAX_POLLS_AT_ONCE = 8
# After this, new triggers read the Airflow connection again.
_MAX_AGE_SECONDS = 300

_current: dict[tuple[asyncio.AbstractEventLoop, str, float], SharedCaller] = {}


class SharedCaller:
    caller: Caller

    def __init__(self, hook: MCPHook) -> None:
        self.opening = asyncio.create_task(ask_airflow(hook._new_caller))
        self.turn = asyncio.Semaphore(MAX_POLLS_AT_ONCE)
        self.good_until = time.monotonic() + _MAX_AGE_SECONDS
        self.users = 0


@asynccontextmanager
async def shared_caller(conn_id: str, call_timeout: float) -> AsyncIterator[SharedCaller]:
    key = (asyncio.get_running_loop(), conn_id, call_timeout)
    shared = _current.get(key)
    if shared is None or shared.good_until < time.monotonic():
        shared = _current[key] = SharedCaller(MCPHook(conn_id, call_timeout=call_timeout))
    shared.users += 1
    try:
        shared.caller = await asyncio.shield(shared.opening)
        yield shared
    except Exception:
        shared.good_until = 0  # Its password may have been changed.
        raise
    finally:
        shared.users -= 1
        if not shared.users:
            if _current.get(key) is shared:
                del _current[key]
            if hasattr(shared, "caller"):
                await shared.caller.session.close()
