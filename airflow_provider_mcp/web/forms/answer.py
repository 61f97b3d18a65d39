"""Answering a tool's question. Airflow locks the form once it has taken an answer, fit or not."""

from __future__ import annotations

from uuid import UUID

from airflow_provider_mcp.client.questions import Asked
from airflow_provider_mcp.compat import database
from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.operators import human
from airflow_provider_mcp.triggers.base import read_payload
from airflow_provider_mcp.web.access import TO_ANSWER, Visitor
from airflow_provider_mcp.web.forms.submission import Submission


def check(visitor: Visitor, submission: Submission) -> None:
    fields, place = submission.fields, submission.place
    if fields.get("chosen_options") not in [[option] for option in human.OPTIONS]:
        return
    region = (UUID(place["region_id"]), int(place["region_index"])) if place.get("region_id") else None
    dag_id, map_index = place["dag_id"], int(place["map_index"])
    ti = database.task_instance(dag_id, place["run_id"], place["task_id"], map_index, region)
    if not (ti and ti.is_ours and ti.state in ("awaiting_input", "deferred")):
        return
    if visitor.refusal(dag_id, TO_ANSWER) or not (payload := database.resumption_of(ti).get("payload")):
        return
    history: list[Asked] = []
    if human.responses_in(fields, read_payload(payload)["handle"]["asked"], history) is None:
        raise MCPArgumentError(f"The answer was not sent: {history[-1].problem}")
    if fields["chosen_options"] != human.OPTIONS[:1]:
        fields["params_input"] = {}  # Airflow would refuse a Decline over a field that does not fit.
