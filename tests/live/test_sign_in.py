"""Signing in with OAuth on a running Airflow, and each refusal."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import httpx
import pytest

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.exceptions import MCPOutcomeUnknownError
from demo.processes import wait_for
from tests.live.airflow_api import HOSTED_CALLBACK
from tests.live.signing_in import CALLBACK, SignIn, query_of, refusal


@pytest.fixture
def client(live):
    live.wait_for_dag("number")
    return SignIn(live.airflow)


def test_401_leads_to_the_metadata_and_so_does_each_path_that_clients_probe(live, client):
    challenge = httpx.post(live.mcp_url).headers["www-authenticate"]
    resource = httpx.get(re.search('resource_metadata="(.*?)"', challenge)[1]).json()
    assert (resource["resource"], resource["authorization_servers"]) == (live.mcp_url, [client.issuer])
    origin = f"http://{urlsplit(live.url).netloc}"
    for url, name, field in [
        (live.mcp_url, "oauth-protected-resource", "resource"),
        (client.issuer, "oauth-authorization-server", "issuer"),
        (client.issuer, "openid-configuration", "issuer"),
    ]:
        known = f"/.well-known/{name}"
        for probe in (origin + known + urlsplit(url).path, url + known, origin + known, live.url + known):
            assert httpx.get(probe).json()[field] == url, probe


def test_token_runs_a_dag_as_its_user_and_opens_nothing_else(live, client):
    tokens = client.tokens()
    token = tokens["access_token"]
    assert '"result":5' in client.call(token, "number", {"value": 5}).text
    assert live.runs_of("number")[-1]["triggering_user_name"] == "admin"
    assert tokens["expires_in"] == 900
    for path in ("/api/v2/dags", "/mcp-provider/ui/api/health", "/mcp-provider/ui/api/sign-ins"):
        assert httpx.get(live.url + path, headers={"authorization": f"Bearer {token}"}).status_code == 403
    assert "no tool" in client.call(token, "echo_disabled", **{"x-mcp-console": "echo_disabled"}).text
    assert [client.call(other).status_code for other in (tokens["refresh_token"], token[:-9])] == [401, 401]
    assert client.call(live.token).status_code == 200


def test_viewers_token_has_a_viewers_rights(live, client):
    viewer = SignIn(live.airflow, "viewer")
    assert "does not let viewer create runs" in viewer.call(viewer.tokens()["access_token"], "number").text


@pytest.mark.parametrize(
    "uri",
    [
        "https://client.invalid/other",
        f"{HOSTED_CALLBACK}/more",
        f"{HOSTED_CALLBACK}?next=1",
        "http://localhost.invalid/callback",
        "http://127.0.0.1@client.invalid/",
        "http://127.0.0.1:9/callback#part",
        "javascript://localhost/%0Aalert(1)",
    ],
)
def test_unlisted_redirect_uri_is_neither_registered_nor_used(live, client, uri):
    assert refusal(SignIn(live.airflow, redirect_uris=[uri]).registration) == (400, "invalid_redirect_uri")
    both = SignIn(live.airflow, redirect_uris=[uri, HOSTED_CALLBACK])
    assert both.registration.json()["redirect_uris"] == [HOSTED_CALLBACK]
    assert [each.authorize(redirect_uri=uri).status_code for each in (client, both)] == [400, 400]


def test_loopback_may_change_its_port_alone(client):
    assert client.page(redirect_uri=CALLBACK.replace(":9", ":10")).status_code == 200
    assert client.authorize(redirect_uri=CALLBACK + "2").status_code == 400


def test_registration_is_bounded_and_stores_nothing(live):
    before = live.api.get("/variables").json()["total_entries"]
    many = [f"{CALLBACK}/{number}" for number in range(200)]
    assert refusal(SignIn(live.airflow, redirect_uris=many).registration) == (400, "invalid_client_metadata")
    large = httpx.post(f"{live.url}/mcp-provider/oauth/register", json={"client_name": "x" * 20_000})
    assert (large.status_code, SignIn(live.airflow).registration.status_code) == (413, 201)
    assert live.api.get("/variables").json()["total_entries"] == before


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge": None}, "invalid_request"),
        ({"code_challenge": "short"}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"resource": "https://client.invalid/mcp"}, "invalid_target"),
    ],
)
def test_request_that_is_not_a_code_with_s256_for_this_endpoint_is_refused(client, changes, error):
    reply = query_of(client.authorize(**changes))
    assert (reply["error"], reply["state"], reply["iss"]) == (error, "s", client.issuer)


def test_consent_page_shows_text_as_text_and_cannot_be_framed(live):
    client = SignIn(live.airflow, client_name="<b>{{ 7 * 7 }}</b>\u202e", redirect_uris=[HOSTED_CALLBACK])
    page = client.page(redirect_uri=HOSTED_CALLBACK)
    assert "<bdi>&lt;b&gt;{{ 7 * 7 }}&lt;/b&gt;</bdi>" in page.text
    assert HOSTED_CALLBACK in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]


def test_consent_cannot_be_forged(live, client):
    page, viewer = client.page(), SignIn(live.airflow, "viewer")
    forged = [
        client.answer(page, origin="https://client.invalid"),
        client.answer(page, cookie=""),
        client.answer(viewer.page()),
    ]
    assert [reply.status_code for reply in forged] == [400, 401, 400]
    assert query_of(client.answer(page, "deny")) == {
        "error": "access_denied",
        "state": "s",
        "iss": client.issuer,
    }


def test_code_needs_its_verifier_client_and_address_and_works_once(live, client):
    code = client.code()
    assert refusal(client.exchange(code, code_verifier="w" * 50)) == (400, "invalid_grant")
    assert refusal(client.exchange(code, redirect_uri=CALLBACK + "2")) == (400, "invalid_request")
    assert refusal(SignIn(live.airflow).exchange(code)) == (400, "invalid_grant")
    token = client.exchange(code).json()["access_token"]
    assert client.call(token).status_code == 200
    assert refusal(client.exchange(code)) == (400, "invalid_grant")
    assert client.call(token).status_code == 401


def test_client_with_a_secret_must_give_it(live):
    client = SignIn(live.airflow, token_endpoint_auth_method="client_secret_post")
    code, secret = client.code(), client.registration.json()["client_secret"]
    assert refusal(client.exchange(code, client_secret="0" * 64)) == (401, "invalid_client")
    assert client.exchange(code, client_secret=secret).status_code == 200


def test_refresh_token_rotates_and_reuse_ends_the_grant(live, client):
    first = client.tokens()
    assert refusal(SignIn(live.airflow).refresh(first)) == (400, "invalid_grant")
    second = client.refresh(first).json()
    third = client.refresh(second).json()
    assert client.call(third["access_token"]).status_code == 200
    assert refusal(client.refresh(first)) == (400, "invalid_grant")
    assert (client.call(third["access_token"]).status_code, client.refresh(third).status_code) == (401, 400)


def test_refreshes_at_once_get_one_successor(client):
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(client.refresh, [client.tokens()] * 6))
    assert len({reply.raise_for_status().json()["refresh_token"] for reply in replies}) == 1
    assert client.refresh(replies[0].json()).status_code == 200


def test_cancelling_a_sync_call_stops_its_run(live, client, connect):
    live.wait_for_dag("echo_sync")
    conn = connect(live.mcp_url, password=client.tokens()["access_token"], protocol_version="2026-07-28")
    with pytest.raises(MCPOutcomeUnknownError):
        MCPHook(conn, call_timeout=3).call_tool("echo_sync", {"text": "signed in", "seconds": 100})
    wait_for(lambda: live.runs_of("echo_sync")[-1]["state"] == "failed", "the run to stop", 10)
    assert live.runs_of("echo_sync")[-1]["conf"]["text"] == "signed in"


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_client_signs_out(client, kind):
    tokens = client.tokens()
    client.revoke(tokens[kind]).raise_for_status()
    assert (client.call(tokens["access_token"]).status_code, client.refresh(tokens).status_code) == (401, 400)


def test_grant_is_seen_and_revoked_by_its_user_or_an_admin(live, client):
    viewer = SignIn(live.airflow, "viewer")
    tokens = [each.tokens()["access_token"] for each in (viewer, viewer, client)]
    admins, second, first = client.listed()[:3]
    assert {grant["user"] for grant in viewer.listed()} == {"viewer"}
    for who, grant in ((viewer, admins), (viewer, first), (client, second)):
        who.end(grant)
    assert [client.call(token).status_code for token in tokens] == [401, 401, 200]


def test_nothing_secret_is_stored_in_the_clear(live, client):
    tokens = client.tokens()
    with closing(sqlite3.connect(live.airflow.home / "airflow.db", timeout=60)) as database:
        stored = str(database.execute("SELECT val FROM variable WHERE key LIKE 'mcp_grant.%'").fetchall())
    assert "mcp_grant_" in stored
    assert not [
        text for text in (tokens["access_token"], tokens["refresh_token"], "eyJhbGci") if text in stored
    ]
