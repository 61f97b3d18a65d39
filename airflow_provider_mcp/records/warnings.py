"""The one way to warn of a result: each warning is logged once, and shown on the task's tab."""

from __future__ import annotations

import logging

from airflow_provider_mcp.secrets.connection import writable

log = logging.getLogger(__name__)

MAX_WARNINGS = 20


class Warnings:
    def __init__(self, *, is_logged: bool = True) -> None:
        self.said: list[str] = []
        self._is_logged = is_logged

    def add(self, *warnings: str) -> None:
        for warning in map(writable, warnings):
            if warning not in self.said and len(self.said) < MAX_WARNINGS:
                self.said.append(warning)
                if self._is_logged:
                    log.warning("%s", warning)
