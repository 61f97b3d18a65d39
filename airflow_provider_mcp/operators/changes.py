"""The task that takes a watch's changes for its run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_mcp.client.call import CallSpec
from airflow_provider_mcp.compat.version import AirflowSkipException
from airflow_provider_mcp.files.finish import Finished
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.operators.base import MCPBaseOperator
from airflow_provider_mcp.schema.drift import Expectation
from airflow_provider_mcp.state.task import TaskState
from airflow_provider_mcp.watch.comparison import Comparison
from airflow_provider_mcp.watch.delivery import deliver
from airflow_provider_mcp.watch.event_reading import EventReading
from airflow_provider_mcp.watch.state import WatchState
from airflow_provider_mcp.watch.watched import Watched

if TYPE_CHECKING:
    from airflow.sdk import Context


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
        record = self._new_record("watch", CallSpec(tool=watched.subject, arguments=watched.arguments))
        summary: dict[str, Any] = {"name": self.watch}
        record.details["watch"], record.durations = summary, []

        async def look(caller: Caller, comparison: Comparison) -> None:
            pages = watched.pages(caller, record.warnings, self.expectation)
            try:
                await watched.look(pages, comparison)
            finally:
                record.take_from(pages.summary, pages.durations)

        def work() -> Finished:
            state, run = WatchState(self.watch), self._connector.run
            rows, facts = deliver(
                state,
                watched,
                TaskState(context),
                EventReading(watched, self.watch, run, has_trigger=state.status() is not None).look
                if watched.event
                else lambda comparison: run(lambda caller: look(caller, comparison)),
            )
            summary.update(facts, rows=len(rows))
            return Finished(rows if watched.key or not rows else rows[0])

        value = self._recorded(
            context, record, work, "Event" if watched.event else "Resource" if watched.uri else "Tool"
        ).value
        if not summary["rows"]:
            raise AirflowSkipException("Nothing has changed that this DAG has not been given.")
        return value
