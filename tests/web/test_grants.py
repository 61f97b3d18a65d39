"""Grants as time passes, as users change, and as replicas race."""

import asyncio
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import jwt
import pytest
from airflow.api_fastapi.app import create_auth_manager, get_auth_manager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from airflow.providers_manager import ProvidersManager
from fastapi import HTTPException
from mcp.server.auth.provider import TokenError
from starlette.responses import HTMLResponse
from starlette.testclient import TestClient

from airflow_provider_mcp.compat import auth, database
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.web import access
from airflow_provider_mcp.web.sign_in import grants, routes
from airflow_provider_mcp.web.sign_in.addresses import may_get_codes
from airflow_provider_mcp.web.sign_in.discovery import DiscoveryMiddleware
from airflow_provider_mcp.web.sign_in.provider import Provider, airflow_token_for
from airflow_provider_mcp.web.sign_in.seals import seal, unseal
from tests.live.signing_in import SignIn, query_of


@pytest.fixture(autouse=True)
def settings(run_dag, monkeypatch):
    ProvidersManager().initialize_providers_configuration()  # As the API server does.
    create_auth_manager()
    monkeypatch.setenv("AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS", "ada:admin")


def new_grant(user_id="ada", user_name="ada"):
    grant = grants.Grant(
        id=uuid.uuid4().hex,
        user_id=user_id,
        user_name=user_name,
        airflow_token=auth.token_for(SimpleAuthManagerUser(username="ada", role="admin"), 3600),
        client_name="Test",
        redirect_uri="http://127.0.0.1/",
        created_at=time.time(),
        renewed_at=time.time(),
    )
    grants.add(grant)
    return grant


@pytest.mark.parametrize(("purpose", "seconds"), [("code", 120), ("access", 900), ("consent", 900)])
def test_seal_is_good_for_its_purpose_and_its_time(later, purpose, seconds):
    sealed = seal(purpose, n=1)
    assert unseal("refresh", sealed.replace(purpose, "refresh", 1)) is None
    later(seconds - 10)
    assert unseal(purpose, sealed) == {"n": 1}
    later(seconds + 10)
    assert unseal(purpose, sealed) is None


def test_grant_has_a_maximum_age_and_an_unused_one_a_short_one(later):
    unused, used = new_grant(), grants.advance(new_grant().id, 0, "")
    later(29 * 86400)
    assert (grants.find(unused.id), grants.advance(used.id, 1, "").generation) == (None, 2)
    later(31 * 86400)
    assert grants.advance(used.id, 2, "") is None
    newest = new_grant()
    stored = {key for key, _ in database.sealed_variables("mcp_grant.")}
    assert stored & {unused.key, used.key, newest.key} == {newest.key}
    grants.end(newest, "the test is over")


@pytest.mark.parametrize(
    ("manager", "auth_type", "days"),
    [("FabAuthManager", 1, 30), ("FabAuthManager", 2, 1), ("KeycloakAuthManager", None, 30)],
    ids=["FAB's own users", "FAB with LDAP", "Keycloak"],
)
def test_default_life_follows_the_auth_manager(monkeypatch, manager, auth_type, days):
    flask_app = SimpleNamespace(config={"AUTH_TYPE": auth_type})
    monkeypatch.setattr(auth, "get_auth_manager", type(manager, (), {"flask_app": flask_app}))
    assert grants.max_age() == days * 86400


def test_database_lets_one_of_many_moves_win():
    grant = new_grant()
    with ThreadPoolExecutor(4) as pool:
        moved = list(pool.map(lambda _: grants.advance(grant.id, 0, ""), range(4)))
    assert (len(list(filter(None, moved))), grants.find(grant.id)) == (1, None)


def test_users_oldest_grant_makes_room(monkeypatch):
    monkeypatch.setattr(grants, "_MAX_PER_USER", 2)
    made = [new_grant("busy") for _ in range(3)]
    assert [grant for grant in grants.current() if grant.user_id == "busy"] == made[:0:-1]


def test_grant_that_is_copied_over_another_is_void():
    own, other = new_grant(), new_grant("root")
    assert database.swap_sealed_variable(own.key, *map(database.sealed_variable, (own.key, other.key)))
    assert grants.find(own.id) is None


@pytest.mark.parametrize("users", ["ada:viewer", "bob:admin"])
def test_token_ends_when_its_user_is_changed_or_gone(monkeypatch, users):
    grant = new_grant()
    token = seal("access", grant=grant.id)
    assert asyncio.run(airflow_token_for(token)) == grant.airflow_token
    monkeypatch.setenv("AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS", users)
    assert (asyncio.run(airflow_token_for(token)), grants.find(grant.id)) == (None, None)


def test_grant_does_not_pass_to_a_user_who_gets_the_same_id():
    grant = new_grant(user_name="deleted")
    assert asyncio.run(airflow_token_for(seal("access", grant=grant.id))) is None


@pytest.mark.parametrize("raised", [ConnectionError, TokenError])
def test_grant_ends_with_the_identity_providers_session_and_outlasts_its_outage(mocker, raised):
    errors, grant = pytest.importorskip("airflow.api_fastapi.auth.managers.exceptions"), new_grant()
    fault = errors.AuthManagerRefreshTokenExpiredException if raised is TokenError else raised
    mocker.patch("airflow_provider_mcp.web.sign_in.provider._RIVAL_SECONDS", 0)
    mocker.patch.object(get_auth_manager(), "refresh_user", side_effect=fault)
    token = SimpleNamespace(token=seal("refresh", grant=grant.id, generation=0))
    with pytest.raises(raised):
        asyncio.run(Provider().exchange_refresh_token(None, token, []))
    assert grants.find(grant.id) == (grant if fault is ConnectionError else None)


def test_listed_address_needs_https_and_no_path(monkeypatch):
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", "https://airflow.invalid")
    monkeypatch.setenv("AIRFLOW__MCP_PROVIDER__OAUTH_REDIRECT_URIS", "https://client.invalid")
    assert [may_get_codes(f"https://client.invalid{path}") for path in ("", "/", "/a")] == [True, True, False]
    monkeypatch.setenv("AIRFLOW__MCP_PROVIDER__OAUTH_REDIRECT_URIS", "http://client.invalid/callback")
    with pytest.raises(MCPConfigError, match="oauth_redirect_uris has http:"):
        routes.create_app()


def test_user_whose_inner_token_has_expired_gets_401():
    def visit(seconds):
        inner = jwt.encode({"exp": time.time() + seconds}, "k" * 32)
        user = SimpleNamespace(get_id=lambda: 1, get_name=lambda: "ada", access_token=inner)
        return access.Visitor(SimpleNamespace(headers={}), user)

    assert visit(60).name == "ada"
    with pytest.raises(HTTPException, match="401"):
        visit(-60)


def test_well_known_paths_answer_404_while_it_is_off():
    client = TestClient(DiscoveryMiddleware(HTMLResponse("Airflow")))
    for name in (
        "oauth-protected-resource/mcp-provider/mcp",
        "oauth-authorization-server",
        "openid-configuration",
    ):
        reply = client.get(f"/.well-known/{name}")
        assert (reply.status_code, reply.headers["content-type"]) == (404, "application/json")
    assert client.get("/.well-known/oauth-protected-resource/another-plugin").text == "Airflow"


@pytest.mark.parametrize("base_url", ["", "http://airflow.invalid"])
def test_it_does_not_start_without_a_safe_address(monkeypatch, base_url):
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", base_url)
    with pytest.raises(MCPConfigError, match="with https or on loopback"):
        routes.create_app()


def test_consent_makes_one_grant_and_never_revives_it(api_server):
    client = SignIn(api_server, client_name="Clicked twice")
    page = client.page()

    def listed():
        return [grant for grant in client.listed() if grant["client"] == "Clicked twice"]

    with ThreadPoolExecutor(4) as pool:
        codes = [query_of(reply)["code"] for reply in pool.map(client.answer, [page] * 4)]
    (grant,) = listed()
    tokens = client.exchange(codes[-1]).raise_for_status().json()
    assert "already allowed" in client.answer(page).text
    assert client.call(tokens["access_token"]).status_code == 200
    client.end(grant)
    assert "already allowed" in client.answer(page).text
    assert (listed(), client.call(tokens["access_token"]).status_code) == ([], 401)
