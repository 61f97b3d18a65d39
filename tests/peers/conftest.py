import contextlib
import shutil
from pathlib import Path

import pytest

from demo.processes import Service, free_port
from tests.peers.programs import NODE_ENV, node_program, program


@contextlib.contextmanager
def everything(transport, folder):
    port = free_port()
    command = [node_program("mcp-server-everything"), transport]
    with Service(command, folder / "server.log", NODE_ENV | {"PORT": str(port)}) as server:
        server.wait_for_port(port)
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def everything_url(tmp_path_factory):
    with everything("streamableHttp", tmp_path_factory.mktemp("everything")) as origin:
        yield f"{origin}/mcp"


@pytest.fixture(scope="session")
def everything_sse_url(tmp_path_factory):
    with everything("sse", tmp_path_factory.mktemp("everything")) as origin:
        yield f"{origin}/sse"


@pytest.fixture(scope="session")
def fastmcp_url(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("fastmcp")
    command = [program("fastmcp/bin/python"), Path(__file__).with_name("fastmcp_server.py"), str(port)]
    quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off", "HOME": str(folder)}
    with Service(command, folder / "server.log", quiet) as server:
        server.wait_for_port(port)
        yield f"http://127.0.0.1:{port}/mcp"


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium")
    assert path, "Chromium is missing: run make test-peers"
    # The resolver rule keeps the browser itself from calling home.
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=flags) as chromium,
    ):
        yield chromium


@pytest.fixture
def sign_in(browser, live):
    """Return a page of Airflow's UI, after its own login form."""

    def page_of(user="admin", **options):
        # In a narrower window, Airflow folds our tab into the menu "More".
        context = stack.enter_context(browser.new_context(viewport={"width": 1700, "height": 900}, **options))
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.goto(f"{live.url}/")
        page.locator("[name=username]").fill(user)
        page.locator("[name=password]").fill(live.airflow.password)
        page.locator("[type=submit]").click()
        page.get_by_role("link", name="Dags", exact=True).first.wait_for()
        return page

    with contextlib.ExitStack() as stack:
        yield page_of
