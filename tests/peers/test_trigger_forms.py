"""Generated forms in Airflow's UI, in Chromium."""

import json
from pathlib import Path

import pytest

from airflow_provider_mcp.version_compat import AIRFLOW_V_3_2_PLUS
from demo.processes import wait_for

DEFINITION = json.loads((Path(__file__).parents[1] / "live/dags/forms.mcp.json").read_text())


@pytest.fixture
def page(live, sign_in):
    (tool,) = DEFINITION["tools"]
    live.server.add_tool("search", schema=tool["inputSchema"])
    live.wait_for_dag("scripted__search")
    page = sign_in()
    page.goto(f"{live.url}/dags/scripted__search")
    return page


def choose(page, name, choice):
    page.locator(f"#element_{name}, [id='select:element_{name}']").click()
    page.get_by_role("option", name=choice, exact=True).click()


def type_json(page, name, text):
    page.locator(f"#element_{name}").locator(".monaco-editor, .cm-content").first.click()
    page.keyboard.press("Control+A")
    page.keyboard.press("Delete")
    page.keyboard.insert_text(text)


def fill(page):
    page.get_by_role("button", name="Trigger").first.click()
    page.locator("#element_query").fill("007 {{ 7 * 7 }}")
    page.locator("[name=element_limit]").fill("5")
    page.locator("#element_words").fill("a\nb")
    choose(page, "unit", "mi")
    type_json(page, "ids", "[1, 2]")


def submit(page, live):
    before = live.server.executions["search"]
    page.wait_for_timeout(500)  # The form copies its fields after a delay.
    page.get_by_role("dialog").get_by_role("button", name="Trigger").click()
    wait_for(lambda: live.server.executions["search"] > before, "the call", 40)
    return live.server.calls[-1][1]


def test_filled_form_is_sent_as_typed(page, live):
    fill(page)
    sent = {"query": "007 {{ 7 * 7 }}", "limit": 5, "unit": "mi", "ids": [1, 2], "words": ["a", "b"]}
    assert submit(page, live) == sent


def test_cleared_optionals_are_not_sent(page, live):
    fill(page)
    page.locator("[name=element_limit]").fill("")
    page.locator("#element_words").fill("")
    choose(page, "unit", "(not set)")
    type_json(page, "ids", "")
    # The form of Airflow 3.1 fills a cleared number with its minimum.
    refilled = {} if AIRFLOW_V_3_2_PLUS else {"limit": 1}
    assert submit(page, live) == {"query": "007 {{ 7 * 7 }}"} | refilled


def test_servers_text_shows_as_text_in_the_docs(page):
    page.get_by_role("button", name="Dag Docs").click()
    page.get_by_role("dialog").get_by_text(DEFINITION["tools"][0]["description"]).wait_for()
    assert page.get_by_role("dialog").locator("img").count() == 0
