import asyncio
import random
import time

import pytest

from airflow_provider_mcp.compat import storage
from airflow_provider_mcp.state import lock
from airflow_provider_mcp.state.store import Owner


@pytest.fixture
def variables(monkeypatch):
    """Each request takes a random time, and the callers are not held to one at a time as in a process."""
    stored, chance = {}, random.Random(1)

    def slowly(request):
        def slow(*args):
            time.sleep(chance.random() / 1000)
            return request(*args)

        return slow

    monkeypatch.setattr(storage, "get_variable", slowly(stored.get))
    monkeypatch.setattr(storage, "is_variable_listed", stored.__contains__)
    monkeypatch.setattr(storage, "put_variable", slowly(lambda key, text, *_: stored.update({key: text})))
    monkeypatch.setattr(storage, "delete_variable", slowly(lambda key: stored.pop(key, None)))
    monkeypatch.setattr(lock, "ask_airflow", asyncio.to_thread)
    for name, seconds in {"_NO_WINNER_SECONDS": 0.005, "_POLL_SECONDS": 0.003}.items():
        monkeypatch.setattr(lock, name, seconds)
    return stored


async def never():
    return False


def test_one_caller_at_a_time_holds_it(variables):
    inside, counts = set(), []

    async def work(name):
        for _ in range(6):
            async with lock.Lock(Owner("lock")).held(never):
                inside.add(name)
                await asyncio.sleep(0.01)
                counts.append(len(inside))
                inside.remove(name)

    async def together():
        await asyncio.gather(*map(work, range(4)))

    asyncio.run(together())
    assert counts == [1] * 24


def test_killed_holder_is_outwaited_and_leaves_nothing(variables, monkeypatch):
    monkeypatch.setattr(lock, "DEAD_SECONDS", 0.05)
    assert lock.Lock(Owner("lock"))._wins(0)

    async def work():
        async with lock.Lock(Owner("lock")).held(never):
            return True

    assert asyncio.run(work())
    assert not variables
