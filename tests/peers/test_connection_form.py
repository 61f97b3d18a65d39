"""Airflow's form for a connection, in Chromium."""

import json

from playwright.sync_api import expect

from demo.processes import wait_for
from tests.peers.screens import photograph


def row_of(page, live, conn_id):
    page.goto(f"{live.url}/connections")
    return page.get_by_role("row").filter(has_text=conn_id)


def test_new_connection_is_tested_and_hides_its_key(sign_in, live):
    page = sign_in()
    page.goto(f"{live.url}/connections")
    page.get_by_role("button", name="Add Connection").click()
    dialog = page.get_by_role("dialog")
    dialog.locator("[name=connection_id]").press_sequentially("a_typed")
    dialog.get_by_role("combobox").first.press_sequentially("mcp_server")
    page.keyboard.press("Enter")
    dialog.locator("[name=host]").press_sequentially(live.server.url)
    dialog.locator("#element_secret_headers").press_sequentially('{"X-Key": "typed-key-123"}', delay=30)
    page.wait_for_timeout(500)  # The form copies its fields after a delay.
    photograph(page, "connection-form")
    dialog.get_by_role("button", name="Save").click()
    stored = wait_for(
        lambda: (got := live.api.get("/connections/a_typed")).is_success and got, "the save", 20
    )
    assert "typed-key-123" not in stored.text
    row_of(page, live, "a_typed").get_by_role("button", name="Test").click()
    expect(page.get_by_text("Connected to scripted")).to_be_visible()
    assert live.server.requests[-1].headers["x-key"] == "typed-key-123"


def test_stored_objects_open_as_json_and_survive_a_save(sign_in, live):
    extra = {"command": "python", "args": ["-m", "a b"], "env": {"MODE": "x"}, "secret_env": {"KEY": "k-123"}}
    live.add_connection("a_stored", None, **extra)
    page = sign_in()
    row_of(page, live, "a_stored").get_by_role("button", name="Edit").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("#element_secret_env")).to_contain_text("KEY")
    values = dialog.locator("input, textarea").evaluate_all("nodes => nodes.map((node) => node.value).join()")
    assert "[object Object]" not in values + dialog.inner_text()
    dialog.locator("#element_command").fill("/srv/python")
    page.wait_for_timeout(500)
    dialog.get_by_role("button", name="Save").click()
    wait_for(lambda: "/srv" in live.api.get("/connections/a_stored").text, "the save", 20)
    exported = json.loads(live.shell("airflow connections export saved.json >&2; cat saved.json"))["a_stored"]
    saved = {name: value for name, value in json.loads(exported["extra"]).items() if value is not None}
    assert saved == extra | {"command": "/srv/python"}
