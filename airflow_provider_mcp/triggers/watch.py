"""Wakes a watch's DAGs. Its events carry no rows."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from airflow_provider_mcp.triggers.base import read_payload
from airflow_provider_mcp.watch.watched import Watched
from airflow_provider_mcp.watch.watcher import Watcher


class MCPWatchTrigger(BaseEventTrigger):
    def __init__(self, payload: str) -> None:
        super().__init__()
        self.payload = payload

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{type(self).__module__}.{type(self).__name__}", {"payload": self.payload}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        fields = read_payload(self.payload)
        watcher = Watcher(fields["name"], Watched(**fields["watched"]), fields["poll_interval"], self.log)
        while True:
            try:
                async with aclosing(watcher.on_one_session()) as wake_ups:
                    async for reason in wake_ups:
                        yield TriggerEvent({"watch": fields["name"], "reason": reason})
            except Exception as error:
                await watcher.back_off(error)
