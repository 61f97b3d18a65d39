import atexit
import itertools
import json
import logging
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from demo.local_airflow import airflow_settings
from demo.processes import Service, free_port
from tests.servers.scripted import ScriptedServer
from tests.versions import marker_of

# Before anything imports Airflow, which would read and write the user's own home.
HOME = Path(tempfile.mkdtemp(prefix="airflow-mcp-tests-"))
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
(HOME / "dags").mkdir()
for name in [name for name in os.environ if name.startswith("AIRFLOW") or name.lower().endswith("_proxy")]:
    del os.environ[name]
os.environ.update(airflow_settings(HOME, HOME / "dags"))
if "MCP_TEST_DATABASE" in os.environ:
    os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = os.environ["MCP_TEST_DATABASE"]
    # dag.test() and an API in this process each have a loop, and a pooled async connection serves only one.
    os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_POOL_ENABLED"] = "False"

SERVERS = Path(__file__).parent / "servers"
COMMAND = Path(sys.executable).with_name("airflow-mcp")
ERAS = ("2025-11-25", "2026-07-28")
_conn_numbers = itertools.count()


def pytest_itemcollected(item):
    if (folder := item.path.parent.name) in ("peers", "cluster", "installed", "model"):
        item.add_marker(folder)
    elif marker := marker_of(item):
        item.add_marker(marker)
    if "live" in item.fixturenames:  # One process has the running Airflow.
        item.add_marker(pytest.mark.xdist_group("live"))
    if folder == "live" or "live" in item.fixturenames:
        item.add_marker("live")


@pytest.fixture(autouse=True)
def outside_any_task():
    """dag.test() leaves its last try's names in the environment, where they would hold back a write."""
    for name in [name for name in os.environ if name.startswith("AIRFLOW_CTX_")]:
        del os.environ[name]


@pytest.fixture
def connect(monkeypatch):
    """Define a connection and return its id. Keywords that are no field of a connection are its extras."""

    def define(host=None, *, conn_id=None, **extra):
        conn_id = conn_id or f"server{next(_conn_numbers)}"
        names = ("conn_type", "login", "password", "schema", "port")
        fields = {"conn_type": "mcp_server", "host": host} | {n: extra.pop(n) for n in names if n in extra}
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(fields | {"extra": extra}))
        return conn_id

    return define


@pytest.fixture(scope="session")
def sdk_url(tmp_path_factory):
    """The official SDK's server: /mcp answers with events, /json/mcp with JSON, /old/sse as in 2024."""
    port = free_port()
    command = [sys.executable, SERVERS / "sdk_server.py", str(port)]
    with Service(command, tmp_path_factory.mktemp("sdk") / "server.log") as server:
        server.wait_for_port(port)
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def sdk(connect, sdk_url):
    return connect(f"{sdk_url}/mcp")


@pytest.fixture
def server():
    with ScriptedServer() as scripted:
        yield scripted


@pytest.fixture
def conn(connect, server):
    return connect(server.url)


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.client.retry.FIRST_DELAY", 0.005)


@pytest.fixture(scope="session")
def run_dag():
    from tests.dag_runs import create_database, run

    create_database()
    return run


@pytest.fixture(scope="session")
def live(tmp_path_factory, sdk_url):
    """A running Airflow with the example DAGs and those in tests/live/dags."""
    from tests.live.airflow_api import running_airflow

    with running_airflow(tmp_path_factory.mktemp("airflow"), sdk_url) as airflow:
        yield airflow


@pytest.fixture
def locked(conn, server, tmp_path):
    """Return MCPTools for the scripted server's tools as they are at that moment."""
    from airflow_provider_mcp import MCPTools

    def lock():
        (tmp_path / "tools.json").write_text(json.dumps({"tools": list(server.tools.values())}))
        return MCPTools(conn, catalog=tmp_path / "tools.json")

    return lock


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run airflow-mcp in this process, and return its exit code, stdout and stderr."""
    from airflow_provider_mcp.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return (code, *capsys.readouterr())

    ours = logging.getLogger("airflow_provider_mcp")
    for setting in ("handlers", "propagate"):
        monkeypatch.setattr(ours, setting, getattr(ours, setting))
    yield run
    os.environ.pop("_AIRFLOW_PROCESS_CONTEXT", None)
    ours.setLevel(logging.NOTSET)
