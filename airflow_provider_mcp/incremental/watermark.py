"""
An incremental task's watermark, and each run's window.

No row is lost, because a watermark moves only after its task has succeeded, and only by a run whose window
starts at or below it. Airflow cannot compare and set, so a race or a fault can leave it too low, which
delivers rows again.
"""

from __future__ import annotations

import base64
import logging
import time
from collections.abc import Iterable, Mapping
from typing import Any

from airflow_provider_mcp.compat.private import call_at_end
from airflow_provider_mcp.exceptions import MCPConfigError, MCPOutputError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.hooks.running import current_warnings
from airflow_provider_mcp.incremental.window import (
    DIGEST_BYTES,
    Incremental,
    Mark,
    Window,
    is_at_least,
    is_in_future,
    merged,
    position_of,
)
from airflow_provider_mcp.paging.signs import is_page_size
from airflow_provider_mcp.paging.walk import count_of
from airflow_provider_mcp.state.earlier import convert_for
from airflow_provider_mcp.state.store import Owner, Stored, digest, named
from airflow_provider_mcp.state.task import TaskState

log = logging.getLogger(__name__)

_PAIR = ("watermark", "delivered")
MAX_QUIET_RUNS = 1000
# So many runs in a row with arguments never seen before show that one of them changes with each run.
MAX_FRESH_STARTS = 2


class Watermark:
    """There is one for each task and set of arguments: rows of another source say nothing of this one."""

    def __init__(
        self,
        state: TaskState,
        incremental: Incremental,
        conn_id: str,
        tool: str,
        arguments: Mapping[str, Any],
        own_rows: str | None = None,
    ) -> None:
        """``own_rows`` is the option ``rows``, where the task is mapped over it."""
        self._incremental, self._state, place = incremental, state, state.place
        task = f"{place.dag_id}.{place.task_id}"
        is_mapped = place.map_index >= 0
        asked = {name: value for name, value in arguments.items() if not _is_size(name, value, is_mapped)}
        source = [task, conn_id, tool, asked, incremental.field, *filter(None, [own_rows])]
        whose = f"--dag {place.dag_id} --task {place.task_id}"
        way_out = f"To read from the start, run: airflow-mcp state forget {whose} --only watermark"

        def stored(kind: str, identity: Any = source) -> Stored:
            owner = Owner(kind, place.dag_id, place.task_id, written_at=int(time.time()))
            version = Format.DELIVERED if kind == "delivered" else Format.WATERMARK
            return Stored(version, named(f"mcp_{kind}", task, identity), owner, way_out)

        self._fresh_starts = stored("fresh", task)
        # The name of a watermark of version 1 leaves out every argument that is called as a page's size is.
        loosely = [*source[:3], {name: asked[name] for name in asked if not is_page_size(name)}, source[4]]
        self._loose = None if is_mapped or loosely == source else [stored(kind, loosely) for kind in _PAIR]
        self.has_own_output = False
        self._watermark, self._delivered = stored("watermark"), stored("delivered")
        # A run without rows needs no value of its own. If a race drops it, a clear reads as a new run does.
        self._quiet, self._run = stored("quiet"), digest([place.run_id, place.loop_pass])[:8]
        self.variable = self._watermark.name

    def open_window(self, began: float) -> Window:
        mark, is_later_try = self._read(), self._state.place.try_number > 1
        if mark.watermark is not None and is_in_future(mark.watermark):
            raise MCPConfigError(
                f"the watermark {mark.watermark} lies in the future, and would hide every row before it. "
                "Lower it with 'airflow-mcp state rewind'."
            )
        log.info("The watermark for these arguments has the id %s.", self.variable.rpartition(".")[2])
        if is_later_try:
            convert_for(self._state, "window")
        saved = next((one for one in self._state.earlier("window") if one["variable"] == self.variable), None)
        if saved:
            log.info("An earlier try has read this run's rows, so the same window is read again.")
            self.has_own_output = True
            if "late" in saved:
                start, late = (
                    Mark(saved["start"], mark.delivered, saved.get("since")),
                    _unpacked(saved["late"]),
                )
            else:
                start, late = Mark(saved["start"], by_key=_unpacked(saved["delivered"])), None
            return Window(self._incremental, start, saved["end"], late, began=began)
        self.has_own_output = is_later_try and self._run in (self._quiet.get() or {}).get("runs", ())
        self._count_fresh_start(mark)
        if mark.watermark is None:
            log.info("The task has no watermark for these arguments yet, so it reads from the start.")
        elif self.has_own_output:
            log.info("An earlier try has found no rows for this run, so new ones are left to the next run.")
            return Window(self._incremental, mark, mark.watermark, frozenset(), began=began)
        return Window(self._incremental, mark, began=began)

    def close_window(self, window: Window, *, has_rows: bool) -> None:
        """Call this once all the rows are read, and before they are published."""
        start, end = window.start, window.end()
        if not window.is_repeated:
            try:
                self._keep_window(window, end) if has_rows else self._note_quiet_run()
            except Exception as error:
                raise MCPOutputError(f"the run's window cannot be kept: {error}") from None
        if has_rows:
            task = self._state.context["task"]
            call_at_end(task, ["success"], lambda _: self._advance(start, end), is_first=True)

    def _count_fresh_start(self, mark: Mark) -> None:
        """Mapped items come and go, and a person who gives a run its conf chooses the source."""
        if self._state.place.map_index >= 0 or self._state.context["dag_run"].conf:
            return
        names = (self._fresh_starts.peek() or {}).get("names", ())
        others = [name for name in names if name != self.variable]
        if mark.watermark is not None:
            if names:
                self._fresh_starts.delete()
        elif len(others) >= MAX_FRESH_STARTS:
            place = self._state.place
            raise MCPConfigError(
                "the arguments differ in each run, so no run finds a watermark, and each would read all "
                "the rows again. Leave out the argument that changes. If these are other sources, map the "
                f"task over them. If it was edited, run: airflow-mcp state forget --dag {place.dag_id} "
                f"--task {place.task_id} --only watermark"
            )
        else:
            if others:
                current_warnings().add("The task's arguments have changed, so it reads from the start again.")
            self._fresh_starts.set({"names": [*others, self.variable]})

    def _keep_window(self, window: Window, end: Mark) -> None:
        bounds = {"start": window.start.watermark, "since": window.start.since, "end": end.watermark}
        self._state.keep("window", {"variable": self.variable, **bounds, "late": _packed(window.late())})

    def _note_quiet_run(self) -> None:
        runs = (self._quiet.peek() or {}).get("runs", [])
        self._quiet.set({"runs": [*runs, self._run][-MAX_QUIET_RUNS:]})

    def _advance(self, start: Mark, end: Mark) -> None:
        now = self._read()
        if start.watermark is not None and (
            now.watermark is None or not is_at_least(now.watermark, start.watermark)
        ):
            log.info("The watermark was set back below this run's window, so it stays there.")
            return
        if now.watermark is not None and is_at_least(now.watermark, end.watermark):
            if not is_at_least(end.watermark, now.watermark) or end.delivered <= now.delivered:
                return
            end = Mark(now.watermark, merged(now.delivered, end.delivered), end.since)
        delivered = {"watermark": end.watermark, "since": end.since, "contents": _packed(end.delivered)}
        self._delivered.set(delivered)
        self._watermark.set({"watermark": end.watermark})
        log.info("The watermark is now %s.", end.watermark)

    def _read(self) -> Mark:
        stored, delivered_rows = self._watermark, self._delivered
        if (saved := stored.get()) is None and self._loose:
            stored, delivered_rows = self._loose
            # In today's format it belongs to the task without that argument, which is another source.
            saved = None if "contents" in (delivered_rows.get() or {}) else stored.get()
        if saved is None:
            return Mark()
        try:
            position_of(watermark := saved.get("watermark"))
        except ValueError:
            raise stored.spoilt() from None
        # A person who lowers the watermark wants those rows again.
        if (delivered := delivered_rows.get() or {}).get("watermark") != watermark:
            return Mark(watermark)
        contents, by_key = (_unpacked(delivered.get(name, "")) for name in ("contents", "rows"))
        return Mark(watermark, contents, delivered.get("since"), by_key)


def _is_size(name: str, value: Any, is_mapped: bool) -> bool:
    """
    Whether an argument only says how many rows a page has. One that is mapped over may be a shoe's size.
    """
    return (
        is_page_size(name) and count_of(value) is not None and not (is_mapped and name in ("size", "count"))
    )


def _packed(digests: Iterable[bytes]) -> str:
    return base64.b64encode(b"".join(sorted(digests))).decode()


def _unpacked(packed: str) -> frozenset[bytes]:
    raw = base64.b64decode(packed)
    return frozenset(raw[n : n + DIGEST_BYTES] for n in range(0, len(raw), DIGEST_BYTES))
