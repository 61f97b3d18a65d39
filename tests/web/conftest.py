import socket
import threading
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import uvicorn
from airflow.api_fastapi.app import create_auth_manager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from airflow.providers_manager import ProvidersManager
from fastapi import FastAPI

from airflow_provider_mcp.compat import auth
from airflow_provider_mcp.web.app import create_app
from airflow_provider_mcp.web.sign_in.discovery import DiscoveryMiddleware
from demo.processes import wait_for


@pytest.fixture(autouse=True)
def no_upkeep(monkeypatch):
    """In one process with dag.test(), its thread would take the task's channel to Airflow away."""
    monkeypatch.setattr("airflow_provider_mcp.state.upkeep.in_background", lambda _: nullcontext())


@pytest.fixture
def api_server(run_dag, monkeypatch):
    """Our app with OAuth on, on a socket of this process, and without the rest of Airflow's API."""
    ProvidersManager().initialize_providers_configuration()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        monkeypatch.setenv("AIRFLOW__API__BASE_URL", url)
        monkeypatch.setenv("AIRFLOW__MCP_PROVIDER__OAUTH", "True")
        monkeypatch.setenv("AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS", "admin:admin")
        ours = create_app()
        root = FastAPI(lifespan=lambda _: ours.router.lifespan_context(ours))
        root.state.auth_manager = create_auth_manager()
        root.mount("/mcp-provider", ours)
        config = uvicorn.Config(DiscoveryMiddleware(root), log_config=None, ws="none", loop="asyncio")
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_for(lambda: server.started, "the app to start", 10)
            yield SimpleNamespace(
                url=url,
                token=lambda name, role="admin": auth.token_for(
                    SimpleAuthManagerUser(username=name, role=role), 3600
                ),
            )
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def later(monkeypatch):
    now = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: now() + seconds)
