"""From summaries to the figures of each server's tools."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Any

from airflow_provider_mcp.operators.link import call_tab
from airflow_provider_mcp.records.summary import Figures, Summary
from airflow_provider_mcp.web.pages.records import UNRECORDED, Row

BUCKETS = 24


@dataclass(slots=True)
class _Tally:
    calls: list[int] = field(default_factory=lambda: [0] * BUCKETS)
    failures: list[int] = field(default_factory=lambda: [0] * BUCKETS)
    # How many calls took each time.
    durations: defaultdict[float, float] = field(default_factory=lambda: defaultdict(float))
    last_error: tuple[Figures, Row] | None = None
    drift_at: str = ""
    success_at: str = ""


class Health:
    def __init__(self, since: datetime, period: timedelta) -> None:
        self._tallies: defaultdict[tuple[str, str], _Tally] = defaultdict(_Tally)
        self._since, self._period = since, period
        self._buckets: dict[str, int] = {}
        self.unreadable = self.unrecorded = 0

    def count(self, summaries: Iterable[tuple[Row, Summary | None]]) -> None:
        since = self._since.isoformat()
        for row, summary in summaries:
            if summary is None:
                self.unreadable += 1
                continue
            self.unrecorded += summary.kind == UNRECORDED
            for figures in summary.figures:
                # The last try counts if it has ended in the period, whenever it began.
                if figures.calls > 0 and (figures.at >= since or figures.at == summary.started_at):
                    try:
                        self._add(figures, row)
                    except ValueError:
                        self.unreadable += 1

    def tools(self) -> list[dict[str, Any]]:
        return [
            {
                "conn_id": conn_id,
                "tool": tool,
                "calls": sum(tally.calls),
                "failures": sum(tally.failures),
                **{f"p{rank}": _percentile(tally.durations, rank) for rank in (50, 95)},
                "last_error": tally.last_error and _error(*tally.last_error),
                "has_drifted": tally.drift_at > tally.success_at,
                "chart": list(zip(tally.calls, tally.failures, strict=True)),
            }
            for (conn_id, tool), tally in sorted(self._tallies.items())
        ]

    def _add(self, figures: Figures, row: Row) -> None:
        at = figures.at
        if (bucket := self._buckets.get(at[:16])) is None:
            position = (datetime.fromisoformat(f"{at[:16]}+00:00") - self._since) / self._period
            bucket = self._buckets[at[:16]] = min(max(int(position * BUCKETS), 0), BUCKETS - 1)
        tally = self._tallies[figures.conn_id, figures.tool]
        tally.calls[bucket] += figures.calls
        for seconds in figures.durations:
            tally.durations[seconds] += figures.calls / len(figures.durations)
        if figures.calls > figures.failures and at > tally.success_at:
            tally.success_at = at
        if figures.failures:
            tally.failures[bucket] += figures.failures
            if tally.last_error is None or at >= tally.last_error[0].at:
                tally.last_error = figures, row
            if figures.error_type == "MCPDriftError":
                tally.drift_at = max(tally.drift_at, at)


def _error(figures: Figures, row: Row) -> dict[str, Any]:
    error = {"type": figures.error_type, "message": figures.error or ""}
    return error | {"at": figures.at, "page": call_tab(row)}


def _percentile(counts: dict[float, float], rank: int) -> float | None:
    """The least time that ``rank`` percent of the calls kept to."""
    ordered, needed = sorted(counts), sum(counts.values()) * rank / 100
    reached = zip(ordered, accumulate(map(counts.__getitem__, ordered)), strict=True)
    return next((seconds for seconds, count in reached if count >= needed - 1e-6), None)
