"""A watch's trigger on a loop of its own, as the triggerer runs it."""

import asyncio
import contextlib
import pkgutil
import threading

from airflow_provider_mcp.hooks.connector import DEFAULT_CALL_TIMEOUT
from airflow_provider_mcp.hooks.pool import pooled
from airflow_provider_mcp.hooks.sessions import AsyncSession
from airflow_provider_mcp.triggers.base import read_payload
from airflow_provider_mcp.watch.state import WatchState
from demo.processes import wait_for


class Watching(contextlib.AbstractContextManager):
    """The block starts after the first look, good or bad."""

    def __init__(self, watch):
        path, options = watch.asset.watchers[0].trigger.serialize()
        self.trigger = pkgutil.resolve_name(path)(**options)
        self.state, self.reasons = WatchState(watch.name), []

    def __enter__(self):
        async def run():
            self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
            with contextlib.suppress(asyncio.CancelledError):
                async for event in self.trigger.run():
                    self.reasons.append(event.payload["reason"])

        before = self.state.status()
        self._thread = threading.Thread(target=asyncio.run, args=(run(),), daemon=True)
        self._thread.start()
        wait_for(lambda: self.state.status() != before, "the first look")
        return self

    def __exit__(self, *exc_info):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()

    def on_its_session(self, work):
        async def run():
            conn_id = read_payload(self.trigger.payload)["watched"]["conn_id"]
            async with pooled(conn_id, DEFAULT_CALL_TIMEOUT, is_quiet=True) as pool:
                return await work(AsyncSession(pool.caller))

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    def wait_for_events(self, count):
        wait_for(lambda: len(self.reasons) >= count, f"{count} events")
        return list(self.reasons)

    def wait_for_status(self, is_wanted):
        return wait_for(lambda: is_wanted(status := self.state.status()) and status, "the status")
