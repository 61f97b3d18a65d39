"""What one try has sent to tools that are not read-only. The ledger lacks what is safe to repeat."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from airflow_provider_mcp.client.call import CallState

_MAX_TOOLS = 50


class Sent:
    def __init__(self) -> None:
        # By the tool, and whether it is safe to repeat.
        self._calls: Counter[tuple[str, bool]] = Counter()
        self._times: Counter[tuple[str, bool]] = Counter()
        # The calls that may come here once more, with the times that are counted already.
        self._counted: dict[CallState, int] = {}

    def add(self, call: CallState) -> None:
        """For a call that may have run."""
        if call.earlier_try is not None:
            return
        # Of the requests that were answered, all but the last were refusals or questions.
        lost = sum(one.is_sent for one in call.attempts if one.error)
        times = max(1, lost + bool(call.attempts and not call.attempts[-1].error))
        key, before = (str(call.spec.tool), bool(call.idempotent)), self._counted.get(call, 0)
        self._calls[key] += not before
        self._times[key] += times - before
        if call.spec.has_lookup:
            self._counted[call] = times

    def skip(self, call: CallState) -> None:
        """For a call that was sent before the task was deferred."""
        self._counted[call] = 1

    def go_on_from(self, waiting: Iterable[dict[str, Any]]) -> None:
        for one in waiting:
            key = one["tool"], one["is_safe_to_repeat"]
            self._calls[key], self._times[key] = one["calls"], one["times"]

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"tool": tool, "calls": calls, "times": self._times[tool, is_safe], "is_safe_to_repeat": is_safe}
            for (tool, is_safe), calls in list(self._calls.items())[:_MAX_TOOLS]
            if calls
        ]
