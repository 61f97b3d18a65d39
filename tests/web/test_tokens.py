"""What ``/token`` gives, to whom, and for how long."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_provider_mcp.compat import auth
from tests.live.signing_in import SignIn, refusal

DAY = 86400


@pytest.fixture
def client(api_server):
    return SignIn(api_server)


def test_refreshes_at_once_get_the_same_successor(client, monkeypatch):
    first, together = client.tokens(), threading.Barrier(4, timeout=20)
    with monkeypatch.context() as patch, ThreadPoolExecutor(4) as pool:
        patch.setattr(auth, "renewed", lambda user: (together.wait(), user)[1])
        replies = [reply.raise_for_status().json() for reply in pool.map(client.refresh, [first] * 4)]
    assert len({reply["refresh_token"] for reply in replies} - {first["refresh_token"]}) == 1
    assert [client.call(reply["access_token"]).status_code for reply in replies] == [200] * 4
    assert client.refresh(replies[0]).status_code == 200


def test_replay_does_not_prolong_the_grace_and_ends_the_sign_in_after_it(client, later):
    first = client.tokens()
    second = client.refresh(first).json()
    later(20)
    assert client.refresh(first).json().get("refresh_token") == second["refresh_token"]
    later(31)
    assert refusal(client.refresh(first)) == (400, "invalid_grant")
    assert (client.call(second["access_token"]).status_code, client.refresh(second).status_code) == (401, 400)


def test_grace_ends_once_the_successor_is_used(client):
    first = client.tokens()
    third = client.refresh(client.refresh(first).json()).json()
    assert [client.refresh(tokens).status_code for tokens in (first, third)] == [400, 400]


def test_code_has_no_grace(client):
    code = client.code()
    tokens = client.exchange(code).json()
    assert (client.exchange(code).status_code, client.refresh(tokens).status_code) == (400, 400)


def test_refreshes_at_once_outlast_an_identity_provider_that_renews_only_once(client, monkeypatch):
    first, together = client.tokens(), threading.Barrier(2, timeout=20)

    def renewed(user):
        if together.wait():
            return None
        time.sleep(0.3)  # The refusal comes back first.
        return user

    monkeypatch.setattr(auth, "renewed", renewed)
    with ThreadPoolExecutor(2) as pool:
        assert [reply.status_code for reply in pool.map(client.refresh, [first] * 2)] == [200, 200]


def test_token_for_another_resource_is_refused_and_nothing_is_spent(client, later):
    code, own, other = client.code(), f"{client.url}/mcp-provider/mcp", f"{client.url}/api/v2"
    for resource in (other, [other, own], [own, other]):
        assert client.exchange(code, resource=resource).json().get("error") == "invalid_target"
    tokens = client.exchange(code, resource=own).json()
    assert refusal(client.refresh(tokens, resource=other)) == (400, "invalid_target")
    later(60)
    assert client.refresh(tokens, resource=f"{own}/").status_code == 200


@pytest.fixture
def unknown_manager(monkeypatch):
    manager = auth.get_auth_manager()
    monkeypatch.setattr(manager, "__class__", type("CompanyAuthManager", (type(manager),), {}))


def test_sign_in_lasts_a_day_where_lost_rights_would_go_unnoticed(client, unknown_manager, later):
    page, tokens = client.page(), client.tokens()
    later(DAY - 60)
    tokens = client.refresh(tokens).raise_for_status().json()
    later(DAY + 60)
    assert (client.call(tokens["access_token"]).status_code, client.refresh(tokens).status_code) == (401, 400)
    assert "for up to 1 day." in page.text


def test_admin_may_choose_a_longer_life(client, unknown_manager, later, monkeypatch):
    monkeypatch.setenv("AIRFLOW__MCP_PROVIDER__OAUTH_GRANT_DAYS", "7")
    tokens = client.tokens()
    later(6 * DAY)
    assert client.refresh(tokens).status_code == 200


def test_sign_in_ends_when_its_user_is_deactivated(client, monkeypatch):
    token = client.tokens()["access_token"]
    monkeypatch.setattr(auth.SimpleAuthManagerUser, "is_active", False, raising=False)
    assert client.call(token).status_code == 401
