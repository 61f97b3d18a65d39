"""Calls of Airflow from async code. It imports no Airflow: the command loads that only when it must."""

from __future__ import annotations

import asyncio
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from asgiref.sync import sync_to_async

T = TypeVar("T")

# Under "airflow dags test" and on Airflow 3.1 the channel to the supervisor serves one thread at a time.
airflow_channel = threading.RLock()
# Calls wait here, since in threads they would fill the loop's pool, which a triggerer's triggers share.
_turns: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakValueDictionary()


def is_airflow_loaded() -> bool:
    return "airflow" in sys.modules


async def ask_airflow(request: Callable[..., T], *args: Any) -> T:
    """Make one of Airflow's blocking calls without holding up the event loop."""

    def alone() -> T:
        with airflow_channel:
            return request(*args)

    async def in_turn() -> T:
        async with _turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            return await sync_to_async(alone, thread_sensitive=False)()

    # Not asyncio.to_thread, and never cut short: the triggerer of Airflow 3.1 dies unless its channel is
    # used from its own loop, to which asgiref leads back, and each answer is read.
    return await asyncio.shield(in_turn())
