"""Run a server's patterns within a time limit. ``re`` cannot be stopped, so ``regex`` runs them."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

LIMIT_SECONDS = 1.0
# Each search brings some time of its own, many times what a sound pattern needs, so large values pass.
_SECONDS_PER_SEARCH = 50e-6
_SECONDS_PER_CHARACTER = 2e-6

_seconds_left: ContextVar[float] = ContextVar("seconds_left", default=LIMIT_SECONDS)


class SlowPatternError(Exception):
    """The patterns of one validation have used up their time."""


@contextmanager
def pattern_limit() -> Iterator[None]:
    """The searches in the block share one limit."""
    token = _seconds_left.set(LIMIT_SECONDS)
    try:
        yield
    finally:
        _seconds_left.reset(token)


def matches(pattern: str, text: str) -> bool:
    """What ``re.search`` would say. Call it within ``pattern_limit``."""
    from airflow_provider_mcp.schema.pattern_dialect import compiled  # Loads regex, which takes a while.

    if (expression := compiled(pattern)) is None:
        raise SlowPatternError(f"the schema's pattern {pattern!r:.200} is too large to be checked.")
    seconds = (
        min(_seconds_left.get(), LIMIT_SECONDS) + _SECONDS_PER_SEARCH + _SECONDS_PER_CHARACTER * len(text)
    )
    started = time.thread_time()  # Not the wall's clock: a busy worker must not fail a sound pattern.
    try:
        # Not concurrent, since regex counts the processor time of all threads.
        found = expression.search(text, timeout=seconds, concurrent=False)
    except (TimeoutError, MemoryError):
        found, seconds = None, 0
    seconds -= time.thread_time() - started
    if seconds <= 0:
        raise SlowPatternError(
            f"the schema's pattern {pattern!r:.200} ran past the limit of {LIMIT_SECONDS:g} s, "
            f"on a text of {len(text):,} characters."
        )
    _seconds_left.set(seconds)
    return found is not None
