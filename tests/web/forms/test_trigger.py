"""Triggering a generated DAG through Airflow's API."""

import pytest

from airflow_provider_mcp import build_dags
from tests.schema.helpers import INTEGER, STRING, list_of, object_of

FIELDS = {
    "query": STRING,
    "limit": INTEGER | {"maximum": 10, "title": "Most hits"},
    "filter": object_of({"kind": STRING}),
    "ids": list_of(INTEGER),
}


@pytest.fixture
def runs(server, locked, run_dag):
    server.add_tool("search", schema=object_of(FIELDS, required=["query"]))
    presets = {"search": {"arguments": {"query": "{{ run_id }}"}}}
    (dag,) = build_dags(locked(), include="search", per_tool=presets)
    assert run_dag(dag).state == "success"
    return f"/dags/{dag.dag_id}/dagRuns"


def test_only_a_form_that_fits_starts_a_run(api, api_as, runs):
    def trigger(client=api, **conf):
        return client.post(runs, json={"logical_date": None, "conf": conf})

    for conf, problem in [
        ({"limit": "1.5"}, "'limit' must be an integer"),
        ({"limit": "abc"}, "The form calls 'limit' 'Most hits'."),
        ({"limit": "99"}, "'limit' must be at most 10"),
        ({"filter": "{a:1}"}, "'filter' must be an object"),
        ({"ids": "1, 2"}, "'ids' must be a list"),
        ({"ids": '[1, "two"]'}, "'ids[1]' must be an integer"),
    ]:
        reply = trigger(**conf)
        assert reply.status_code == 400, conf
        assert problem in reply.json()["detail"]
    assert trigger(api_as("viewer"), limit="99").status_code == 403
    assert api.get(runs).json()["total_entries"] == 1
    assert trigger(query=None, limit="10", ids="[1, 2]", filter=None).status_code == 200
