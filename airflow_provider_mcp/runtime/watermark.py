"""
An incremental task's watermark, in Airflow's Variables, and each run's window, in its task's state.

No row is lost, because a watermark moves only after its task has succeeded, and only by a run whose window
starts at or below it. Airflow cannot compare and set, so a race or a fault can leave it too low, which
delivers rows again.
"""

from __future__ import annotations

import base64
import logging
from collections.abc import Mapping
from typing import Any

from airflow_provider_mcp.compat.private import call_at_end
from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.results.increments import (
    DIGEST_BYTES,
    Incremental,
    Mark,
    Window,
    is_at_least,
    position_of,
)
from airflow_provider_mcp.results.page_signs import is_page_size
from airflow_provider_mcp.runtime.task_state import lasting_task_state
from airflow_provider_mcp.runtime.variables import StoredValue

log = logging.getLogger(__name__)

_WINDOW_KEY = "mcp_window"
_HOW_TO_MEND = (
    'It must look like {"version": 1, "watermark": "2026-01-31T08:00:00Z"}. '
    "Correct it, or delete it to read from the start."
)


class Watermark:
    """There is one for each task and set of arguments: rows of another source say nothing of this one."""

    def __init__(
        self, context: Any, incremental: Incremental, conn_id: str, tool: str, arguments: Mapping[str, Any]
    ) -> None:
        self._incremental, self._task, self._ti = incremental, context["task"], context["ti"]
        self._state = lasting_task_state(context)
        task = f"{self._ti.dag_id}.{self._ti.task_id}"
        asked = {name: value for name, value in arguments.items() if not is_page_size(name)}
        source = [task, conn_id, tool, asked, incremental.field]
        self._watermark = StoredValue(Format.WATERMARK, "mcp_watermark", task, source, _HOW_TO_MEND)
        self._delivered = StoredValue(Format.WATERMARK, "mcp_delivered", task, source, "Delete it.")
        self.variable = self._watermark.name

    def open_window(self) -> Window:
        if (saved := self._state.get_large(_WINDOW_KEY)) and saved["variable"] == self.variable:
            Format.WATERMARK.check(saved["version"], self.variable)
            log.info("An earlier try has read this run's rows, so the same window is read again.")
            return Window(self._incremental, _mark(saved["start"], saved["delivered"]), saved["end"])
        mark = self._read()
        if mark.watermark is None:
            log.info("The task has no watermark for these arguments yet, so it reads from the start.")
        return Window(self._incremental, mark)

    def close_window(self, window: Window, *, has_rows: bool) -> None:
        """Call this once the output is complete."""
        start, end = window.start, window.end()
        # Variables stay for ever, so a quiet run leaves none.
        if (
            not window.is_repeated
            and end.watermark is not None
            and (has_rows or not self._state.outlives_its_run)
        ):
            saved = {"start": start.watermark, "delivered": _packed(start.delivered), "end": end.watermark}
            try:
                self._state.set_large(
                    _WINDOW_KEY, {"version": Format.WATERMARK.version, "variable": self.variable} | saved
                )
            except Exception as error:
                raise MCPOutputError(
                    f"the run's window cannot be kept in {self._state.where}: {error}"
                ) from None
        if has_rows:
            call_at_end(self._task, ["success"], lambda _: self._advance(start, end), is_first=True)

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
        self._delivered.set(delivered, f"The rows delivered near {self.variable}.")
        self._watermark.set(
            {"watermark": end.watermark},
            f"The highest {self._incremental.field} that run {self._ti.run_id} has delivered. "
            "Lower it to read rows again, or delete it to read from the start.",
        )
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
        return _mark(watermark, delivered["rows"] if delivered.get("watermark") == watermark else "")


def _packed(digests: frozenset[bytes]) -> str:
    return base64.b64encode(b"".join(sorted(digests))).decode()


def _mark(watermark: Any, packed: str) -> Mark:
    raw = base64.b64decode(packed)
    return Mark(watermark, frozenset(raw[n : n + DIGEST_BYTES] for n in range(0, len(raw), DIGEST_BYTES)))
