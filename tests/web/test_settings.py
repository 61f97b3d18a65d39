"""A wrong setting switches off the endpoint, and nothing else."""

from contextlib import asynccontextmanager

import pytest
from starlette.testclient import TestClient

from airflow_provider_mcp.provider_info import CONFIG_OPTIONS
from airflow_provider_mcp.web.app import create_app
from airflow_provider_mcp.web.serving.endpoint import PublishedDagsEndpoint

WRONG = {
    "sync_timeout": ["soon", "", "-1", "nan", "inf"],
    "max_request_bytes": ["10 MB", "0"],
    "max_queued_runs": ["many", "-5"],
    "allowed_origins": ["*", "example.com", "https://example.com/page", "https://["],
    "oauth": ["maybe"],
    "oauth_redirect_uris": ["http://client.invalid/back", "nowhere"],
    "oauth_client_hosts": ["*.client.invalid", "https://client.invalid", "client.invalid:99999"],
    "oauth_grant_days": ["a month", "0", "1e30"],
}


def fault_and_statuses():
    app = create_app()
    with TestClient(app) as client:
        statuses = [client.post(path).status_code for path in ("/mcp", "/oauth/token")]
    return app.state.endpoint_fault, statuses


def test_right_settings_leave_it_on(monkeypatch):
    monkeypatch.setenv("AIRFLOW__MCP_PROVIDER__ALLOWED_ORIGINS", "https://a.invalid/, http://b.invalid:81")
    assert fault_and_statuses() == (None, [401, 404])


@pytest.mark.parametrize(("name", "value"), [(name, each) for name in CONFIG_OPTIONS for each in WRONG[name]])
def test_wrong_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"AIRFLOW__MCP_PROVIDER__{name.upper()}", value)
    fault, statuses = fault_and_statuses()
    assert fault.startswith(f"The MCP endpoint is off. [mcp_provider] {name} must be ")
    assert statuses == [503, 503]


def test_oauth_without_a_base_url_leaves_no_endpoint_behind(monkeypatch):
    monkeypatch.setenv("AIRFLOW__MCP_PROVIDER__OAUTH", "True")
    fault, statuses = fault_and_statuses()
    assert ("[api] base_url is not set" in fault, statuses) == (True, [503, 503])


def test_endpoint_that_fails_as_it_starts_does_not_stop_the_app(monkeypatch):
    @asynccontextmanager
    async def failing(self):
        yield 1 / 0

    monkeypatch.setattr(PublishedDagsEndpoint, "running", failing)
    assert fault_and_statuses() == (
        "The MCP endpoint is off. It could not start (ZeroDivisionError).",
        [503, 503],
    )
