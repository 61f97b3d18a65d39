"""A look at the writes before they are sent: the plan, and a person's approval of it."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NoReturn

from airflow_provider_mcp.client.questions import Asked, Declined, Unanswered
from airflow_provider_mcp.compat.forms import post_form, wait_for_form
from airflow_provider_mcp.compat.private import call_at_end
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.files.row_file import RowFile
from airflow_provider_mcp.files.spool import Spool
from airflow_provider_mcp.hooks.task_try import TaskTry
from airflow_provider_mcp.records.record import CallRecord, push_record
from airflow_provider_mcp.results.excerpts import escape_markdown, plain_text
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.secrets.masking import Preview, masked_whole, with_secret_arguments
from airflow_provider_mcp.state.folder import Folder
from airflow_provider_mcp.state.paths import storage_path
from airflow_provider_mcp.state.plan import KeptPlan
from airflow_provider_mcp.state.store import digest

OPTIONS = ["Approve", "Reject"]
SAMPLE_CALLS = 10
_FORM_WIDTH = 90
_TO_DO = {"created": "to create", "updated": "to update", "deleted": "to delete"}


@dataclass
class Plan:
    counts: dict[str, Any]
    # One for each call, as plan_path gets them.
    lines: list[dict[str, Any]] | Spool[dict[str, Any]]
    # What the task needs to make those calls. Each opens with its row.
    kept: Iterable[list[Any]]
    is_empty: bool
    sample: list[dict[str, Any]] | None = None
    # What must still hold when the plan is carried out.
    basis: Any = None


def publish(plan: Plan, plan_path: Any, ti: Any, record: CallRecord) -> dict[str, Any]:
    """Write the plan, and return its counts and a sample."""
    uri = None
    if plan_path is not None:
        with RowFile(plan_path, ti, option="plan_path") as file:
            uri = file.write_all(
                masked_whole(line, with_secret_arguments(record.secrets, line)) for line in plan.lines
            )["uri"]
    sample = [
        Preview(line, with_secret_arguments(record.secrets, line), characters=1000).value
        for line in plan.sample or islice(plan.lines, SAMPLE_CALLS)
    ]
    record.details["plan"] = {"counts": plan.counts, "sample": sample, "uri": uri}
    summary: dict[str, Any] = make_storable(plan.counts | {"sample": sample, "uri": uri})[0]
    return summary


class Approval:
    """``subject`` is what the task calls, and how. An approval does not carry over to another."""

    def __init__(
        self, task: TaskTry | None, record: CallRecord, subject: Any, overflow: Folder | None
    ) -> None:
        if task is None:
            raise MCPConfigError("approve asks a person through Airflow. Test it with dag.test().")
        self._task, self._record, self._subject = task, record, digest(subject)
        self._kept = KeptPlan(task.state, overflow)

    def take_reply(self, reply: dict[str, Any]) -> None:
        if "error" in reply:
            if self._kept.head:
                self._record.call.questions.history.append(Asked(self._kept.head["about"]["question"]))
            raise Unanswered(
                "nobody approved the plan within the task's execution_timeout, so nothing was sent."
            )
        if not self._kept.head:
            raise MCPConfigError("the plan that was shown is no longer stored. Clear the task to plan anew.")
        by = (reply.get("responded_by_user") or {}).get("name") or "an unnamed user"
        is_approved = reply["chosen_options"] == OPTIONS[:1]
        about = self._kept.head["about"]
        self._record.call.questions.history.append(
            Asked(about["question"], "accept" if is_approved else "decline", None, by)
        )
        if not is_approved:
            self._record.details["plan"] = {"counts": about["counts"], "uri": about["uri"], "declined_by": by}
            self._kept.discard()
            raise Declined(f"{by} rejected the plan, so nothing was sent.")
        self._kept.approve(by)

    def granted(self) -> Iterator[list[Any]] | None:
        """What a person has approved since the last clear."""
        if not (by := self._kept.approved_by):
            return None
        about = self._kept.head["about"]
        if about["subject"] != self._subject:
            raise MCPConfigError(
                "the task's connection or calls have changed since the approval. Clear it to plan anew."
            )
        self._task.approved_by = by
        self._record.details["plan"] = {"counts": about["counts"], "uri": about["uri"], "approved_by": by}
        call_at_end(self._task.operator, ["success"], lambda _: self._kept.discard())
        return self._kept.lines()

    @property
    def basis(self) -> Any:
        return self._kept.head["about"]["basis"]

    def ask(self, plan: Plan, deadline: float | None) -> NoReturn:
        record, ti = self._record, self._task.ti
        shown = record.details["plan"]
        counts = ", ".join(f"{count:,} {_TO_DO.get(name, name)}" for name, count in plan.counts.items())
        question = f"Send these writes through connection {record.conn_id}? The plan has {counts}."
        about = {"subject": self._subject, "question": question, "basis": plan.basis}
        name = self._kept.keep(plan.kept, about | {"counts": plan.counts, "uri": shown["uri"]})
        # Every line is indented, so nothing in it is read as Markdown.
        calls = "\n".join(
            f"    {line}"
            for call in shown["sample"]
            for line in textwrap.wrap(
                f"{call['tool']} {json.dumps(call.get('arguments'), default=str, ensure_ascii=False)}",
                _FORM_WIDTH,
                subsequent_indent="  ",
            )
        )
        is_whole = len(shown["sample"]) == len(plan.lines)
        where = f"The whole plan is at {shown['uri']}. " if shown["uri"] else ""
        heading = "The calls:" if is_whole else f"{len(shown['sample'])} of the {len(plan.lines):,} calls:"
        body = "\n\n".join(
            [escape_markdown(question), heading, calls, escape_markdown(f"{where}Plan id: {name}.")]
        )
        subject = plain_text(f"Approve the writes of task {ti.task_id}")
        form = post_form(
            ti_id=ti.id, options=OPTIONS, subject=subject, body=body, assigned_users=[], params={}
        )
        if form.body != body:  # A person must not approve one plan while reading another.
            raise Unanswered(
                "before 3.4 Airflow keeps one form for a task, and this one has shown another plan. Nothing "
                "was sent. Start a new run."
            )
        record.call.questions.history.append(Asked(question))
        push_record(self._task.context, record, is_waiting=True)
        wait_for_form(self._task.operator, ti, OPTIONS, deadline, method_name="execute_approved")


def beside(plan_path: Any) -> Folder | None:
    return None if plan_path is None else Folder(storage_path(plan_path).parent)
