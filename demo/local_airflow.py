"""A throwaway Airflow: its own home, SQLite, and nothing but loopback."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import httpx
from cryptography.fernet import Fernet

from demo.processes import ROOT, Service, free_port, wait_for

AIRFLOW = [sys.executable, "-m", "airflow"]
EXAMPLES = ROOT / "example_dags"
USERS = ("admin", "viewer")


def airflow_settings(home: Path, dags_folder: Path) -> dict[str, str]:
    return {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags_folder),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__CORE__FERNET_KEY": Fernet.generate_key().decode(),
        "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(64),
        "AIRFLOW__API__SECRET_KEY": secrets.token_hex(16),
    }


def foreign_environment() -> dict[str, str]:
    """The environment without the user's own Airflow settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}


@contextlib.contextmanager
def demo_server(home: Path) -> Iterator[dict[str, str]]:
    """Run the demo server, and yield the environment that defines the connection ``demo``."""
    port = free_port()
    with Service([sys.executable, "-m", "demo.server", str(port)], home / "demo-server.log") as server:
        server.wait_for_port(port)
        yield {
            "AIRFLOW_CONN_DEMO": json.dumps(
                {"conn_type": "mcp_server", "host": f"http://127.0.0.1:{port}/mcp"}
            )
        }


class LocalAirflow(contextlib.ExitStack):
    """An API server, a scheduler, a DAG processor and a triggerer."""

    def __init__(
        self,
        home: Path,
        dags_folder: Path,
        env: Mapping[str, str],
        *,
        path_prefix: str = "",
        python: Path = Path(sys.executable),
    ) -> None:
        super().__init__()
        self.home = home
        self.command = [str(python), "-m", "airflow"]
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}{path_prefix}"
        self.password = secrets.token_urlsafe(9)
        self.services: dict[str, Service] = {}
        self.env = foreign_environment() | airflow_settings(home, dags_folder)
        self.env |= {
            "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
            "AIRFLOW__API__BASE_URL": self.url + "/",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(f"{name}:{name}" for name in USERS),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
            "AIRFLOW__CORE__TEST_CONNECTION": "Enabled",
            "AIRFLOW__CORE__PARALLELISM": "6",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.2",
            **env,
        }

    def start(self) -> LocalAirflow:
        (self.home / "passwords.json").write_text(json.dumps(dict.fromkeys(USERS, self.password)))
        self.run("db", "migrate")
        self.serve("api-server", "api-server", "--host", "127.0.0.1", "--port", str(self.port))
        self.serve("dag-processor", "dag-processor")
        # Without the flag, each opens a log server on every interface.
        self.serve("scheduler", "scheduler", "--skip-serve-logs")
        self.serve("triggerer", "triggerer", "--skip-serve-logs")
        self.services["api-server"].wait_for_port(self.port)
        wait_for(self._is_healthy, f"Airflow to start; see the logs in {self.home}")
        return self

    def run(self, *arguments: str) -> str:
        done = subprocess.run(
            [*self.command, *arguments], env=self.env, cwd=self.home, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"airflow {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def serve(self, name: str, *arguments: str) -> Service:
        service = Service([*self.command, *arguments], self.home / f"{name}.log", self.env, self.home)
        self.services[name] = self.enter_context(service)
        return service

    def token(self, user: str = "admin") -> str:
        login = {"username": user, "password": self.password}
        reply = httpx.post(f"{self.url}/auth/token", json=login, timeout=60, trust_env=False)
        return reply.raise_for_status().json()["access_token"]

    def _is_healthy(self) -> bool:
        try:
            health = httpx.get(f"{self.url}/api/v2/monitor/health", trust_env=False).json()
        except httpx.HTTPError:
            return False
        return health["scheduler"]["status"] == "healthy"
