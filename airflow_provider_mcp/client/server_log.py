"""What a server sends of its own accord: progress and log lines."""

from __future__ import annotations

import logging
import time

from airflow_provider_mcp.client.secrets import Secrets
from airflow_provider_mcp.client.wire import Message, as_object

log = logging.getLogger(__name__)

_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "notice": logging.INFO, "warning": logging.WARNING}
_UNTHROTTLED_PROGRESS_LINES = 20
_MAX_LINE = 2000


class ServerLog:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._progress_lines = 0
        self._last_progress = 0.0

    def notification(self, message: Message) -> None:
        params = as_object(message.get("params"))
        if message["method"] == "notifications/progress" and self._is_progress_due(params):
            total = f"/{params['total']}" if params.get("total") else ""
            note = f" {params['message']}" if params.get("message") else ""
            self._write(logging.INFO, f"Progress: {params.get('progress')}{total}{note}")
        elif message["method"] == "notifications/message":
            level = _LEVELS.get(str(params.get("level", "info")), logging.ERROR)
            self._write(level, f"Server log: {params.get('data')}")

    def _is_progress_due(self, params: Message) -> bool:
        now = time.monotonic()
        is_last = params.get("progress") == params.get("total")
        if (
            self._progress_lines >= _UNTHROTTLED_PROGRESS_LINES
            and now - self._last_progress < 1
            and not is_last
        ):
            return False
        self._progress_lines += 1
        self._last_progress = now
        return True

    def _write(self, level: int, line: str) -> None:
        log.log(level, "%s", self._secrets.scrub(line)[:_MAX_LINE])
