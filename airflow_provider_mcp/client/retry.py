"""When a failed request is sent again, and after how long."""

from __future__ import annotations

import random

from airflow_provider_mcp.client.faults import Refused, SessionLost, Throttled, Unreachable
from airflow_provider_mcp.exceptions import MCPConnectionError, MCPError, MCPOutcomeUnknownError

MAX_ATTEMPTS = 5
MAX_THROTTLED_ATTEMPTS = 12
FIRST_DELAY = 0.25
MAX_DELAY = 15.0


def retry_delay(error: MCPError, attempt: int, *, repeatable: bool) -> float | None:
    """Return the seconds to wait after the failed ``attempt`` (counted from 1), or None to give up."""
    may_retry = isinstance(error, MCPConnectionError) or (
        repeatable and isinstance(error, MCPOutcomeUnknownError)
    )
    asked = error.retry_after if isinstance(error, Throttled) else None
    if not may_retry or isinstance(error, Unreachable):
        return None
    if attempt >= (
        MAX_THROTTLED_ATTEMPTS if asked is not None or isinstance(error, Refused) else MAX_ATTEMPTS
    ):
        return None
    if isinstance(error, SessionLost) and attempt == 1:
        return 0.0
    if asked is not None:
        return asked + FIRST_DELAY * random.random()
    return min(MAX_DELAY, FIRST_DELAY * 2.0 ** (attempt - 1)) * random.uniform(0.5, 1.5)
