"""Calls a sensor's tool until the worker has something to look at."""

from __future__ import annotations

import asyncio
import hashlib
from typing import Any

from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.results.expressions import Expression
from airflow_provider_mcp.results.json_text import to_json
from airflow_provider_mcp.results.tool_result import ToolResult
from airflow_provider_mcp.triggers.base import PollingTrigger


def digest_of(result: ToolResult) -> str:
    """Of all that a parser or ``parse_from`` can read."""
    return hashlib.sha256(to_json([result.text, result.structured]).encode()).hexdigest()


class MCPSensorTrigger(PollingTrigger):
    """A parser is code, which stays in the worker. With one, the trigger waits for the result to change."""

    async def _wait(self, fields: dict[str, Any]) -> None:
        conditions = [
            Expression(source, option=option)
            for option, source in zip(("until", "fail_if"), fields["conditions"], strict=False)
        ]
        interval = fields["interval"]
        async with self._session(fields, fields["peer"]) as (caller, slots):
            while True:
                await asyncio.sleep(interval)
                interval = min(interval * fields["growth"], fields["max_interval"])
                call = CallState(CallSpec(**fields["call"], idempotent=True))
                async with slots:
                    result = await caller.call_among_many(call)
                if fields["digest"] not in (None, digest_of(result)):
                    return
                # With no fail_if, this raises for a result that plainly is an error.
                if len(conditions) == 1:
                    call.spec.shaping.checked(result, call.arguments, conditions[0])
                if any(condition.holds(result.value) for condition in conditions):
                    return
