"""The endpoint and the pages under FAB's auth manager, for a user whose rights are on one DAG."""

import shutil
from pathlib import Path

import httpx
import pytest

from demo.local_airflow import LocalAirflow
from demo.processes import wait_for
from tests.live.signing_in import SignIn

FAB = "airflow.providers.fab.auth_manager"
LIMITED = """
from airflow.sdk import DAG, task
from airflow_provider_mcp import publish_as_tool

RIGHTS = {
    "mine": {"DAGs": {"can_read", "can_edit"}, "DAG Runs": {"can_read", "can_create"}},
    "only_read": {"DAGs": {"can_read"}, "DAG Runs": {"can_read", "can_create"}},
}
for dag_id, rights in RIGHTS.items():
    with DAG(dag_id, description="Answers.", access_control={"team": rights}):
        publish_as_tool(task(lambda: 42, task_id="answer")())
"""


@pytest.fixture(scope="module")
def fab(tmp_path_factory):
    home = tmp_path_factory.mktemp("fab")
    (home / "dags").mkdir()
    (home / "dags" / "limited.py").write_text(LIMITED)
    shutil.copy(Path(__file__).parents[1] / "live/dags/published.py", home / "dags")
    settings = {
        "AIRFLOW__CORE__AUTH_MANAGER": f"{FAB}.fab_auth_manager.FabAuthManager",
        "AIRFLOW__DATABASE__EXTERNAL_DB_MANAGERS": f"{FAB}.models.db.FABDBManager",
        "AIRFLOW__FAB__CACHE_TTL": "0",
        "AIRFLOW__MCP_PROVIDER__OAUTH": "True",
    }
    with LocalAirflow(home, home / "dags", settings) as airflow:
        airflow.run("db", "migrate")
        airflow.run("roles", "create", "team")
        airflow.run("roles", "add-perms", "team", "-a", "can_read", "-r", "XComs")
        names = ["-u", "ada", "-f", "Ada", "-l", "L", "-e", "ada@example.com"]
        airflow.run("users", "create", *names, "-r", "team", f"--password={airflow.password}")
        client = SignIn(airflow.start(), "ada")
        token = airflow.token("ada")
        wait_for(lambda: all(name in client.call(token).text for name in ("mine", "only_read")), "the DAGs")
        yield airflow


def test_user_of_one_dag_calls_it_and_is_told_what_is_missing_elsewhere(fab):
    client, token = SignIn(fab, "ada"), fab.token("ada")
    assert "echo_sync" not in client.call(token).text
    assert '"result":42' in client.call(token, "mine").text
    refused = client.call(token, "only_read").text
    assert "create runs of DAG 'only_read'" in refused
    assert "edit the DAG" in refused
    pages = f"{fab.url}/mcp-provider/ui/api"
    tools = httpx.get(f"{pages}/published", headers=client.cookie).json()["tools"]
    assert {tool["name"]: tool["obstacle"] is None for tool in tools} == {"mine": True, "only_read": False}
    (run,) = httpx.get(f"{fab.url}/api/v2/dags/mine/dagRuns", headers=client.cookie).json()["dag_runs"]
    task = {"dag_id": "mine", "run_id": run["dag_run_id"], "task_id": "answer"}
    assert httpx.get(f"{pages}/task", params=task, headers=client.cookie).json()["state"] == "success"


def test_sign_in_follows_the_users_rights_call_by_call(fab):
    client = SignIn(fab, "ada")
    tokens = client.tokens()
    assert '"result":42' in client.call(tokens["access_token"], "mine").text
    fab.run("roles", "del-perms", "team", "-a", "can_read", "-r", "XComs")
    assert "does not let ada read XComs" in client.call(tokens["access_token"], "mine").text
    fab.run("users", "delete", "-u", "ada")
    assert (client.call(tokens["access_token"]).status_code, client.refresh(tokens).status_code) == (401, 400)
