"""A sync's plan and its tab in Chromium, and a lookup's wait in the triggerer."""

import json
import threading

import pytest
from playwright.sync_api import expect

from tests.peers.screens import photograph, task_tab
from tests.servers.scripted import structured, text


@pytest.fixture
def contacts(server):
    held = []

    def create(contact):
        if "@" not in contact["email"]:
            return text("That is no address.") | {"isError": True}
        held.append(contact)
        return structured({"id": len(held)})

    def find(query):
        return structured({"ids": [n for n, one in enumerate(held, 1) if one["email"] == query["email"]]})

    server.add_tool("create_contact", create)
    server.add_tool("find_contacts", find, annotations={"readOnlyHint": True})
    return held


@pytest.fixture
def crm(live, server):
    return live.add_connection(f"crm_{server.server_port}", server.url)


def test_what_was_approved_is_sent_and_the_tab_counts_it(sign_in, live, server, crm, contacts, tmp_path):
    def write(*rows):
        (tmp_path / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    def figure(name):
        return tab.locator(f"dt:text-is('{name}') + dd").first

    ann, bob = {"email": "ann@example.com", "name": "Ann"}, {"email": "bob@example.com", "name": "O'Brien"}
    write(ann, {"email": "nowhere", "name": "Cy"}, bob)
    run, page = live.trigger("approved_sync", conn=crm, folder=str(tmp_path)), sign_in()
    run.wait_for_task("contacts", "awaiting_input", "deferred")
    tab = task_tab(page, live, run, "contacts")
    link = tab.get_by_role("link", name="Answer it under Required Actions")
    link.wait_for()
    photograph(page, "plan_waiting")
    link.click()
    expect(page.get_by_text("The plan has 3 to create,")).to_be_visible()
    expect(page.get_by_text("O'Brien")).to_be_visible()
    photograph(page, "plan")
    assert not server.calls

    write(ann | {"name": "Changed"}, {"email": "late@example.com", "name": "Late"})
    seen = threading.Event()
    server.script("tools/call", server.serve, server.serve, lambda last: seen.wait(60) and server.serve(last))
    page.wait_for_timeout(3000)  # Airflow fails a task that is queued again before its pause is reported.
    page.get_by_role("button", name="Approve").click()
    run.wait_for_task("contacts", "running")
    tab = task_tab(page, live, run, "contacts")
    try:
        expect(tab.get_by_text("2 of 3")).to_be_visible()
        expect(tab.locator("header .badge")).to_contain_text("running")
        expect(link).to_have_count(0)
    finally:
        photograph(page, "sync_running")
        seen.set()

    assert (run.wait(), contacts) == ("success", [ann, bob])
    expect(figure("Created")).to_have_text("2")
    expect(figure("Rejected")).to_have_text("1")
    expect(tab.get_by_role("row").filter(has_text="That is no address.")).to_contain_text("nowhere")
    expect(figure("To create")).to_have_text("3")
    expect(figure("Approved by")).to_have_text("admin")
    photograph(page, "sync")


def test_lost_reply_is_looked_up_after_a_wait_in_the_triggerer(live, server, crm, contacts):
    server.script("tools/call", lambda request: (request.execute(), request.drop()))
    run = live.trigger("looked_up", conn=crm)
    run.wait_for_task("call", "deferred")
    assert (run.wait(), run.value("call")) == ("success", 1)
    assert server.executions == {"create_contact": 1, "find_contacts": 1}
