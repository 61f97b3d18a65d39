import asyncio

import pytest

from airflow_provider_mcp.hooks.loop_thread import LoopThread, Stopped


def test_second_stop_does_not_cut_the_clean_up_short():
    cleaned = []

    async def call():
        try:
            LoopThread.stop_all()
            await asyncio.Event().wait()
        finally:
            LoopThread.stop_all()
            for _ in range(3):
                await asyncio.sleep(0)
            cleaned.append(True)

    with LoopThread() as thread, pytest.raises(Stopped):
        thread.run(call())
    assert cleaned == [True]
