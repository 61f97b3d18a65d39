"""Each test fails when Airflow changes what ``compat/plugins.py`` says of it."""

from airflow_provider_mcp.compat.plugins import CAN_SCOPE_TABS, MERGES_TESTED_CONNECTION
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_3_PLUS


def test_tab_is_loaded_and_scoped_where_airflow_can(live):
    plugins = {plugin["name"]: plugin for plugin in live.api.get("/plugins").json()["plugins"]}
    _, tab = plugins["mcp_provider"]["external_views"]
    assert bool(tab.get("applies_to")) == CAN_SCOPE_TABS
    if CAN_SCOPE_TABS:
        ((path, fields),) = tab["applies_to"].items()
        for dag_id in ("troubled", "triage"):
            live.wait_for_dag(dag_id)
            for task in live.api.get(f"/dags/{dag_id}/tasks").json()["tasks"]:
                assert set(task[path.removeprefix("task.")]) & set(fields), task["task_id"]


def test_stored_connection_without_a_port_is_tested_and_its_secret_goes_to_no_other_port(live):
    # As the UI does. Without FAB, Airflow 3.1 keeps an empty form for a hook that a test has loaded first.
    live.api.get(f"{live.url}/ui/connections/hook_meta").raise_for_status()
    fields = {"connection_id": "sdk", "conn_type": "mcp_server", "password": "***"}
    fields["host"] = live.api.get("/connections/sdk").json()["host"]
    as_stored = fields | {"port": 0} if MERGES_TESTED_CONNECTION else {"connection_id": "sdk"}
    assert live.api.post("/connections/test", json=as_stored).json()["status"] is True
    if AIRFLOW_V_3_3_PLUS:
        other = live.api.post("/connections/test", json=fields | {"port": 9})
        assert other.status_code == (400 if MERGES_TESTED_CONNECTION else 422)
