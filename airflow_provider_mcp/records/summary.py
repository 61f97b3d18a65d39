"""A record's ``summary``: all that the page of health reads, so that it need not read whole records."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from airflow_provider_mcp.writes.advice import has_declined

_MAX_DURATIONS = 100
_MAX_MESSAGE = 300


class Figures(msgspec.Struct, array_like=True, gc=False):
    """One try's calls of one tool."""

    conn_id: str
    tool: str
    at: str
    calls: int = 0
    # Of many calls, their percentiles. Each then stands for an equal share.
    durations: Sequence[float] = ()
    failures: int = 0
    error_type: str | None = None
    error: str | None = None


class Summary(msgspec.Struct, gc=False):
    kind: str
    status: str
    started_at: str
    duration: float | None
    error: str | None
    # Those of earlier tries come first.
    figures: list[Figures]


def summary_of(
    record: Mapping[str, Any], own: list[Figures] | None = None, kept: Mapping[str, Any] | None = None
) -> Summary:
    """``own`` are this try's figures, and ``kept`` those of earlier tries by their numbers."""
    own = figures_of(record) if own is None else own
    earlier = dict(msgspec.convert(kept or {}, dict[str, list[Figures]]))
    for entry in record.get("earlier_tries") or ():
        names = record["conn_id"], record["tool"], entry["started_at"]
        earlier.setdefault(str(entry["try_number"]), [figures(*names, [entry["duration"]], [entry["error"]])])
    status = record["status"]
    if status == "success" and any(one.failures for one in own):
        status = "partly failed"
    elif status == "success" and has_declined(one["action"] for one in record.get("questions", ())):
        status = "declined"
    error = record["error"] and cause_in(record)[:_MAX_MESSAGE]
    before = [one for number in sorted(earlier, key=int) for one in earlier[number]]
    return Summary(record["kind"], status, record["started_at"], record["duration"], error, [*before, *own])


def cause_in(record: Mapping[str, Any]) -> str:
    """The error's message without what it says of a clear, which holds only until something changes."""
    message: str = record["error"]["message"]
    return message.removesuffix(record.get("on_clear") or "").rstrip()


def errors_in(record: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [record["error"] | {"message": cause_in(record)}] if record["error"] else []


def figures(
    conn_id: str, tool: str, at: str, durations: Sequence[float | None], errors: Sequence[Any], calls: int = 0
) -> Figures:
    """There is a call for each duration, and for each error at least."""
    known = sorted(seconds for seconds in durations if seconds is not None)
    count = min(len(known), _MAX_DURATIONS)
    sample = [round(known[math.ceil(len(known) * (n + 1) / count) - 1], 3) for n in range(count)]
    last = (errors[-1]["type"], errors[-1]["message"][:_MAX_MESSAGE]) if errors else (None, None)
    return Figures(conn_id, tool, at, max(calls, len(durations), len(errors)), sample, len(errors), *last)


def figures_of(record: Mapping[str, Any]) -> list[Figures]:
    """As far as the record tells them. A batch or an extract that is running knows better."""
    names, errors = (record["conn_id"], record["tool"], record["started_at"]), errors_in(record)
    if record["kind"] == "hook":  # Its own error is the task's, and no tool's.
        return list(_of_steps(record))
    if record["kind"] == "agent":
        return [*_of_steps(record), *([figures(*names, [], errors)] if errors else [])]
    if (batch := record.get("batch")) and (calls := batch["succeeded"] + batch["failed"]):
        made = calls - batch["resumed"]
        return [
            figures(
                *names, [batch["median_duration"]] * bool(made), batch["failures"][:1] * batch["failed"], made
            )
        ]
    has_ended = record["status"] != "waiting" or record["kind"] == "sensor"
    has_called = has_ended and record["kind"] != "batch" and not record.get("kept_from_try")
    seconds = max(0, record["duration"] - record.get("waited", 0))
    return [figures(*names, [seconds] * has_called, errors)]


def _of_steps(record: Mapping[str, Any]) -> Iterator[Figures]:
    at, by_tool = record["started_at"], defaultdict(list)
    for step in record.get("steps", ()):
        if step["conn_id"]:
            by_tool[step["conn_id"], step["tool"]].append(step)
    for (conn_id, tool), steps in by_tool.items():
        errors = [
            {"type": step.get("error_type"), "message": step["error"]} for step in steps if step["error"]
        ]
        yield figures(conn_id, tool, at, [step["duration"] for step in steps], errors)
    for more in record.get("more_steps", ()):
        errors = [{"type": None, "message": "See the task's log."}] * more["failures"]
        yield figures(more["conn_id"], more["tool"], at, [], errors, more["calls"])
