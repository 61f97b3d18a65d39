"""Each test fails when Airflow changes a private part that ``compat/storage.py`` relies on."""

from types import SimpleNamespace
from uuid import uuid4

import pytest
from airflow.sdk import task
from airflow.sdk.api.client import ServerResponseError

from airflow_provider_mcp.compat import private, storage
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_3_PLUS
from tests.dag_runs import new_dag


@pytest.fixture
def in_task(run_dag):
    def run(probe):
        with new_dag() as dag:
            task(probe, task_id="probe")()
        return run_dag(dag).value("probe")

    return run


def round_trip():
    storage.put_variable("probe_one", "one", "A probe.")
    found = [storage.get_variable("probe_one"), *map(storage.is_variable_listed, ("probe_one", "probe_"))]
    storage.delete_variable("probe_one")
    return [private.has_supervisor(), *found, storage.get_variable("probe_one")]


def test_variables_through_the_supervisor_and_in_the_database(in_task):
    listed = [True, False] if AIRFLOW_V_3_3_PLUS else [None, None]
    assert in_task(round_trip) == [True, "one", *listed, None]
    assert round_trip() == [False, "one", True, False, None]


def test_task_state_store(in_task):
    def probe(**context):
        if AIRFLOW_V_3_3_PLUS:
            context["task_state_store"].set("there", {"a": 1})
        return [storage.task_store_value(context, key) for key in ("there", "missing")]

    assert in_task(probe) == [{"a": 1} if AIRFLOW_V_3_3_PLUS else None, None]


def test_id_that_no_try_has_is_refused(in_task):
    def probe(ti):
        try:
            is_gone = storage.is_try_replaced(SimpleNamespace(id=uuid4()))
        except ServerResponseError as error:  # The supervisor of dag.test() does not wrap it.
            is_gone = error.response.status_code == 404
        return [storage.is_try_replaced(ti), private.is_resumed(ti), is_gone]

    assert in_task(probe) == [False, False, True]
