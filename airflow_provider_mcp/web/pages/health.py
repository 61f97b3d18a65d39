"""From records to the figures of each server's tools."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from typing import Any

BUCKETS = 24


@dataclass
class _Tally:
    calls: list[int] = field(default_factory=lambda: [0] * BUCKETS)
    failures: list[int] = field(default_factory=lambda: [0] * BUCKETS)
    durations: list[float] = field(default_factory=list)
    last_error: dict[str, str] | None = None
    drift_at: str = ""
    success_at: str = ""


class Health:
    def __init__(self, since: datetime, period: timedelta) -> None:
        self._tallies: defaultdict[tuple[str, str], _Tally] = defaultdict(_Tally)

        @cache
        def bucket_of(minute: str) -> int:
            position = (datetime.fromisoformat(f"{minute}+00:00") - since) / period
            return min(max(int(position * BUCKETS), 0), BUCKETS - 1)

        self._bucket_of = bucket_of
        self._since = since.isoformat()

    def count(self, rows: Iterable[Any]) -> None:
        for conn_id, tool, started_at, duration, record in rows:
            try:
                if record is None:
                    self._add(conn_id, tool, started_at, duration)
                else:
                    self._add_record(record)
            except (LookupError, TypeError, ValueError, AttributeError):
                continue  # Any task can push an XCom under our key.

    def tools(self) -> list[dict[str, Any]]:
        return [
            {
                "conn_id": conn_id,
                "tool": tool,
                "calls": sum(tally.calls),
                "failures": sum(tally.failures),
                **_percentiles(sorted(tally.durations)),
                "last_error": tally.last_error,
                "has_drifted": tally.drift_at > tally.success_at,
                "chart": list(zip(tally.calls, tally.failures, strict=True)),
            }
            for (conn_id, tool), tally in sorted(self._tallies.items(), key=lambda entry: str(entry[0]))
            if any(tally.calls)
        ]

    def _add_record(self, record: dict[str, Any]) -> None:
        names, at = (record["conn_id"], record["tool"]), record["started_at"]
        for earlier in record.get("earlier_tries") or ():
            if earlier["started_at"] >= self._since:
                self._add(*names, earlier["started_at"], earlier["duration"], earlier["error"])
        for step in record.get("steps", ()):
            error = step["error"] and {"type": "Step", "message": step["error"]}
            if step["conn_id"]:
                self._add(step["conn_id"], step["tool"], at, step["duration"], error)
        for more in record.get("more_steps", ()):
            error = {"type": "Step", "message": "See the task's log."} if more["failures"] else None
            self._add(more["conn_id"], more["tool"], at, None, error, more["calls"], more["failures"])
        if record["kind"] == "hook":  # Its own error is the task's, and no tool's.
            return
        if (batch := record.get("batch")) and (calls := batch["succeeded"] + batch["failed"]):
            error = batch["failures"][0] if batch["failed"] else None
            self._add(*names, at, batch["median_duration"], error, calls, batch["failed"])
        elif record["error"] or (record["status"] == "success" and record["kind"] not in ("agent", "batch")):
            self._add(*names, at, record["duration"], record["error"])

    def _add(
        self,
        conn_id: str,
        tool: str,
        at: str,
        duration: Any,
        error: Any = None,
        calls: int = 1,
        failures: int = 1,
    ) -> None:
        bucket, tally = self._bucket_of(at[:16]), self._tallies[conn_id, tool]
        tally.calls[bucket] += calls
        if duration is not None:
            tally.durations.append(float(duration))
        if not error:
            if at > tally.success_at:
                tally.success_at = at
            return
        tally.failures[bucket] += failures
        if tally.last_error is None or at >= tally.last_error["at"]:
            tally.last_error = {"at": at, "type": error["type"], "message": error["message"][:500]}
        if error["type"] == "MCPDriftError":
            tally.drift_at = max(tally.drift_at, at)


def _percentiles(ordered: list[float]) -> dict[str, float | None]:
    return {
        f"p{rank}": ordered[math.ceil(len(ordered) * rank / 100) - 1] if ordered else None
        for rank in (50, 95)
    }
