"""The whole sign-in in Chromium, with the official clients and our own."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata
from playwright.sync_api import expect

from demo.processes import free_port
from tests.conftest import COMMAND
from tests.live.signing_in import SignIn
from tests.peers.programs import NODE_ENV, PEERS, node_program
from tests.peers.screens import photograph


@pytest.fixture
def page(browser, live):
    live.wait_for_dag("number")
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def callback(server):
    server.gate = lambda request: request.reply(200, "Done", "text/plain") or True
    return f"{server.origin}/callback"


def allow(page, live, address):
    """Log in, consent, and return what the client is sent."""
    page.goto(address.strip())
    page.locator("[name=username]").press_sequentially("admin")
    page.locator("[name=password]").press_sequentially(live.airflow.password)
    page.locator("[type=submit]").click()
    expect(page.get_by_text("A program on this computer")).to_be_visible()
    photograph(page, "consent")
    page.get_by_role("button", name="Allow").click()
    page.wait_for_url("**/callback?*")
    return dict(parse_qsl(urlsplit(page.url).query))


class Memory:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


def test_python_client(page, live, callback):
    addresses, replies = Queue(), Queue()

    async def use():
        auth = OAuthClientProvider(
            live.mcp_url,
            OAuthClientMetadata(client_name="Python", redirect_uris=[callback]),
            Memory(),
            lambda address: asyncio.to_thread(addresses.put, address),
            lambda: asyncio.to_thread(replies.get, timeout=90),
        )
        async with (
            httpx2.AsyncClient(auth=auth, timeout=60) as http,
            Client(streamable_http_client(live.mcp_url, http_client=http)) as client,
        ):
            return await client.call_tool("number", {"value": 5})

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(asyncio.run, use())
        replies.put(AuthorizationCodeResult(**allow(page, live, addresses.get(timeout=60))))
        assert result.result().structured_content == {"result": 5}


def test_typescript_client(page, live, callback):
    command = ["node", Path(__file__).with_name("signing_in_client.mjs"), PEERS, live.mcp_url, callback]
    with Popen(command, env=NODE_ENV, stdin=PIPE, stdout=PIPE, text=True) as client:
        printed, _ = client.communicate(
            allow(page, live, client.stdout.readline())["code"] + "\n", timeout=90
        )
    assert json.loads(printed)["structuredContent"] == {"result": 5}


def test_our_command_signs_in_and_the_page_revokes_it(page, live):
    conn = live.add_connection("own_endpoint", live.mcp_url, oauth=True)
    command = [COMMAND, "login", conn, "--no-browser", "--timeout", "90"]
    with Popen(command, env=live.airflow.env, stdin=DEVNULL, stderr=PIPE, text=True) as login:
        allow(page, live, next(line for line in login.stderr if "/authorize?" in line))
        assert login.wait(60) == 0
    assert "get_job_status" in live.shell(f"airflow-mcp tools {conn}")
    page.goto(f"{live.url}/plugin/mcp")
    frame = page.frame_locator("iframe")
    frame.get_by_role("tab", name="Sign-ins").click()
    row = frame.get_by_role("row").filter(has_text="irflow")
    expect(row).to_be_visible()
    photograph(page, "sign-ins")
    row.get_by_role("button", name="Revoke").click()
    expect(row.get_by_role("button")).to_have_text("Revoked")
    assert "airflow-mcp login" in live.shell(f"! airflow-mcp tools {conn} 2>&1")


def test_double_clicks_make_one_sign_in_and_revoke_one_and_the_list_follows(sign_in, live, callback):
    page, theirs = sign_in(), SignIn(live.airflow, "viewer", client_name="Twice theirs")
    theirs.tokens()
    mine = SignIn(live.airflow, client_name="Twice mine", redirect_uris=[callback])
    page.goto(mine.authorize(redirect_uri=callback).headers["location"])
    # The first click reaches Airflow, and its reply is still on the way when the second comes.
    arrived = []
    page.route(
        "**/oauth/consent",
        lambda route: arrived.append(route.fetch(max_redirects=0)) or route.fulfill(status=204),
        times=1,
    )
    with page.expect_response("**/oauth/consent"):
        page.get_by_role("button", name="Allow").click(no_wait_after=True)
    page.get_by_role("button", name="Allow").click()
    page.wait_for_url("**/callback?*")
    assert "code=" in arrived[0].headers["location"]
    mine.exchange(dict(parse_qsl(urlsplit(page.url).query))["code"], redirect_uri=callback).raise_for_status()

    page.goto(f"{live.url}/plugin/mcp#view=sign-ins")
    rows = page.frame_locator("iframe").get_by_role("row").filter(has_text="Twice")
    expect(rows).to_contain_text(["Twice mine", "Twice theirs"])
    first = rows.first.get_by_role("button")
    box = first.bounding_box()
    first.click()
    expect(first).to_have_text("Revoked")
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    SignIn(live.airflow, client_name="Twice later").tokens()
    expect(rows.get_by_role("button")).to_have_text(["Revoked", "Revoke", "Revoke"])
    (kept,) = (grant for grant in theirs.listed() if grant["client"] == "Twice theirs")
    theirs.end(kept)
    expect(rows.get_by_role("button")).to_have_text(["Revoked", "Ended", "Revoke"])


def test_conformance_suites_scenarios_for_an_authorization_server(page, live, tmp_path):
    client = SignIn(live.airflow)
    command = [node_program("conformance"), "authorization", "--url", client.issuer, "-p", str(free_port())]
    command += ["--client-id", client.client_id, "--resource", live.mcp_url]
    with Popen(command, env=NODE_ENV, cwd=tmp_path, stdout=PIPE, stderr=STDOUT, text=True) as suite:
        allow(page, live, re.search(r"http\S+", next(out for out in suite.stdout if "/authorize?" in out))[0])
        printed = suite.stdout.read()
    assert (suite.returncode, len(re.findall(r"✓ \S+: [1-9]\d* passed, 0 failed", printed))) == (0, 2), (
        printed
    )
