"""Calls a sensor's tool until the worker has something to look at."""

from __future__ import annotations

import asyncio
import hashlib
from typing import Any

from airflow_provider_mcp.client.long_call import LongCall
from airflow_provider_mcp.client.tool_call import Call, ToolCall
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.tool_result import ToolResult
from airflow_provider_mcp.triggers.base import PollingTrigger


def digest_of(result: ToolResult) -> str:
    return hashlib.sha256(result.text.encode(errors="backslashreplace")).hexdigest()


class MCPSensorTrigger(PollingTrigger):
    """A parser is code, which stays in the worker. With one, the trigger waits for the text to change."""

    async def _wait(self, fields: dict[str, Any]) -> None:
        conditions = [Expression(source, option="until") for source in fields["conditions"]]
        interval = fields["interval"]
        async with self._session(fields, fields["peer"]) as (session, index, turn):
            while True:
                await asyncio.sleep(interval)
                interval = min(interval * fields["growth"], fields["max_interval"])
                call = Call(**fields["call"], idempotent=True)
                async with turn:
                    result = await LongCall(session, index, call).start(
                        await ToolCall.prepare(session, index, call)
                    )
                if fields["digest"] not in (None, digest_of(result)):
                    return
                if any(condition.holds(result.value) for condition in conditions):
                    return
