"""Airflow runs on, whatever is wrong with our plugin."""

import contextlib

import httpx

from airflow_provider_mcp.provider_info import CONFIG_OPTIONS
from demo.local_airflow import LocalAirflow
from tests.live.airflow_api import LiveAirflow

PLAIN_DAG = """
from airflow.sdk import DAG, task

with DAG("plain"):
    task(lambda: 1, task_id="one")()
"""
# As on an Airflow that has moved what these import.
BREAKING = """
import sys

for name in ("version", "private", "database", "auth", "commands"):
    sys.modules[f"airflow_provider_mcp.compat.{name}"] = None
"""


@contextlib.contextmanager
def started(home, settings):
    (home / "dags").mkdir()
    (home / "dags/plain.py").write_text(PLAIN_DAG)
    with LocalAirflow(home, home / "dags", settings) as airflow:
        live = LiveAirflow(airflow.start(), None)
        with live.api:
            assert live.trigger("plain").wait() == "success"
            yield live


def test_plugin_that_cannot_load_says_so(tmp_path):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/airflow_local_settings.py").write_text(BREAKING)
    with started(tmp_path, {}) as live:
        page = httpx.get(f"{live.url}/mcp-provider/ui/", headers={"accept": "text/html"})
        assert (page.status_code, "could not load on this Airflow" in page.text) == (503, True)
        assert "could not load" in live.api.post(live.mcp_url, json={}).json()["detail"]
        plugins = {plugin["name"]: plugin for plugin in live.api.get("/plugins").json()["plugins"]}
        assert [view["name"] for view in plugins["mcp_provider"]["external_views"]] == ["MCP", "MCP call"]
    log = (tmp_path / "api-server.log").read_text()
    assert "could not load" in log
    assert "import of airflow_provider_mcp.compat" in log


def test_wrong_settings_switch_off_only_the_endpoint(tmp_path):
    settings = {f"AIRFLOW__MCP_PROVIDER__{name.upper()}": "wrong" for name in CONFIG_OPTIONS}
    with started(tmp_path, settings) as live:
        pages = f"{live.url}/mcp-provider/ui/api"
        fault = live.api.get(f"{pages}/endpoint").json()["fault"]
        assert [name for name in CONFIG_OPTIONS if f"] {name} must be" not in fault] == []
        assert httpx.get(f"{pages}/endpoint").status_code == 401
        assert live.api.post(live.mcp_url, json={}).status_code == 503
        assert live.api.get(f"{live.url}/.well-known/oauth-protected-resource").status_code == 404
        assert [live.api.get(f"{pages}/{name}").status_code for name in ("health", "published")] == [200, 200]
    assert fault in (tmp_path / "api-server.log").read_text()
