"""The Connections view in Chromium, with oidc-provider as the authorization server."""

import re
import socket
from contextlib import ExitStack
from pathlib import Path

import httpx
import jwt
import pytest
from playwright.sync_api import expect

from demo.processes import Service, free_port
from tests.peers.programs import NODE_ENV, PEERS
from tests.peers.screens import photograph, task_tab
from tests.servers.scripted import text


@pytest.fixture
def tokens(server, tmp_path):
    """Let the server take only what oidc-provider has signed for it, and return the tokens that came."""
    port, seen = free_port(), []
    issuer = f"http://127.0.0.1:{port}"

    def guard(request):
        if request.path.startswith("/.well-known/"):
            return request.reply(200, {"resource": server.url, "authorization_servers": [issuer]}) or True
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        try:
            claims = jwt.decode(token, keys[jwt.get_unverified_header(token)["kid"]], audience=server.url)
        except jwt.InvalidTokenError:
            challenge = f'Bearer resource_metadata="{server.origin}/.well-known/resource", scope="read"'
            return request.reply(401, www_authenticate=challenge) or True
        seen.append((token, claims["sub"]))
        return False

    server.gate = guard
    server.add_tool("whoami", lambda _: text(seen[-1][1]), annotations={"readOnlyHint": True})
    command = ["node", Path(__file__).with_name("oidc_server.mjs"), PEERS, str(port), server.url]
    with Service(command, tmp_path / "oidc.log", NODE_ENV) as provider:
        provider.wait_for_port(port)
        keys = jwt.PyJWKSet.from_dict(httpx.get(f"{issuer}/jwks").json())
        yield seen


@pytest.fixture
def page_of(browser, live):
    """A page with the user's token, which spares it the loading of Airflow's own UI."""
    with ExitStack() as stack:
        yield lambda user: stack.enter_context(
            browser.new_context(extra_http_headers={"authorization": f"Bearer {live.airflow.token(user)}"})
        ).new_page()


def row_of(view, conn_id):
    return view.get_by_role("row").filter(has=view.get_by_role("cell", name=conn_id, exact=True))


def test_failed_task_leads_to_a_sign_in_after_which_it_succeeds(sign_in, live, server, tokens):
    live.add_connection("crm", server.url, read_only=True, rate_limit=5)
    page, run = sign_in(), live.trigger("signed_in")
    assert run.wait() == "failed"
    view = f"{live.url}/plugin/mcp#view=connections&connection=crm"
    assert f"Sign in once at {view} or" in run.error("whoami")

    task_tab(page, live, run, "whoami").get_by_role("link", name="Sign the connection in").click()
    row = row_of(page.frame_locator("iframe"), "crm")
    expect(row).to_contain_text(re.compile("Only reads.*5 calls a second.*needs a sign-in"))
    photograph(page, "connections-before")
    row.get_by_role("button", name="Sign in").dblclick()
    page.locator("[name=login]").fill("ada")
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    with page.expect_request("**/signed-in.html?*") as back:
        page.get_by_role("button", name="Continue").click()
    expect(row).to_contain_text(re.compile(r"works.*expires at 20\d\d-.*tasks renew it"))
    photograph(page, "connections")

    page.goto(back.value.url)
    expect(page.get_by_role("alert")).to_contain_text("has been used")
    run = live.trigger("signed_in")
    assert (run.wait(), run.value("whoami")) == ("success", "ada")
    assert tokens[0][0] not in (live.airflow.home / "api-server.log").read_text() + run.log("whoami")


def test_silent_server_holds_up_no_other_and_a_servers_words_stay_text(page_of, live, server):
    server.gate = lambda request: request.reply(400, "<b>bold</b>", "text/plain") or True
    page = page_of("admin")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        live.add_connection("a_silent", f"http://127.0.0.1:{silent.getsockname()[1]}/mcp")
        live.add_connection("rude", server.url)
        page.goto(f"{live.url}/mcp-provider/ui/#view=connections")
        expect(row_of(page, "rude")).to_contain_text("<b>bold</b>")
        expect(row_of(page, "a_silent")).to_contain_text("Checking…")


def test_user_who_may_not_edit_gets_no_button_and_a_403(page_of, live, server, tokens):
    conn_id = live.add_connection("not_theirs", server.url)
    pages, page = f"{live.url}/mcp-provider/ui/", page_of("viewer")
    page.goto(view := f"{pages}#view=connections&connection={conn_id}")
    expect(page.get_by_role("alert")).to_contain_text("You may not read")
    expect(page.get_by_role("button", name="Sign in")).to_have_count(0)
    reply = page.request.post(
        f"{pages}api/connections/begin-sign-in", data={"conn_id": conn_id}, headers={"x-mcp-page": "1"}
    )
    assert (reply.status, "viewer edit the connection" in reply.text()) == (403, True)

    # The simple auth manager has no role that reads connections without editing them.
    page = page_of("admin")
    listed = {"connections": [{"id": conn_id, "may_edit": False, "state": None}]}
    page.route(re.compile(r"/api/connections\?"), lambda route: route.fulfill(json=listed))
    page.goto(view)
    expect(row_of(page, conn_id)).to_contain_text(re.compile("needs a sign-in.*Ask someone"))
    expect(row_of(page, conn_id).get_by_role("button")).to_have_count(0)
