"""The task that takes a watch's changes for its run. ``watch/state.py`` has the rules."""

from __future__ import annotations

import json
import uuid
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.compat.storage import has_teams
from airflow_provider_mcp.compat.version import AirflowSkipException, conf
from airflow_provider_mcp.hooks.sessions import AsyncSession
from airflow_provider_mcp.operators.base import MCPBaseOperator
from airflow_provider_mcp.operators.finish import Finished
from airflow_provider_mcp.records.record import CallRecord
from airflow_provider_mcp.results.json_text import from_json, to_json_lines
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.schema.drift import Expectation
from airflow_provider_mcp.state.earlier import convert_for
from airflow_provider_mcp.state.store import PRIVATE
from airflow_provider_mcp.state.task import TaskState
from airflow_provider_mcp.watch.comparison import Comparison
from airflow_provider_mcp.watch.state import Baseline, Status, WatchState, packed, unpacked
from airflow_provider_mcp.watch.watched import Watched

if TYPE_CHECKING:
    from airflow.sdk import Context

MAX_CLAIMS = 200


class MCPChangesOperator(MCPBaseOperator):
    # Airflow shows our tab by the first, and upkeep sees by the second that the watch is in use.
    template_fields: Sequence[str] = ("mcp_conn_id", "watch")

    def __init__(
        self, *, watch: str, watched: Watched, expectation: Expectation | None, **kwargs: Any
    ) -> None:
        # Airflow's own lock: two at once would both take the same rows.
        super().__init__(mcp_conn_id=watched.conn_id, max_active_tis_per_dag=1, **kwargs)
        self.watch = watch
        self.watched = watched
        self.expectation = expectation

    def execute(self, context: Context) -> Any:
        watched = self.watched
        call = CallState(CallSpec(tool=watched.subject, arguments=watched.arguments))
        record = CallRecord("watch", self.mcp_conn_id, call)
        summary: dict[str, Any] = {"name": self.watch}
        record.details["watch"], record.durations = summary, []
        with self._recorded(context, record, "Resource" if watched.uri else "Tool") as ends:
            rows = self._rows(context, record, summary)
            summary["rows"] = len(rows)
            ends.append(Finished(rows if watched.key or not rows else rows[0]))
        if not rows:
            raise AirflowSkipException("Nothing has changed that this DAG has not been given.")
        return ends[0].value

    @cached_property
    def _state(self) -> WatchState:
        return WatchState(self.watch)

    def _rows(self, context: Context, record: CallRecord, summary: dict[str, Any]) -> list[Any]:
        state, own = self._state, TaskState(context)
        reader = own.place
        state.enrol(reader)
        status, seen = state.status(), state.seen(reader)
        if reader.try_number > 1:
            convert_for(own, "changes")
        if saved := next((one for one in own.earlier("changes") if _is_claimed(one, seen)), None):
            self.log.info("Try %d has taken this run's rows, so it gets the same again.", saved["try_number"])
            summary["kept_from_try"] = saved["try_number"]
            return list(json.loads(saved[PRIVATE]))
        baseline = state.baseline()
        if baseline is None or baseline.source != self.watched.source:
            self._start_baseline(record, baseline, status)
            return []
        known = unpacked(seen["rows"] if seen["baseline"] == baseline.id else baseline.rows)
        comparison = self.watched.comparison(known, most=conf.getint("core", "max_map_length"))
        self._look(record, comparison)
        # As JSON, so that a later try gets the very same.
        rows: list[Any] = make_storable(from_json(to_json_lines([comparison.rows]).decode()))[0]
        if rows:
            claim = {"id": uuid.uuid4().hex[:12], "run_id": reader.run_id}
            fields: dict[str, Any] = {"try_number": reader.try_number, PRIVATE: json.dumps(rows)}
            own.keep("changes", fields | {"claim": claim["id"], "number": seen["count"] + 1})
            claims = [*seen["claims"], claim]
            fields = {"baseline": baseline.id, "rows": packed(comparison.seen_after())}
            state.set_seen(reader, fields | {"claims": claims[-MAX_CLAIMS:], "count": seen["count"] + 1})
        state.set_receipt(reader, status.wake_up if status else None, has_more=bool(comparison.left_over))
        summary["left_over"] = len(comparison.left_over)
        self.log.info(
            "This run takes %d changes, and leaves %d to the next.", len(rows), len(comparison.left_over)
        )
        return rows

    def _start_baseline(self, record: CallRecord, baseline: Baseline | None, status: Status | None) -> None:
        if baseline and status and not status.is_late:
            record.warn(
                "The watch has been edited, and the triggerer runs another version of it than this run."
            )
            return
        if has_teams():  # The triggerer could not read a baseline that this task had set.
            record.warn("The triggerer has not looked since the watch was added or edited.")
            return
        self._look(record, comparison := self.watched.comparison({}))
        self._state.set_baseline(self.watched.source, comparison.listed)
        record.warn(
            "This was the first look since the watch was added or edited, so it only set the baseline."
        )

    def _look(self, record: CallRecord, comparison: Comparison) -> None:
        async def look(session: AsyncSession) -> None:
            pages = self.watched.pages(session, self.expectation)
            try:
                await self.watched.look(pages, comparison)
            finally:
                record.take_from(pages.summary, pages.durations)
                for warning in pages.warnings:
                    record.warn(warning)

        self.hook.run(look)


def _is_claimed(saved: dict[str, Any], seen: dict[str, Any]) -> bool:
    """A try that was killed between saving and claiming has left its rows to the other runs."""
    is_too_old_to_tell = saved["number"] <= seen["count"] - len(seen["claims"])
    return is_too_old_to_tell or any(claim["id"] == saved["claim"] for claim in seen["claims"])
