import asyncio
import threading

from airflow_provider_mcp.compat.channel import ask_airflow


def test_calls_that_wait_for_airflow_leave_the_loops_threads_to_others():
    answered, order = threading.Event(), []

    def ask(number):
        order.append((number, answered.wait(30)))

    async def run():
        calls = asyncio.gather(*(ask_airflow(ask, number) for number in range(100)))
        await asyncio.sleep(0.1)
        await asyncio.to_thread(answered.set)
        await calls

    asyncio.run(run())
    assert order == [(number, True) for number in range(100)]
