"""What a server writes to the task's log: progress, log messages and stray output, at a bounded rate."""

from __future__ import annotations

import logging
import time

from airflow_provider_mcp.client.settings import Settings
from airflow_provider_mcp.client.wire import Message, as_object

log = logging.getLogger(__name__)

BURST_LINES, LINES_PER_SECOND = 200, 10
MAX_LINE = 2000
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "notice": logging.INFO, "warning": logging.WARNING}
_UNTHROTTLED_PROGRESS_LINES = 20


class ServerLog:
    def __init__(self, settings: Settings) -> None:
        self._secrets, self._is_quiet = settings.secrets, settings.is_quiet
        self._allowance, self._topped_up = float(BURST_LINES), time.monotonic()
        self._left_out = 0
        self._progress_lines = 0
        self._last_progress = 0.0

    def notification(self, message: Message) -> None:
        params = as_object(message.get("params"))
        if message["method"] == "notifications/progress" and self._is_progress_due(params):
            total = f"/{params['total']}" if params.get("total") else ""
            note = f" {params['message']}" if params.get("message") else ""
            self.write(f"Progress: {params.get('progress')}{total}{note}")
        elif message["method"] == "notifications/message":
            level = _LEVELS.get(str(params.get("level", "info")), logging.ERROR)
            self.write(f"Server log: {params.get('data')}", level)

    def write(self, line: str, level: int = logging.INFO) -> None:
        level = logging.DEBUG if self._is_quiet else level
        if not log.isEnabledFor(level):
            return
        now = time.monotonic()
        # Whole seconds, so that a flood costs one line about what was left out in each.
        if now - self._topped_up >= 1:
            self._allowance = min(BURST_LINES, self._allowance + (now - self._topped_up) * LINES_PER_SECOND)
            self._topped_up = now
            self.report_left_out()
        if self._allowance < 1:
            self._left_out += 1
            return
        self._allowance -= 1
        log.log(level, "%s", self._secrets.scrub(line)[:MAX_LINE])

    def report_left_out(self) -> None:
        if self._left_out:
            log.warning("The server writes too much: %s of its lines are left out.", f"{self._left_out:,}")
            self._left_out = 0

    def _is_progress_due(self, params: Message) -> bool:
        now = time.monotonic()
        is_last = params.get("progress") == params.get("total")
        is_flood = self._progress_lines >= _UNTHROTTLED_PROGRESS_LINES and now - self._last_progress < 1
        if is_flood and not is_last:
            return False
        self._progress_lines += 1
        self._last_progress = now
        return True
