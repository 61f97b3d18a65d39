"""What the task's tab says of writes and endings, and settling with its buttons, in Chromium."""

import threading
from collections import Counter
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from demo.processes import wait_for
from tests.peers.screens import photograph, task_tab
from tests.servers.faults import AFTER_RUNNING
from tests.servers.scripted import ScriptedServer, structured, text

LOST = AFTER_RUNNING["dropped socket"]
REFUSAL = text("no such thing") | {"isError": True}


def figure(tab, name):
    return tab.locator(f"dt:text-is('{name}') + dd").first


@pytest.fixture
def alone(browser, live):
    """Open the tab without Airflow's own page around it, which takes seconds to load."""

    def tab_of(run, task, user="admin"):
        headers = {"authorization": f"Bearer {live.airflow.token(user)}"}
        page = stack.enter_context(browser.new_context(extra_http_headers=headers)).new_page()
        page.set_default_timeout(60_000)
        names = {"dag_id": run.dag_id, "run_id": run.run_id, "task_id": task}
        page.goto(f"{live.url}/mcp-provider/ui/?{urlencode(names)}")
        return page

    with ExitStack() as stack:
        yield tab_of


def test_each_unknown_write_is_settled_with_a_click(sign_in, alone, live, server):
    def lose_reply(request):
        is_lost = request.method == "tools/call" and request.params["arguments"]["name"] != "ann"
        return is_lost and not LOST(request)

    def row(name):
        return (
            tab.locator("section", has_text="Unknown writes").first.get_by_role("row").filter(has_text=name)
        )

    server.add_tool("charge", lambda arguments: text(arguments["name"]))
    server.gate = lose_reply
    run = live.trigger("tab_settled", conn=live.add_connection("tab_settled", server.url))
    assert run.wait() == "failed"
    tab = alone(run, "charge", "viewer")
    expect(row("bob")).to_contain_text("Not settled")
    expect(tab.get_by_role("button", name="It ran")).to_have_count(0)

    page = sign_in()
    tab = task_tab(page, live, run, "charge")
    alert = tab.get_by_role("alert").first
    expect(alert).to_contain_text("sends the unknown writes (2) again")
    row("bob").get_by_label("Its value").fill("{id: 7}")
    row("bob").get_by_role("button", name="It ran").click()
    expect(tab.get_by_text("The value is not JSON")).to_be_visible()
    row("bob").get_by_label("Its value").fill('{"id": 7}')
    row("bob").get_by_role("button", name="It ran").dblclick()
    expect(row("bob")).to_contain_text("It ran, with a value, said admin")
    expect(row("bob").locator("code", has_text="7")).to_be_visible()
    expect(row("cy")).to_contain_text("The next try does not send it.")
    expect(alert).to_contain_text("does not send the unknown writes (1) until settled")
    photograph(page, "settling")
    row("cy").get_by_role("button", name="Send it again").click()
    expect(alert).to_contain_text("sends the unknown writes (1) again")
    expect(row("cy")).to_contain_text("The next try sends it again.")

    server.gate = lambda request: False
    run.clear()
    assert (run.wait(), run.value("charge")) == ("success", ["ann", {"id": 7}, "cy"])
    assert Counter(arguments["name"] for _, arguments in server.calls) == {"ann": 1, "bob": 1, "cy": 2}
    expect(tab.get_by_text("Try 2 sent 1 call of charge.")).to_be_visible()
    expect(
        tab.locator("section", has_text="Who settled what").get_by_role("cell", name="admin")
    ).to_have_count(2)
    photograph(page, "settled")


@pytest.fixture(scope="module")
def endings(live, tmp_path_factory):
    released = threading.Event()

    def pages(then):
        return lambda asked: structured({"rows": [{"id": 6}, {"id": 7}]}) if asked["page"] == 1 else then()

    with ScriptedServer() as server:
        reads = {"annotations": {"readOnlyHint": True}}
        server.add_tool("written")
        server.add_tool("retried", lambda _: REFUSAL, annotations={"idempotentHint": True})
        server.add_tool("many", lambda _: REFUSAL, **reads)
        server.add_tool("failed", pages(lambda: REFUSAL), **reads)
        for name in ("stopped", "killed"):
            server.add_tool(name, pages(lambda: released.wait() and REFUSAL), **reads)
        server.add_tool("synced")
        server.gate = lambda request: request.params.get("name") == "synced" and not LOST(request)
        conn, folder = live.add_connection("tab_endings", server.url), tmp_path_factory.mktemp("sync")
        run = live.trigger("tab_endings", conn=conn, folder=str(folder))
        try:
            wait_for(
                lambda: server.executions["stopped"] == server.executions["killed"] == 2, "second pages", 180
            )
            progress = f"{run.path}/taskInstances/killed/xcomEntries/mcp_progress"
            wait_for(
                lambda: live.api.get(progress).is_success and run.value("killed", "mcp_progress")["rows"],
                "rows",
            )
            run.kill("killed")
            run.set_state("stopped", "failed")
            ended = {"written": "success", "many": "success", "retried": "up_for_retry"}
            wait_for(
                lambda: all(state == ended.get(name, "failed") for name, state in run.states().items()),
                "the others to end",
                180,
            )
            yield run, server
        finally:
            released.set()
            live.api.patch(run.path, json={"state": "failed"})


def test_tab_tells_each_ending(alone, endings):
    run, _ = endings
    tab = alone(run, "retried")
    expect(tab.locator("header .badge")).to_contain_text("up for retry")
    expect(tab.get_by_text("The next try sends again the calls of try 1")).to_be_visible()
    photograph(tab, "up-for-retry")

    tab = alone(run, "many")
    expect(tab.get_by_text("[ 200 items ]").first).to_be_visible()
    failures = tab.locator("section", has_text="Failed items")
    failures.get_by_role("button", name="Show more").click()
    expect(failures.locator("tbody tr").last).to_contain_text('{"n":199}')

    tab = alone(run, "synced")
    unknown = tab.locator("section", has_text="Unknown writes").first
    expect(unknown.locator("tbody tr")).to_contain_text(["ann@example.com"])
    expect(unknown).to_contain_text("airflow-mcp state settle '/")
    photograph(tab, "sync-unknown")

    tab = alone(run, "failed")
    expect(tab.get_by_role("alert")).to_contain_text("Nothing was delivered")
    expect(tab.locator("tbody tr")).to_contain_text(["Try 1, page 2, request 1"])
    photograph(tab, "extract-failed")

    tab = alone(run, "killed")
    expect(tab.get_by_role("alert")).to_contain_text("ended without a record")
    for name, value in {"Rows read": "2", "Pages": "1", "Asked from": "5"}.items():
        expect(figure(tab, name)).to_have_text(value)
    photograph(tab, "extract-killed")

    tab = alone(run, "stopped")
    expect(tab.get_by_role("alert")).to_contain_text("The task was stopped")
    expect(tab.locator("tbody tr").first).to_contain_text("Try 1, page 2, request 1")
    expect(tab.get_by_role("alert")).not_to_contain_text("server is back")
    photograph(tab, "extract-stopped")


def test_finished_write_is_told_after_a_mark_and_after_a_clear(alone, live, endings):
    run, server = endings
    tab = alone(run, "written")
    run.set_state("written", "failed")
    expect(tab.get_by_role("alert")).to_contain_text("Clearing the task sends the finished write again.")
    server.gate = lambda request: not request.reply(429, retry_after=999)
    which = {"dry_run": False, "dag_run_id": run.run_id, "task_ids": ["written"]}
    live.api.post(f"/dags/{run.dag_id}/clearTaskInstances", json=which).raise_for_status()
    run.wait_for_task("written", "failed")
    expect(tab.get_by_role("alert")).to_contain_text("MCPConnectionError")
    expect(tab.get_by_role("alert")).to_contain_text("sends again what try 1 has written")
    expect(tab.get_by_text("Try 1 sent 1 call of written.")).to_be_visible()
    expect(tab.locator("tbody tr td:first-child")).to_have_text(["Try 1", "Try 2"])
    photograph(tab, "written-before")
