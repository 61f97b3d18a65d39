import pytest
from airflow import settings
from airflow.api_fastapi.app import create_app
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from anyio.from_thread import start_blocking_portal
from starlette.testclient import TestClient

from airflow_provider_mcp.compat import auth


@pytest.fixture(scope="package")
def api_as(run_dag):
    """Airflow's own REST API with our plugin, in this process. The requests are a browser's."""
    app = create_app("core")

    def client_of(role):
        headers = {"origin": "http://testserver"}
        if role:
            token = auth.token_for(SimpleAuthManagerUser(username=role, role=role), 3600)
            headers["authorization"] = f"Bearer {token}"
        client = TestClient(app, base_url="http://testserver/api/v2", headers=headers)
        client.portal = portal
        return client

    # One loop for all requests, since Airflow's pooled async connections belong to it.
    with start_blocking_portal() as portal:
        yield client_of
        portal.call(settings.async_engine.dispose)


@pytest.fixture
def api(api_as):
    return api_as("admin")
