"""Each test fails when Airflow changes what ``compat/forms.py`` relies on."""

import time
from types import SimpleNamespace
from uuid import uuid4

import pytest
from airflow.sdk import BaseOperator, exceptions, task

from airflow_provider_mcp.compat.forms import post_form, wait_for_form
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_3_PLUS, AIRFLOW_V_3_4_PLUS
from tests.dag_runs import new_dag


def test_second_form_replaces_the_first_from_3_4(run_dag):
    def probe(ti):
        fields = {"ti_id": ti.id, "options": ["Yes"], "subject": "Asks", "assigned_users": [], "params": {}}
        return [post_form(**fields, body=body).body for body in ("first", "second")]

    with new_dag() as dag:
        task(probe)()
    assert run_dag(dag).value("probe") == ["first", "second" if AIRFLOW_V_3_4_PLUS else "first"]


def test_wait_names_the_method_that_resumes():
    waiting, ti = BaseOperator(task_id="waiting"), SimpleNamespace(id=uuid4())
    with pytest.raises(BaseException) as caught:  # noqa: PT011
        wait_for_form(waiting, ti, ["Yes"], time.time() + 60, method_name="resume", kwargs={"a": 1})
    assert (caught.value.method_name, caught.value.kwargs) == ("resume", {"a": 1})
    if AIRFLOW_V_3_3_PLUS:
        assert caught.type is exceptions.TaskAwaitingInput
    else:
        assert caught.value.trigger.ti_id == ti.id
