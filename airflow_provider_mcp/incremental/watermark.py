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
from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.incremental.window import (
    DIGEST_BYTES,
    Incremental,
    Mark,
    Window,
    is_at_least,
    position_of,
)
from airflow_provider_mcp.paging.signs import is_page_size
from airflow_provider_mcp.state.earlier import convert_for
from airflow_provider_mcp.state.store import Owner, Stored, digest, named
from airflow_provider_mcp.state.task import TaskState

log = logging.getLogger(__name__)

MAX_QUIET_RUNS = 1000


class Watermark:
    """There is one for each task and set of arguments: rows of another source say nothing of this one."""

    def __init__(
        self,
        state: TaskState,
        incremental: Incremental,
        conn_id: str,
        tool: str,
        arguments: Mapping[str, Any],
    ) -> None:
        self._incremental, self._state, place = incremental, state, state.place
        task = f"{place.dag_id}.{place.task_id}"
        asked = {name: value for name, value in arguments.items() if not is_page_size(name)}
        source = [task, conn_id, tool, asked, incremental.field]
        whose = f"--dag {place.dag_id} --task {place.task_id}"
        way_out = f"To read from the start, run: airflow-mcp state forget {whose} --only watermark"

        def stored(kind: str) -> Stored:
            owner = Owner(kind, place.dag_id, place.task_id, written_at=int(time.time()))
            return Stored(Format.WATERMARK, named(f"mcp_{kind}", task, source), owner, way_out)

        self._watermark, self._delivered = stored("watermark"), stored("delivered")
        # A run without rows needs no value of its own. If a race drops it, a clear reads as a new run does.
        self._quiet, self._run = stored("quiet"), digest([place.run_id, place.loop_pass])[:8]
        self.variable = self._watermark.name

    def open_window(self) -> Window:
        mark, is_later_try = self._read(), self._state.place.try_number > 1
        log.info("The watermark for these arguments has the id %s.", self.variable.rpartition(".")[2])
        if is_later_try:
            convert_for(self._state, "window")
        saved = next((one for one in self._state.earlier("window") if one["variable"] == self.variable), None)
        if saved:
            log.info("An earlier try has read this run's rows, so the same window is read again.")
            if "late" in saved:
                start, late = Mark(saved["start"], mark.delivered), _unpacked(saved["late"])
            else:
                start, late = Mark(saved["start"], _unpacked(saved["delivered"])), None
            return Window(self._incremental, start, saved["end"], late)
        if mark.watermark is None:
            log.info("The task has no watermark for these arguments yet, so it reads from the start.")
        elif is_later_try and self._run in (self._quiet.get() or {}).get("runs", ()):
            log.info("An earlier try has found no rows for this run, so new ones are left to the next run.")
            return Window(self._incremental, mark, mark.watermark, frozenset())
        return Window(self._incremental, mark)

    def close_window(self, window: Window, *, has_rows: bool) -> None:
        """Call this once the output is complete."""
        start, end = window.start, window.end()
        if not window.is_repeated and end.watermark is not None:
            try:
                self._keep_window(window, end) if has_rows else self._note_quiet_run()
            except Exception as error:
                raise MCPOutputError(f"the run's window cannot be kept: {error}") from None
        if has_rows:
            task = self._state.context["task"]
            call_at_end(task, ["success"], lambda _: self._advance(start, end), is_first=True)

    def _keep_window(self, window: Window, end: Mark) -> None:
        bounds = {"start": window.start.watermark, "end": end.watermark}
        self._state.keep("window", {"variable": self.variable, **bounds, "late": _packed(window.late)})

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
            end = Mark(now.watermark, now.delivered | end.delivered)
        delivered = {"watermark": end.watermark, "rows": _packed(end.delivered)}
        self._delivered.set(delivered)
        self._watermark.set({"watermark": end.watermark})
        log.info("The watermark is now %s.", end.watermark)

    def _read(self) -> Mark:
        if (saved := self._watermark.get()) is None:
            return Mark()
        try:
            position_of(watermark := saved.get("watermark"))
        except ValueError:
            raise self._watermark.spoilt() from None
        delivered = self._delivered.get() or {}
        # A person who lowers the watermark wants those rows again.
        return Mark(
            watermark, _unpacked(delivered["rows"] if delivered.get("watermark") == watermark else "")
        )


def _packed(digests: Iterable[bytes]) -> str:
    return base64.b64encode(b"".join(sorted(digests))).decode()


def _unpacked(packed: str) -> frozenset[bytes]:
    raw = base64.b64decode(packed)
    return frozenset(raw[n : n + DIGEST_BYTES] for n in range(0, len(raw), DIGEST_BYTES))
