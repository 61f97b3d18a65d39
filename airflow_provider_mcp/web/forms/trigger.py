"""Triggering a DAG of ``build_dags``. Its Params take text, which only the tool's schema can judge."""

from __future__ import annotations

from airflow_provider_mcp.authoring.trigger_form import FORM_KEY, TAG, TriggerForm
from airflow_provider_mcp.compat import database
from airflow_provider_mcp.exceptions import MCPArgumentError
from airflow_provider_mcp.operators.form import with_titles
from airflow_provider_mcp.web.access import TO_TRIGGER, Visitor
from airflow_provider_mcp.web.forms.submission import Submission


def check(visitor: Visitor, submission: Submission) -> None:
    fields = submission.fields  # Those of a run, or of a backfill.
    dag_id = str(submission.place.get("dag_id") or fields.get("dag_id"))
    conf = fields.get("conf") or fields.get("dag_run_conf") or {}
    # An older version of the DAG may have had another form.
    if fields.get("bundle_version") or not isinstance(conf, dict):
        return
    rows = database.tagged_dags(TAG, dag_id)
    if not rows or visitor.refusal(dag_id, TO_TRIGGER) or not (found := database.serialized_dag(rows[0].id)):
        return
    dag = found[2]["dag"]
    try:
        form = TriggerForm.from_text(database.default_arg_in(dag, FORM_KEY))
    except KeyError:
        return  # Anybody's DAG may have the tag.
    try:
        form.check({name: default for name, _, default, _ in database.params_in(dag)} | conf, conf)
    except MCPArgumentError as error:
        raise MCPArgumentError(f"No run was started: {with_titles(str(error), form.schema)}") from None
