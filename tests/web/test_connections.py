"""The routes of the Connections view. Each request reaches an app of its own, as with several API servers."""

import json
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from airflow.models import Connection
from airflow.utils.session import create_session
from fastapi import FastAPI
from sqlalchemy import delete, update
from starlette.testclient import TestClient

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.compat import database, storage, stored_rows
from airflow_provider_mcp.compat.auth import GetUserDep
from airflow_provider_mcp.exceptions import MCPAuthError
from airflow_provider_mcp.state import pending_sign_ins, upkeep
from airflow_provider_mcp.web.pages import connection_state
from airflow_provider_mcp.web.pages.routes import router
from tests.servers.authority import Authority

OWN_PAGE = {"x-mcp-page": "1"}


@pytest.fixture(autouse=True)
def rights(run_dag, monkeypatch):
    rights = {"ada": {"GET", "PUT"}, "bob": {"GET", "PUT"}, "reader": {"GET"}, "stranger": set()}
    manager = SimpleNamespace(
        is_authorized_connection=lambda method, details, user: method in rights[user.name]
    )
    monkeypatch.setattr("airflow_provider_mcp.web.access.get_auth_manager", lambda: manager)
    return rights


@pytest.fixture(autouse=True)
def no_connection_is_left(run_dag):
    yield
    with create_session() as session:
        session.execute(delete(Connection).where(Connection.conn_id.startswith("view_")))


@pytest.fixture
def authority(server):
    with Authority(server) as authority:
        yield authority


def browser_of(name):
    app, user = FastAPI(), SimpleNamespace(name=name, get_id=lambda: name, get_name=lambda: name)
    app.include_router(router)
    app.dependency_overrides[GetUserDep.__metadata__[0].dependency] = lambda: user
    return TestClient(app, base_url="https://airflow.invalid")


def post(route, user="ada", headers=OWN_PAGE, **fields):
    return browser_of(user).post(f"/ui/api/connections/{route}", json=fields, headers=headers)


def listed(user="ada", **query):
    reply = browser_of(user).get("/ui/api/connections", params=query)
    return {one["id"]: one for one in reply.json()["connections"]}


def check(conn):
    return post("check", conn_id=conn).json()


def consent(conn, **fields):
    """Begin a sign-in, and return the query with which the browser comes back."""
    address = post("begin-sign-in", conn_id=conn, **fields).json()["address"]
    return dict(parse_qsl(urlsplit(httpx.get(address).headers["location"]).query))


def stored_connection(conn_type="mcp_server", host=None, **extra):
    fields = {"conn_id": f"view_{uuid.uuid4().hex}", "conn_type": conn_type, "host": host, "password": None}
    database.put_connection(fields | {"extra": json.dumps(extra)})
    return fields["conn_id"]


def pending_names():
    return {row.key for rows in stored_rows.descriptions(["mcp_pending_sign_in."]) for row in rows}


def test_sign_in_makes_the_connection_work_and_shows_no_token(conn, authority):
    assert check(conn)["state"] == "needs a sign-in"
    ended, checked = post("end-sign-in", reply=consent(conn)), post("check", conn_id=conn)
    assert (checked.json()["state"], checked.json()["sign_in"]["is_renewed"]) == ("works", True)
    assert authority.issued
    assert not [token for token in authority.issued if token in ended.text + checked.text + str(listed())]
    assert conn in listed()
    assert MCPHook(conn).list_tools()


def test_revoked_sign_in_needs_another(conn, authority, monkeypatch):
    monkeypatch.setattr("airflow_provider_mcp.client.auth.oauth.RACE_PAUSES", [0])
    post("end-sign-in", reply=consent(conn))
    authority.access.clear()
    authority.refresh.clear()
    assert (check(conn)["state"], check(conn)["offers_sign_in"]) == ("needs a sign-in", True)


def test_link_of_a_task_that_lacks_a_right_asks_for_it(conn, authority):
    post("end-sign-in", reply=consent(conn))
    authority.needed_scope = "write"
    with pytest.raises(MCPAuthError, match=rf"#view=connections&connection={conn}&scope=read\+write or"):
        MCPHook(conn).call_tool("write")
    post("end-sign-in", reply=consent(conn, scope="read write"))
    MCPHook(conn).call_tool("write")


@pytest.mark.parametrize(
    ("base", "kind"), [("https://airflow.invalid/a", "web"), ("http://localhost:1", "native")]
)
def test_client_registers_as_what_its_redirect_makes_it(conn, authority, monkeypatch, base, kind):
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", base)
    route, messages = authority.gate, []
    authority.gate = lambda request: messages.append(request.message) or route(request)
    post("begin-sign-in", conn_id=conn)
    back = f"{base}/mcp-provider/ui/signed-in.html"
    assert (messages[-1]["application_type"], messages[-1]["redirect_uris"]) == (kind, [back])


def test_second_click_spoils_neither_the_first_nor_a_stored_sign_in(conn, authority):
    first, second = consent(conn), consent(conn)
    assert post("end-sign-in", reply=first).status_code == 200
    refused = post("end-sign-in", reply={"state": second["state"], "error": "access_denied"})
    assert "was refused: access_denied" in refused.json()["detail"]
    assert check(conn)["state"] == "works"


def test_reply_counts_once_and_only_for_who_began(conn, authority):
    reply = consent(conn)
    assert post("end-sign-in", "bob", reply=reply).status_code == 410
    with ThreadPoolExecutor(4) as pool:
        statuses = pool.map(lambda _: post("end-sign-in", reply=reply).status_code, range(4))
    assert (sorted(statuses), len(authority.forms)) == ([200, 410, 410, 410], 1)


def test_old_sign_in_is_refused_and_an_abandoned_one_is_deleted(conn, authority, monkeypatch):
    reply, before = consent(conn), pending_names()
    consent(conn)
    upkeep.prune(lambda _: True)
    (abandoned,) = pending_names() - before
    monkeypatch.setattr(pending_sign_ins, "SECONDS", -1)
    assert post("end-sign-in", reply=reply).status_code == 410
    upkeep.prune(lambda _: True)
    assert storage.get_variable(abandoned) is None


def test_code_is_not_spent_once_the_right_is_lost_or_the_connection_changed(conn, connect, authority, rights):
    first, second = consent(conn), consent(conn)
    connect(f"{authority.guarded.origin}/other", conn_id=conn)
    assert "changed during the sign-in" in post("end-sign-in", reply=first).json()["detail"]
    rights["ada"] = {"GET"}
    assert (post("end-sign-in", reply=second).status_code, authority.forms) == (403, [])


def test_reader_sees_the_state_and_a_stranger_nothing(server, authority):
    conn = stored_connection(host=server.url)
    assert (listed()[conn]["may_edit"], listed("reader")[conn]["may_edit"]) == (True, False)
    assert post("check", "reader", conn_id=conn).json()["state"] == "needs a sign-in"
    assert post("begin-sign-in", "reader", conn_id=conn).status_code == 403
    assert (listed("stranger", named=conn), post("check", "stranger", conn_id=conn).status_code) == ({}, 403)


@pytest.mark.parametrize("headers", [{}, OWN_PAGE | {"sec-fetch-site": "same-site"}])
@pytest.mark.parametrize("route", ["check", "begin-sign-in", "end-sign-in"])
def test_another_site_is_refused(conn, route, headers):
    assert post(route, headers=headers, conn_id=conn, reply={}).status_code == 403


def test_command_is_never_run(tmp_path):
    conn = stored_connection(command=sys.executable, args=["-c", f"open({str(tmp_path / 'ran')!r}, 'w')"])
    assert listed()[conn]["state"] == check(conn)["state"] == "not checked"
    assert post("begin-sign-in", conn_id=conn).status_code == 422
    assert not (tmp_path / "ran").exists()


def test_list_gives_policies_and_faults_and_leaves_other_types_out(server):
    limited = stored_connection(host=server.url, read_only=True, allowed_tools="a b c d e", rate_limit=1)
    misspelt, http = stored_connection(host=server.url, readonly=True), stored_connection("http", server.url)
    other = stored_connection("postgres", server.url)
    found = listed(named=other)
    assert found[limited]["policy"] == [
        "Only reads",
        "Only a, b, c and 2 more",
        "Up to 1 call a second for each task",
    ]
    assert "looks like a policy" in found[misspelt]["note"]
    assert ({http, other} & set(found), http in listed(named=http)) == (set(), True)
    assert (check(limited)["state"], check(limited)["offers_sign_in"]) == ("works", False)


def test_connection_that_cannot_be_decrypted_does_not_break_the_list(server):
    spoilt, sound = stored_connection(host=server.url), stored_connection(host=server.url)
    with create_session() as session:
        session.execute(update(Connection).filter_by(conn_id=spoilt).values({Connection._extra: "spoilt"}))
    assert (listed()[spoilt]["state"], listed()[sound]["state"]) == ("fails", None)


def test_answer_is_quoted_only_where_testing_is_enabled_and_without_secrets(connect, server, monkeypatch):
    conn = connect(server.url, password="x7Kq93mZp2aa")
    server.gate = lambda request: request.reply(401, f"No {request.headers['authorization']}") or True
    assert check(conn)["note"].startswith("The server does not accept its credentials.")
    monkeypatch.setenv("AIRFLOW__CORE__TEST_CONNECTION", "Enabled")
    assert ("No Bearer ***" in check(conn)["note"], check(conn)["offers_sign_in"]) == (True, False)


def test_check_of_a_slow_server_ends(conn, server, monkeypatch):
    monkeypatch.setattr(connection_state, "CHECK_SECONDS", 0.2)
    server.gate = lambda request: time.sleep(2)
    monkeypatch.setenv("AIRFLOW__CORE__TEST_CONNECTION", "Enabled")
    assert "within 0.2 s" in check(conn)["note"]
