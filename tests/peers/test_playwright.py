"""Several steps on Microsoft's Playwright server, whose browser lives as long as its process."""

import json
import shutil

import psutil
import pytest
from airflow.sdk import task

from airflow_provider_mcp import MCPTools
from airflow_provider_mcp.exceptions import MCPError
from tests.dag_runs import new_dag
from tests.peers.programs import NODE_ENV, node_program

PAGE = """<title>Shop</title><button onclick="this.textContent = 'Ordered'">Order</button>"""


@pytest.fixture
def browser_tools(cli, connect, server, tmp_path):
    server.gate = lambda request: request.reply(200, PAGE, "text/html") or True
    # The resolver rule keeps the browser itself from calling home.
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    (tmp_path / "config.json").write_text(json.dumps({"browser": {"launchOptions": {"args": flags}}}))
    args = ["--headless", "--isolated", "--no-sandbox", "--config", "config.json"]
    args += ["--executable-path", shutil.which("chromium")]
    conn = connect(command=node_program("playwright-mcp"), args=args, env=NODE_ENV, cwd=str(tmp_path))
    assert cli("lock", conn, "-o", tmp_path / "browser.json")[0] == 0
    return MCPTools(conn, tmp_path / "browser.json")


def test_later_steps_see_the_page_of_the_first(run_dag, browser_tools, server):
    def order():
        with browser_tools.session() as s:
            s.browser_navigate(url=server.origin)
            s.browser_evaluate(function="() => document.querySelector('button').click()")
            return s.browser_snapshot()

    with new_dag() as dag:
        task(order)()
    run = run_dag(dag)
    assert 'button "Ordered"' in run.value("order")
    steps = [step["tool"] for step in run.record("order")["steps"]]
    assert steps == ["browser_navigate", "browser_evaluate", "browser_snapshot"]


def test_killed_server_gives_an_error_and_no_blank_page(browser_tools, server):
    before = set(psutil.Process().children())
    with browser_tools.session() as s:
        s.browser_navigate(url=server.origin)
        for child in set(psutil.Process().children()) - before:
            for process in (*child.children(recursive=True), child):
                process.kill()
        with pytest.raises(MCPError, match="the session was lost"):
            s.browser_snapshot()
