"""Clients whose id is the address of a metadata document."""

import json
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import trustme

from airflow_provider_mcp.web.sign_in import documents
from tests.live.signing_in import CALLBACK, SignIn, query_of, refusal

HOSTS = "AIRFLOW__MCP_PROVIDER__OAUTH_CLIENT_HOSTS"
HOSTED = "https://client.invalid/callback"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host = self.server
        host.asked.append(self.path)
        self.send_response(host.status)
        for header in host.headers.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(OSError):
            for _ in range(host.drips):
                self.wfile.write(b" ")
                time.sleep(0.05)
            self.wfile.write(host.body or json.dumps(host.document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A listed host with TLS that serves one document."""
    ca, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(tls)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as host:
        host.socket = tls.wrap_socket(host.socket, server_side=True)
        host.name = f"127.0.0.1:{host.server_port}"
        host.url = f"https://{host.name}/client.json"
        host.document = {"client_id": host.url, "client_name": "Editor", "redirect_uris": [CALLBACK, HOSTED]}
        host.asked, host.status, host.headers, host.body, host.drips = [], 200, {}, None, 0
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        monkeypatch.setenv(HOSTS, host.name)
        monkeypatch.setattr(documents, "_cached", {})
        threading.Thread(target=host.serve_forever, args=(0.01,)).start()
        yield host
        host.shutdown()


@pytest.fixture
def client(api_server, host):
    client = SignIn(api_server)
    client.client_id = host.url
    return client


def problem(reply):
    assert (reply.status_code, reply.headers.get("location")) == (400, None)
    return reply.text


def test_client_signs_in_and_stays_so_while_its_host_is_down(client, host, later):
    page = client.page()
    assert ("Editor" in page.text, f"<dd>{host.name}</dd>" in page.text) == (True, True)
    host.status = 503
    tokens = client.exchange(query_of(client.answer(page))["code"]).json()
    later(3600)
    tokens = client.refresh(tokens).raise_for_status().json()
    assert client.call(tokens["access_token"]).status_code == 200
    client.revoke(tokens["refresh_token"]).raise_for_status()
    assert client.call(tokens["access_token"]).status_code == 401


def test_tokens_are_for_one_document_and_only_while_its_host_is_listed(client, host, monkeypatch):
    tokens = client.tokens()
    assert refusal(client.refresh(tokens, client_id=f"{host.url}2")) == (400, "invalid_grant")
    monkeypatch.delenv(HOSTS)
    assert refusal(client.refresh(tokens)) == (401, "invalid_client")
    assert "oauth_client_hosts" in problem(client.authorize())


def test_documents_are_offered_only_if_a_host_is_listed(client, monkeypatch):
    url = f"{client.issuer}/.well-known/oauth-authorization-server"
    assert httpx.get(url).json()["client_id_metadata_document_supported"] is True
    monkeypatch.delenv(HOSTS)
    assert httpx.get(url).json()["client_id_metadata_document_supported"] is False


def test_nothing_is_fetched_from_an_odd_address_or_an_unlisted_host(client, host, monkeypatch):
    for odd in ("", "/", "/a/../client.json", "/%2e%2e/client.json", "/client.json#a", "/" + "a" * 500):
        assert "plain https address" in problem(client.authorize(client_id=f"https://{host.name}{odd}"))
    for odd in (f"http://{host.name}/client.json", f"https://{host.name}@{host.name}/client.json"):
        assert "plain https address" in problem(client.authorize(client_id=odd))
    for listed in ("127.0.0.1", host.name[1:], host.name[:-1]):
        monkeypatch.setenv(HOSTS, listed)
        assert f"is on {host.name}, which is not in" in problem(client.authorize())
    assert host.asked == []


def test_redirect_uri_must_be_in_the_document_and_allowed_by_the_admin(client, monkeypatch, later):
    assert client.page(redirect_uri=CALLBACK.replace(":9", ":10")).status_code == 200
    assert "not registered" in problem(client.authorize(redirect_uri=HOSTED))
    monkeypatch.setenv("AIRFLOW__MCP_PROVIDER__OAUTH_REDIRECT_URIS", f"{HOSTED} {HOSTED}2")
    later(301)
    assert client.page(redirect_uri=HOSTED).status_code == 200
    for other in (f"{HOSTED}2", f"{CALLBACK}2"):
        assert "not registered" in problem(client.authorize(redirect_uri=other))


def test_wrong_document_is_refused_with_its_fault(client, host):
    right, signs = host.document, {"token_endpoint_auth_method": "private_key_jwt"}
    for change, fault in [
        ({"client_id": f"{host.url}/"}, "not its own address"),
        ({"client_name": None}, "must have a client_name"),
        ({"redirect_uris": CALLBACK}, "a list of redirect_uris"),
        ({"redirect_uris": [HOSTED, "nowhere", "http://[", "http://127.0.0.1:x/"]}, "no redirect URI"),
        ({"client_secret": "s"}, "no client_secret"),
        (signs, "token_endpoint_auth_method"),
        ({"more": "x" * 20_000}, "larger than"),
    ]:
        host.document = right | change
        assert fault in problem(client.authorize())
    for host.body in (b"<html>", b"[]", b"\xff", b"[" * 16_000):
        assert "not a JSON object" in problem(client.authorize())
    host.body, host.document = None, right | signs | {"token_endpoint_auth_methods_supported": ["none"]}
    assert client.page().status_code == 200


def test_host_that_redirects_drips_or_is_not_trusted_is_given_up(client, host, monkeypatch):
    host.status, host.headers = 302, {"Location": f"{host.url}2"}
    assert "No redirect is followed" in problem(client.authorize())
    assert host.asked == ["/client.json"]
    host.status, host.drips = 200, 40
    with monkeypatch.context() as patch:
        patch.setattr(documents, "_MAX_SECONDS", 0.3)
        assert "did not come within" in problem(client.authorize())
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "certificate verify failed" in problem(client.authorize())


def test_document_is_kept_as_its_host_says_and_five_minutes_at_most(client, host, later):
    fetches = []
    for seconds, control in [(0, "no-store"), (0, "max-age=60"), (50, ""), (70, "max-age=9999"), (400, "")]:
        later(seconds)
        host.headers = {"Cache-Control": control}
        assert client.authorize().status_code == 302
        fetches.append(len(host.asked))
    assert fetches == [1, 2, 2, 3, 4]
