"""The package as a user installs it: with no extras, and no checkout in reach."""

import shutil

import pytest

from demo.local_airflow import EXAMPLES, LocalAirflow, demo_server
from demo.processes import ROOT
from tests.installed.environments import install, new_environment, run, wheel
from tests.live.airflow_api import LiveAirflow
from tests.test_provider import warnings_at_discovery


def git_url(folder):
    # A repository of its own, so that uncommitted changes are tested too.
    source = folder / "source"
    shutil.copytree(ROOT / "airflow_provider_mcp", source / "airflow_provider_mcp")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module", params=[wheel, git_url])
def installed(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("installed")
    python = new_environment(home)
    install(home, request.param(home))
    (home / "dags").mkdir()
    for name in ("weather_advice.py", "cafe_weather.py", "demo.mcp.json"):
        shutil.copy(EXAMPLES / name, home / "dags")
    with (
        demo_server(home) as connection,
        LocalAirflow(home, home / "dags", connection, python=python) as airflow,
    ):
        live = LiveAirflow(airflow.start(), None)
        with live.api:
            yield live


def test_provider_is_discovered_without_a_warning(installed):
    providers = [entry["package_name"] for entry in installed.api.get("/providers").json()["providers"]]
    assert "airflow-provider-mcp" in providers
    assert "apache-airflow-providers-common-ai" not in providers
    assert warnings_at_discovery("python", cwd=installed.airflow.home, env=installed.airflow.env) == []
    home = installed.shell("python -c 'import airflow_provider_mcp as it; print(it.__file__)'")
    assert home.startswith(str(installed.airflow.home / "venv"))


def test_command_works(installed):
    assert "Light rain" in installed.shell("airflow-mcp call demo get_weather location=Oslo")


def test_main_example_runs_and_the_pages_show_it(installed):
    run = installed.trigger("weather_advice")
    assert (run.wait(), run.value("advice")) == ("success", {"celsius": 22.2, "advice": "a T-shirt"})
    pages = f"{installed.url}/mcp-provider/ui"
    for source in (ROOT / "airflow_provider_mcp/web/pages/static").iterdir():
        assert installed.api.get(f"{pages}/{source.name}").content == source.read_bytes()
    tools = installed.api.get(f"{pages}/api/health").json()["tools"]
    assert [tool["tool"] for tool in tools] == ["get_weather", "what_to_wear"]


def test_features_of_the_extras_say_what_to_install(installed):
    installed.wait_for_dag("cafe_weather")
    (tool,) = installed.api.get(f"{installed.url}/mcp-provider/ui/api/published").json()["tools"]
    assert "[server]" in tool["obstacle"]
    assert "[server]" in installed.api.post(installed.mcp_url, json={}).json()["detail"]
    with pytest.raises(AssertionError, match=r"MCPAgentOperator needs an extra.*\[agent\]"):
        installed.shell("python -c 'import airflow_provider_mcp as it; it.MCPAgentOperator()'")
