"""A sync's plan, and the way back from one that a person has approved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from airflow_provider_mcp import exceptions
from airflow_provider_mcp.files.spool import Spool
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.sync.changes import Change, Changes
from airflow_provider_mcp.sync.run import SyncRun
from airflow_provider_mcp.sync.table import Action


class SyncPlan:
    def __init__(self, run: SyncRun, samples_of_each: int) -> None:
        self._run, self._samples_of_each = run, samples_of_each
        self.lines: Spool[dict[str, Any]] = Spool()
        self.samples: list[dict[str, Any]] = []
        self.counts = Counter[str]()

    async def make(self, found: list[Change], caller: Caller) -> None:
        async for change, arguments in self._run.planned(caller, found):
            tool = self._run.changes.calls[change.action].tool
            line = {"action": change.action.value, "key": change.key, "tool": tool, "arguments": arguments}
            self.lines.append(line)
            self.counts[name := change.action.counted_as] += 1
            if self.counts[name] <= self._samples_of_each:
                self.samples.append(line)

    def kept(self) -> Iterator[list[Any]]:
        """What ``approved_rows`` reads."""
        changes = self._run.changes
        for one in self.lines:
            yield [*changes.values_of(one["key"])[::-1], one["key"], one["action"], None]
        for key, failure in changes.rejected.items():
            said = [failure.type, failure.message, key not in changes.unsettled]
            yield [*changes.values_of(key)[::-1], key, None, said]


def approved_rows(changes: Changes, kept: Iterator[list[Any]]) -> Iterator[tuple[int, Any]]:
    """Yield the plan's rows with their positions, and tell ``changes`` what it may do with each key."""
    changes.approved = {}
    for row, position, key, action, failure in kept:
        if failure:
            kind, message, is_own = failure
            changes.reject(key, getattr(exceptions, kind, exceptions.MCPError)(message), is_own=is_own)
        else:
            changes.approved[key] = Action(action)
        if position is not None:
            yield position, row
