"""
What has become of each item of a batch, over all the tries of its task.

A write is noted as sent before it is sent. One that has no outcome in a later try is not sent again.
"""

from __future__ import annotations

import hashlib
import statistics
from typing import Any

import msgspec

from airflow_provider_mcp.exceptions import MCPOutcomeUnknownError
from airflow_provider_mcp.runtime.journal import Journal
from airflow_provider_mcp.version_compat import serde

MAX_KEPT_CHARACTERS = 32 * 1024 * 1024

_UNKNOWN = "an earlier try sent this call and did not learn its outcome, so it is not sent again."
_NOT_KEPT = "an earlier try made this call, but its result was past the size that is kept between tries."


class BatchProgress:
    def __init__(self, journal: Journal, total: int) -> None:
        self.journal = journal
        self.total = total
        self.values: dict[int, Any] = {}
        self.files: dict[int, list[dict[str, Any]]] = {}
        self.failures: dict[int, dict[str, str]] = {}
        self.durations: list[float] = []
        self.resumed = 0

    def resume(self, entries: list[Any], items: list[Any], *, is_write: bool) -> None:
        """Take over from the earlier tries. Only a write's failures stand."""
        digest = hashlib.sha256(msgspec.json.encode(items, order="sorted")).hexdigest()
        starts = [number for number, entry in enumerate(entries) if entry[0] == "input"]
        entries = entries[starts[-1] :] if starts else []
        if not entries or entries[0][1] != digest:
            if is_write and any(entry[0] == "sent" for entry in entries):
                raise MCPOutcomeUnknownError("an earlier try has sent some calls, and had other arguments.")
            self.journal.add("input", digest)
            return
        for event, index, *rest in entries[1:]:
            self.failures.pop(index, None)
            if event == "done":
                self.values[index] = serde.deserialize(rest[0])
                if rest[1]:
                    self.files[index] = rest[1]
            elif is_write and event == "sent":
                self.failures[index] = {"type": "MCPOutcomeUnknownError", "message": _UNKNOWN}
            elif is_write and event == "failed":
                self.failures[index] = rest[0]
        self.resumed = len(self.values)

    def pending(self) -> list[int]:
        return [
            index for index in range(self.total) if index not in self.values and index not in self.failures
        ]

    def succeed(self, index: int, value: Any, files: list[dict[str, Any]]) -> None:
        self.values[index] = value
        if files:
            self.files[index] = files
        if self.journal.size < MAX_KEPT_CHARACTERS:
            self.journal.add("done", index, serde.serialize(value), files)
        else:
            self.journal.add("failed", index, {"type": "MCPOutputError", "message": _NOT_KEPT})

    def fail(self, index: int, error: BaseException, *, has_run: bool) -> None:
        self.failures[index] = {"type": type(error).__name__, "message": str(error)[:1000]}
        self.journal.add("failed" if has_run else "not_run", index, self.failures[index])

    def results(self) -> list[Any]:
        return [self.values.get(index) for index in range(self.total)]

    def listed_failures(self) -> list[dict[str, Any]]:
        return [{"index": index, **self.failures[index]} for index in sorted(self.failures)]

    def counts(self) -> dict[str, Any]:
        return {
            "total": self.total,
            "succeeded": len(self.values),
            "failed": len(self.failures),
            "unfinished": self.total - len(self.values) - len(self.failures),
            "resumed": self.resumed,
            "median_duration": round(statistics.median(self.durations), 4) if self.durations else None,
        }
