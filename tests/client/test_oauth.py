import asyncio
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from airflow_provider_mcp import MCPHook, MCPToolOperator
from airflow_provider_mcp.exceptions import MCPAuthError, MCPConfigError, MCPConnectionError
from airflow_provider_mcp.state.sign_in import SignInStore
from airflow_provider_mcp.state.store import StateUnreadable
from tests.conftest import COMMAND
from tests.dag_runs import new_dag
from tests.servers.authority import CLIENT, SECRET, Authority
from tests.servers.scripted import text


@pytest.fixture
def authority(server, run_dag, monkeypatch):
    monkeypatch.setattr("webbrowser.open", lambda url: httpx.get(url, follow_redirects=True))
    with Authority(server) as running:
        yield running


@pytest.fixture
def machine(connect, server, authority):
    return lambda **oauth: connect(server.url, login=CLIENT, password=SECRET, oauth=oauth or True)


@pytest.fixture
def signed_in(cli, conn, authority):
    code, out, err = cli("login", conn)
    assert code == 0, err
    assert not [token for token in authority.issued if token in out + err]
    return conn


def grant_types(authority):
    return [form["grant_type"] for form in authority.forms]


def test_client_credentials_are_exchanged_for_this_resource(machine, authority, server):
    assert MCPHook(machine()).call_tool("write", {"a": 1}).value == {"a": 1}
    assert authority.forms == [{"grant_type": "client_credentials", "scope": "read", "resource": server.url}]


def test_private_key_signs_an_assertion(connect, authority, server):
    key = ec.generate_private_key(ec.SECP256R1())
    authority.public_key = key.public_key()
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    conn = connect(server.url, oauth=json.dumps({"client_id": CLIENT, "private_key": pem.decode()}))
    assert MCPHook(conn).call_tool("write", {"a": 1}).value == {"a": 1}


def test_token_is_renewed_before_it_expires(machine, authority, server, monkeypatch):
    with MCPHook(machine()).session() as session:
        session.call_tool("write")
        later = SimpleNamespace(time=lambda: time.time() + 3500)
        for module in ("oauth", "grant"):
            monkeypatch.setattr(f"airflow_provider_mcp.client.auth.{module}.time", later)
        session.call_tool("write")
    assert [call.headers["authorization"] for call in server.seen("tools/call")] == [
        f"Bearer {token}" for token in authority.issued
    ]


def test_token_is_renewed_once_on_401(machine, authority, server):
    with MCPHook(machine()).session() as session:
        session.call_tool("write")
        authority.access.clear()
        session.call_tool("write")
        server.script("tools/call", *[lambda request: request.reply(401)] * 2)
        with pytest.raises(MCPAuthError, match="HTTP 401"):
            session.call_tool("write")
    assert (len(authority.forms), server.executions["write"]) == (3, 2)


def test_missing_scope_is_added_to_those_held(machine, authority, server):
    authority.needed_scope = "orders"
    MCPHook(machine()).call_tool("write")
    assert [form["scope"] for form in authority.forms] == ["read", "read orders"]
    assert server.executions["write"] == 1


def test_refused_client_is_named_without_its_secret(connect, server, authority):
    with pytest.raises(MCPAuthError, match=r"gave no token \(invalid_client: Basic \*\*\*\)"):
        MCPHook(connect(server.url, login=CLIENT, password="wrong-secret", oauth=True)).list_tools()


@pytest.mark.parametrize(
    ("metadata", "oauth", "cause"),
    [
        ({"issuer": "https://other.example"}, {}, "names another"),
        ({}, {"issuer": "https://ours.example"}, "not the oauth option 'issuer'"),
        ({"token_endpoint": "http://plain.example/token"}, {}, "must be an https:// URL"),
    ],
)
def test_secret_is_withheld_from_a_doubtful_issuer(machine, authority, metadata, oauth, cause):
    authority.metadata |= metadata
    with pytest.raises(MCPAuthError, match=cause):
        MCPHook(machine(**oauth)).list_tools()
    assert authority.forms == []


def test_client_stays_with_its_first_issuer_until_another_is_named(machine, connect, server, cli):
    conn = machine()
    MCPHook(conn).list_tools()
    with Authority(server) as newcomer:
        with pytest.raises(MCPAuthError, match="now names the issuer"):
            MCPHook(conn).list_tools()
        assert "now names the issuer" in cli("login", conn)[2]
        assert newcomer.forms == []
        connect(server.url, conn_id=conn, login=CLIENT, password=SECRET, oauth={"issuer": newcomer.origin})
        assert MCPHook(conn).list_tools()


def test_request_that_provokes_the_challenge_is_well_formed(machine, server):
    MCPHook(machine()).list_tools()
    first = server.requests[0]
    assert (first.headers["authorization"], first.headers["mcp-method"]) == (None, "tools/list")
    version = first.params["_meta"]["io.modelcontextprotocol/protocolVersion"]
    assert first.headers["mcp-protocol-version"] == version


def test_misspelt_option_is_an_error(machine):
    with pytest.raises(MCPConfigError, match="Did you mean 'issuer'"):
        MCPHook(machine(isuer="https://ours.example")).list_tools()


def test_headers_of_the_connection_do_not_reach_the_authority(connect, server, authority):
    conn = connect(
        server.url, login=CLIENT, password=SECRET, oauth=True, headers={"X-Key": "key-of-the-gateway"}
    )
    MCPHook(conn).list_tools()
    assert {request.headers["x-key"] for request in authority.requests} == {None}


def test_fault_at_the_token_endpoint_is_not_an_unknown_outcome(machine, authority, server, quick_retries):
    with MCPHook(machine()).session() as session:
        session.list_tools()
        authority.access.clear()
        authority.gate = lambda request: request.drop() or True
        with pytest.raises(MCPConnectionError):
            session.call_tool("write")
    assert server.executions["write"] == 0


def test_server_that_wants_a_person_says_how_to_sign_in(conn, authority):
    with pytest.raises(MCPAuthError, match=f"Sign in once at .*={conn} or with: airflow-mcp login {conn}"):
        MCPHook(conn).list_tools()


def test_sign_in_is_stored_encrypted_and_rotated_by_tasks(signed_in, authority, server, run_dag):
    from airflow.models import Variable
    from airflow.utils.session import create_session

    server.add_tool("echo", lambda _: text(f"You are {authority.issued[-2]}"))
    for _ in range(2):
        authority.access.clear()
        with new_dag() as dag:
            MCPToolOperator(task_id="call", mcp_conn_id=signed_in, tool="echo")
        assert run_dag(dag).value("call") == "You are ***"
    assert grant_types(authority) == ["authorization_code", "refresh_token", "refresh_token"]
    with create_session() as session:
        row = session.query(Variable).filter_by(key=f"mcp_oauth_secret_{signed_in}").one()
        assert {json.loads(row.val)["refresh_token"]} == authority.refresh
        assert "refresh-" not in row._val


def test_one_of_four_processes_refreshes(signed_in, authority, server):
    def until_all_were_refused():
        while sum(bool(request.headers["authorization"]) for request in server.requests) < 4:
            time.sleep(0.1)

    authority.access.clear()
    server.requests.clear()
    authority.before_token = until_all_were_refused
    command = [COMMAND, "call", signed_in, "write"]
    env = os.environ | {
        f"AIRFLOW_CONN_{signed_in.upper()}": json.dumps(
            {"conn_type": "mcp_server", "host": server.url, "extra": {"timeout": 120}}
        )
    }
    with ThreadPoolExecutor() as pool:
        ends = list(
            pool.map(lambda _: subprocess.run(command, env=env, capture_output=True, text=True), range(4))
        )
    assert [end.returncode for end in ends] == [0] * 4, [end.stderr for end in ends]
    assert (grant_types(authority).count("refresh_token"), server.executions["write"]) == (1, 4)


def test_any_refusal_makes_it_look_for_a_newer_token(signed_in, authority, server):
    store = SignInStore(signed_in)
    newer = replace(asyncio.run(store.load()), access_token="access-of-the-winner")

    def refuse(request):
        asyncio.run(store.save(newer))
        return request.reply(400, {"error": "invalid_request"}) or True

    authority.access, authority.gate = {newer.access_token: "read"}, refuse
    assert MCPHook(signed_in).call_tool("write", {"a": 1}).value == {"a": 1}


def test_secret_is_withheld_while_the_noted_issuer_cannot_be_read(machine, authority, monkeypatch):
    def fails_after_the_first_look(name):
        looks.append(name)
        if len(looks) % 2 == 0:
            raise StateUnreadable("the database is away.")

    looks = []
    monkeypatch.setattr("airflow_provider_mcp.state.store.read", fails_after_the_first_look)
    monkeypatch.setattr("airflow_provider_mcp.client.retry.FIRST_DELAY", 0.005)
    with pytest.raises(MCPConnectionError, match="no credentials were sent"):
        MCPHook(machine()).list_tools()
    assert authority.forms == []


def test_revoked_sign_in_asks_for_a_new_one(signed_in, authority, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.client.auth.oauth.RACE_PAUSES", [0])
    authority.access.clear()
    authority.refresh.clear()
    with pytest.raises(MCPAuthError, match=r"invalid_grant.*airflow-mcp login"):
        MCPHook(signed_in).list_tools()


def test_sign_in_is_not_sent_to_a_changed_host(signed_in, connect, authority):
    authority.gate = lambda request: request.reply(401) or True
    authority.requests.clear()
    with pytest.raises(MCPAuthError):
        MCPHook(connect(authority.url, conn_id=signed_in)).list_tools()
    assert {request.headers["authorization"] for request in authority.requests} == {None}


def test_refresh_token_of_the_connection_gives_way_to_its_successor(connect, server, authority):
    authority.refresh.add("first-refresh-token")
    conn = connect(server.url, oauth={"client_id": CLIENT, "refresh_token": "first-refresh-token"})
    for _ in range(2):
        authority.access.clear()
        MCPHook(conn).call_tool("write")
    assert [form["refresh_token"] for form in authority.forms] == ["first-refresh-token", authority.issued[1]]


def test_address_can_be_pasted_from_a_browser_elsewhere(cli, conn, authority, monkeypatch):
    reading, writing = os.pipe()
    with open(reading) as stdin, open(writing, "w", buffering=1) as keyboard:
        monkeypatch.setattr("sys.stdin", stdin)
        monkeypatch.setattr(
            "webbrowser.open", lambda url: print(httpx.get(url).headers["location"], file=keyboard)
        )
        assert cli("login", conn)[0] == 0
    assert MCPHook(conn).list_tools()


def test_variable_hidden_by_a_secrets_backend_is_reported(cli, conn, authority, monkeypatch):
    monkeypatch.setenv(f"AIRFLOW_VAR_MCP_OAUTH_SECRET_{conn.upper()}", "{}")
    code, _, err = cli("login", conn)
    assert (code, "a secrets backend hides the Variable" in err) == (2, True)
