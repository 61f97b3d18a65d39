"""Takes a watch's changes for one run. ``state.py`` has the rules."""

from __future__ import annotations

import json
import logging
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from airflow_provider_mcp.client.faults import EventsLost
from airflow_provider_mcp.compat.private import clear_mark
from airflow_provider_mcp.compat.storage import has_teams
from airflow_provider_mcp.compat.version import conf
from airflow_provider_mcp.hooks.running import current_warnings
from airflow_provider_mcp.results.json_text import from_json, to_json_lines
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.state.earlier import convert_for
from airflow_provider_mcp.state.store import PRIVATE
from airflow_provider_mcp.state.task import TaskState
from airflow_provider_mcp.watch.comparison import Comparison
from airflow_provider_mcp.watch.event_feed import MAX_IDS
from airflow_provider_mcp.watch.event_log import LOST
from airflow_provider_mcp.watch.state import WatchState, packed, unpacked
from airflow_provider_mcp.watch.watched import Watched

log = logging.getLogger(__name__)

MAX_CLAIMS = 200


def deliver(
    state: WatchState, watched: Watched, own: TaskState, look: Callable[[Comparison], None]
) -> tuple[list[Any], dict[str, Any]]:
    """Return the run's rows, and what its record says of them."""
    reader = own.place
    state.enrol(reader)
    status, seen = state.status(), state.seen(reader)
    if reader.try_number > 1:
        convert_for(own, "changes")
    if saved := next((one for one in own.earlier("changes") if _is_claimed(one, seen)), None):
        kept = json.loads(saved[PRIVATE])
        # Whoever clears a run that has told of lost events has read that.
        if not (watched.event and LOST in kept[0] and saved["series"] != clear_mark(own.context["ti"])):
            log.info("Try %d has taken this run's rows, so it gets the same again.", saved["try_number"])
            return _unless_lost(watched, kept), {"kept_from_try": saved["try_number"]}
    baseline = state.baseline()
    if baseline is None or baseline.source != watched.source:
        why = None
        if baseline and status and not status.is_late:
            why = "The watch has been edited, and the triggerer runs another version of it than this run."
        elif has_teams():  # The triggerer could not read a baseline that this task had set.
            why = "The triggerer has not looked since the watch was added or edited."
        else:
            comparison = watched.comparison({})
            comparison.is_baseline = True
            look(comparison)
            baseline = state.set_baseline(watched.source, watched.keying, comparison.listed, baseline)
            if not baseline.follows:
                why = "This was the first look since the watch was added, so it only set the baseline."
        if why or baseline is None:
            current_warnings().add(why or "")
            return [], {}
    # An event's id stays what it is, through any edit of the watch.
    known = unpacked(seen.get("rows", "")) if watched.event else baseline.known_to(seen)
    comparison = watched.comparison(known, most=conf.getint("core", "max_map_length"))
    comparison.place = seen.get("place", {})
    look(comparison)
    of_events = {"place": comparison.place} if watched.event else {}
    # As JSON, so that a later try gets the very same.
    rows: list[Any] = make_storable(from_json(to_json_lines([comparison.rows]).decode()))[0]
    if rows:
        claim, number = uuid.uuid4().hex[:12], seen["count"] + 1
        own.keep(
            "changes",
            {"try_number": reader.try_number, "claim": claim, "number": number, PRIVATE: json.dumps(rows)}
            | ({"series": clear_mark(own.context["ti"])} if watched.event else {}),
        )
        claims = [*seen["claims"], {"id": claim, "run_id": reader.run_id}][-MAX_CLAIMS:]
        after = packed(comparison.seen_after(most=MAX_IDS if watched.event else None))
        state.set_seen(
            reader, {"baseline": baseline.id, "rows": after, "claims": claims, "count": number} | of_events
        )
    state.set_receipt(
        reader,
        status.wake_up if status else None,
        has_more=bool(comparison.left_over),
        page=(comparison.place if rows else seen.get("place", {})).get("page"),
    )
    log.info("This run takes %d changes, and leaves %d to the next.", len(rows), len(comparison.left_over))
    return _unless_lost(watched, rows), {"left_over": len(comparison.left_over)}


def _unless_lost(watched: Watched, rows: list[Any]) -> list[Any]:
    if watched.event and rows and LOST in rows[0]:
        since = datetime.fromtimestamp(rows[0][LOST], UTC).isoformat(timespec="seconds")
        raise EventsLost(
            f"some events from {since} on were lost, since they were no longer kept when they were asked "
            "for. Look at the server for what happened then. The watch goes on, and the next run gets the "
            "events that came after them."
        )
    return rows


def _is_claimed(saved: dict[str, Any], seen: dict[str, Any]) -> bool:
    """A try that was killed between saving and claiming has left its rows to the other runs."""
    is_too_old_to_tell = saved["number"] <= seen["count"] - len(seen["claims"])
    return is_too_old_to_tell or any(claim["id"] == saved["claim"] for claim in seen["claims"])
