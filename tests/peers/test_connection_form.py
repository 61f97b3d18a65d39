"""Airflow's form for a connection, in Chromium."""

import json
import sqlite3
from contextlib import closing

from cryptography.fernet import Fernet
from playwright.sync_api import expect

from demo.processes import wait_for
from tests.peers.screens import photograph, retype


def row_of(page, live, conn_id):
    page.goto(f"{live.url}/connections")
    return page.get_by_role("row").filter(has_text=conn_id)


def stored(live, conn_id):
    """Its password and its extra, read past Airflow's API, which hides them."""
    with closing(sqlite3.connect(live.airflow.home / "airflow.db", timeout=60)) as database:
        row = database.execute(
            "SELECT password, extra FROM connection WHERE conn_id = ?", [conn_id]
        ).fetchone()
    cipher = Fernet(live.airflow.env["AIRFLOW__CORE__FERNET_KEY"])
    password, extra = (sealed and cipher.decrypt(sealed).decode() for sealed in row)
    return password, {name: value for name, value in json.loads(extra).items() if value is not None}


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
    saved = wait_for(lambda: (got := live.api.get("/connections/a_typed")).is_success and got, "the save", 20)
    assert "typed-key-123" not in saved.text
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
    assert stored(live, "a_stored") == (None, extra | {"command": "/srv/python"})


def test_edit_loses_no_key_and_no_digit_and_can_remove_the_token(sign_in, live):
    extra = {"secret_headers": {"X-Old": "key-123", "X-Other": "other-456"}, "secret_env": {"ID": "1"}}
    live.add_connection("a_renamed", live.server.url, password="token-789", **extra)
    page = sign_in()
    row_of(page, live, "a_renamed").get_by_role("button", name="Edit").click()
    dialog = page.get_by_role("dialog")
    field, save = dialog.locator("#element_secret_headers"), dialog.get_by_role("button", name="Save")
    expect(field).to_contain_text("X-Old")
    retype(dialog.locator("[name=password]"), "")
    retype(field, '{"X-New": "***", "X-Other": "***"}')
    save.click()
    expect(dialog).to_contain_text("Headers: 'X-New' holds ***")
    assert stored(live, "a_renamed") == ("token-789", extra)
    retype(field, '{"X-New": "key-123", "X-Other": "***"}')
    retype(dialog.locator("#element_secret_env"), '{"ID": 1234567890123456789, "V": 1.10}')
    save.click()
    expect(dialog).to_have_count(0)
    headers, env = {"X-New": "key-123", "X-Other": "other-456"}, {"ID": "1234567890123456789", "V": "1.10"}
    assert stored(live, "a_renamed") == (None, {"secret_headers": headers, "secret_env": env})
