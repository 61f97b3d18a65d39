"""A task's log has its first calls whole, and then only their number."""

from __future__ import annotations

import logging
import time

log = logging.getLogger(__name__)

WHOLE_CALLS = 20
PROGRESS_SECONDS = 10.0


class CallLog:
    def __init__(self) -> None:
        self._calls, self._told_at = 0, 0.0

    def is_told_whole(self) -> bool:
        """Count a call that is about to be sent."""
        self._calls += 1
        if self._calls <= WHOLE_CALLS:
            return log.isEnabledFor(logging.INFO)
        if self._calls == WHOLE_CALLS + 1 or time.monotonic() - self._told_at >= PROGRESS_SECONDS:
            self._told_at = time.monotonic()
            log.info("Making call %d. Only the first %d are logged one by one.", self._calls, WHOLE_CALLS)
        return False
