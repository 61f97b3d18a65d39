"""Generated forms in Airflow's UI, in Chromium."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from demo.processes import wait_for
from tests.peers.screens import retype

DEFINITION = json.loads((Path(__file__).parents[1] / "live/dags/forms.mcp.json").read_text())


def open_dag(live, sign_in, name):
    for tool in DEFINITION["tools"]:
        live.server.add_tool(tool["name"], schema=tool["inputSchema"])
    live.wait_for_dag(f"scripted__{name}")
    page = sign_in()
    page.goto(f"{live.url}/dags/scripted__{name}")
    return page


@pytest.fixture
def page(live, sign_in):
    return open_dag(live, sign_in, "search")


def choose(page, name, choice):
    page.locator(f"#element_{name}, [id='select:element_{name}']").click()
    page.get_by_role("option", name=choice, exact=True).click()


def fill(page):
    page.get_by_role("button", name="Trigger").first.click()
    page.locator("#element_query").fill("007 {{ 7 * 7 }}")
    page.locator("#element_limit").press_sequentially("5")
    page.locator("#element_words").fill("a\nb")
    choose(page, "unit", "mi")
    page.locator("#element_ids").press_sequentially("[42, 1234567890123456789]", delay=40)


def submit(page, live):
    before = len(live.server.calls)
    page.wait_for_timeout(500)  # The form copies its fields after a delay.
    page.get_by_role("dialog").get_by_role("button", name="Trigger").click()
    wait_for(lambda: len(live.server.calls) > before, "the call", 40)
    return live.server.calls[-1][1]


def test_filled_form_is_sent_as_typed(page, live):
    fill(page)
    sent = {"query": "007 {{ 7 * 7 }}", "limit": 5, "unit": "mi", "words": ["a", "b"]}
    assert submit(page, live) == sent | {"ids": [42, 1234567890123456789]}


def test_cleared_optionals_are_not_sent(page, live):
    fill(page)
    page.locator("#element_limit").fill("")
    page.locator("#element_words").fill("")
    choose(page, "unit", "(not set)")
    page.locator("#element_ids").fill("")
    assert submit(page, live) == {"query": "007 {{ 7 * 7 }}"}


def test_field_that_does_not_fit_is_named_and_no_run_starts(page, live):
    before = len(live.runs_of("scripted__search"))
    page.get_by_role("button", name="Trigger").first.click()
    dialog = page.get_by_role("dialog")
    page.locator("#element_query").press_sequentially("q")
    for name, keys, problem in [
        ("limit", "1.5", "'limit' must be an integer"),
        ("limit", "99", "'limit' must be at most 10"),
        ("limit", "abc", "'limit' must be an integer, got 'abc'"),
        ("filter", "{a:1}", "'filter' must be an object"),
        ("ids", "1, 2", "'ids' must be a list"),
    ]:
        retype(page.locator(f"#element_{name}"), keys)
        dialog.get_by_role("button", name="Trigger").click()
        expect(dialog).to_contain_text(f"No run was started: argument {problem}")
        expect(page.locator(f"#element_{name}")).to_have_value(keys)
        retype(page.locator(f"#element_{name}"), "")
    assert len(live.runs_of("scripted__search")) == before
    retype(page.locator("#element_filter"), '{"a": 1}')
    assert submit(page, live) == {"query": "q", "filter": {"a": 1}}


def test_keys_typed_one_by_one_arrive_whole(live, sign_in):
    page = open_dag(live, sign_in, "place")
    page.get_by_role("button", name="Trigger").first.click()
    for name, keys in {"lon": "-3.70", "lat": "-0.05", "id": "1234567890123456789", "tags": "a\nb\n"}.items():
        page.locator(f"#element_{name}").press_sequentially(keys, delay=60)
    sent = {"lon": -3.7, "lat": -0.05, "id": 1234567890123456789, "public": False, "tags": ["a", "b"]}
    assert submit(page, live) == sent


def test_numbers_in_a_runs_conf_are_taken_too(live, sign_in):
    open_dag(live, sign_in, "place")
    run = live.trigger("scripted__place", lon=-3.7, id=7, public=True)
    assert (run.wait(), live.server.calls[-1][1]) == ("success", {"lon": -3.7, "id": 7, "public": True})


def test_servers_text_shows_as_text_in_the_docs(page):
    page.get_by_role("button", name="Dag Docs").click()
    page.get_by_role("dialog").get_by_text(DEFINITION["tools"][0]["description"]).wait_for()
    assert page.get_by_role("dialog").locator("img").count() == 0
