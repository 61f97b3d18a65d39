import shutil
import sys
from pathlib import Path

import pytest

from demo.local_airflow import EXAMPLES, demo_server
from demo.processes import Service, free_port
from tests.cluster.celery_airflow import CeleryAirflow
from tests.live.airflow_api import LiveAirflow
from tests.servers.scripted import ScriptedServer

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("cluster")
    for source in (EXAMPLES, HERE / "dags"):
        shutil.copytree(source, home / "dags", dirs_exist_ok=True)
    shutil.copy(HERE.parent / "live" / "dags" / "published.py", home / "dags")
    with (
        ScriptedServer() as server,
        demo_server(home) as connection,
        CeleryAirflow(home, home / "dags", connection) as airflow,
    ):
        live = LiveAirflow(airflow.start(), server)
        with live.api:
            live.add_connection("scripted", server.url)
            yield live


@pytest.fixture
def ledger_server(cluster, tmp_path):
    port = free_port()
    (tmp_path / "ledger").touch()
    command = [sys.executable, HERE / "ledger_server.py", str(port), tmp_path / "ledger"]
    with Service(command, tmp_path / "server.log") as server:
        cluster.add_connection("ledger", f"http://127.0.0.1:{port}/mcp")
        cluster.add_connection("old_ledger", f"http://127.0.0.1:{port}/mcp", protocol_version="2025-11-25")
        yield server.wait_for_port(port)
