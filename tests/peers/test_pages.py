"""The task's tab and Health in Chromium, inside Airflow's own UI."""

import threading

import pytest
from playwright.sync_api import expect

from demo.processes import free_port, wait_for
from tests.peers.screens import TAB, photograph, task_tab
from tests.servers.scripted import structured


@pytest.fixture(scope="module")
def troubled(live):
    runs = [live.trigger(dag_id) for dag_id in ("cafe_weather", "troubled")]
    assert [run.wait() for run in runs] == ["success", "failed"]
    return runs[-1]


def test_failed_call_shows_its_error_way_out_and_tries(sign_in, live, troubled):
    page = sign_in()
    tab = task_tab(page, live, troubled, "refused")
    expect(tab.get_by_role("alert")).to_contain_text("no such table: orders")
    expect(tab.get_by_role("alert")).to_contain_text("Correct the arguments")
    expect(tab.get_by_role("alert")).to_contain_text(
        "calls of tries 1, 2, which are marked as safe to repeat"
    )
    expect(tab.locator("tbody tr")).to_have_count(2)
    photograph(page, "failed-call")


def test_markup_from_a_tool_stays_text(sign_in, live, troubled):
    page = sign_in()
    tab = task_tab(page, live, troubled, "script")
    expect(tab.locator(".json").last).to_have_text("<script>window.hacked = 1</script><b>x</b>")
    assert (tab.locator("main b, main script").count(), page.frames[-1].evaluate("window.hacked")) == (
        0,
        None,
    )


def test_batch_shows_counts_failed_items_and_a_table(sign_in, live, troubled):
    page = sign_in(color_scheme="dark")
    tab = task_tab(page, live, troubled, "batch")
    expect(tab.locator("html")).to_have_attribute("data-theme", "dark")
    expect(tab.locator("header .badge")).to_contain_text("partly failed")
    expect(tab.locator("tbody tr").first).to_contain_text("Atlantis")
    tab.get_by_role("button", name="Table").last.click()
    expect(tab.get_by_role("columnheader", name="temperature")).to_be_visible()
    photograph(page, "batch")


def test_health_leads_to_a_mapped_tasks_call(sign_in, live, troubled):
    page = sign_in()
    page.goto(f"{live.url}/plugin/mcp")
    frame = page.frame_locator("iframe")
    expect(frame.locator("tbody tr", has_text="no such table").first).to_contain_text("100.0%")
    frame.get_by_role("link", name="troubled › refused").first.wait_for()
    photograph(page, "health")
    frame.get_by_label("Status").select_option("success")
    expect(frame.get_by_role("link", name="troubled › refused")).to_have_count(0)
    frame.get_by_role("link", name="troubled › cities [1]").first.click()
    page.wait_for_url("**/mapped/1/plugin/mcp-call*")
    expect(page.frame_locator("iframe").locator(".json").last).to_contain_text("Rome")


def test_tab_shows_the_open_pass_of_a_loop_and_is_only_on_tasks_that_may_call(sign_in, live):
    run, page = live.trigger("looping"), sign_in()
    assert run.wait() == "success"
    for position, said in enumerate(("pass 2", "pass 1")):
        page.goto(f"{live.url}/plugin/mcp")
        page.frame_locator("iframe").get_by_role("link", name="looping › body.say").nth(position).click()
        page.wait_for_url("**/plugin/mcp-call?*")
        expect(page.frame_locator("iframe").locator(".json").last).to_contain_text(said)
    page.get_by_role("link", name="Details").click()
    page.locator(TAB).first.click()
    expect(page.frame_locator("iframe").locator(".json").last).to_contain_text("pass 1")
    expect(task_tab(page, live, run, "own").get_by_text("No MCP call here")).to_be_visible()
    page.goto(page.url.replace("/own/plugin/mcp-call", "/empty"), wait_until="networkidle")
    expect(page.get_by_role("link", name="Details")).to_be_visible()
    expect(page.locator(TAB)).to_have_count(0)


def test_health_shows_each_watch_and_its_state(sign_in, live):
    for dag_id in ("dress_for_new_readings", "triage"):
        live.wait_for_dag(dag_id)
    wait_for(lambda: live.watch("new_reading")["good_look_at"], "the first look")
    page = sign_in()
    page.goto(f"{live.url}/plugin/mcp")
    rows = page.frame_locator("iframe").locator("tbody tr")
    expect(rows.filter(has_text="dress_for_new_readings").locator(".badge").first).to_have_text("watching")
    expect(rows.filter(has_text="live_issues").locator(".badge")).to_have_text("paused")
    photograph(page, "watches")


def test_sensor_that_timed_out_does_not_stay_waiting(sign_in, live):
    run, page = live.trigger("never_ready"), sign_in()
    assert run.wait() == "failed"
    for task in ("deferred", "rescheduled"):
        expect(task_tab(page, live, run, task).locator("header .badge")).to_contain_text("failed")


def test_running_task_says_so_and_its_tab_follows_it(sign_in, live):
    page, released = sign_in(), threading.Event()
    live.server.add_tool("held", lambda _: released.wait(60) and structured({"id": 1234567890123456789}))
    run = live.trigger("in_worker", conn="scripted", tool="held", arguments={})
    run.wait_for_task("call", "running")
    tab = task_tab(page, live, run, "call")
    expect(tab.get_by_text("The task is running")).to_be_visible()
    released.set()
    expect(tab.locator(".json").last).to_contain_text("1234567890123456789")
    expect(tab.locator("section", has_text="Writes").locator("dd")).to_have_text(["1", "0", "0", "0"])
    run.wait()
    run.set_state("call", "failed")
    expect(tab.locator("header .badge")).to_contain_text("failed")


def test_try_that_found_the_server_down_is_listed_as_not_sent(sign_in, live):
    conn = live.add_connection("down", f"http://127.0.0.1:{free_port()}/mcp")
    run, page = live.trigger("in_worker", conn=conn, tool="write", arguments={"n": 1}), sign_in()
    assert run.wait() == "failed"
    tab = task_tab(page, live, run, "call")
    expect(tab.locator("tbody tr").last).to_contain_text("Try 2")
    expect(tab.get_by_role("heading", name="Arguments, not sent")).to_be_visible()


def test_health_keeps_its_state_in_the_address(sign_in, live, troubled):
    page = sign_in(color_scheme="dark")
    page.evaluate("""localStorage.setItem("timezone", '"Asia/Kolkata"')""")
    page.goto(f"{live.url}/plugin/mcp")
    frame = page.frame_locator("iframe")
    expect(frame.locator("time").first).to_contain_text("UTC+5:30")
    photograph(page, "health-dark")
    frame.get_by_label("Period").select_option(label="Last hour")
    frame.get_by_role("button", name="Failed", exact=True).first.click()
    first = frame.locator("tbody tr").first
    expect(first).to_contain_text("100.0%")
    frame.get_by_label("Search").press_sequentially("WEATH", delay=50)
    expect(first).to_contain_text("get_weather")
    first.get_by_role("button").last.click()
    for _ in range(2):
        expect(frame.get_by_label("Status")).to_have_value("failed")
        expect(frame.get_by_role("link", name="troubled › batch").first).to_be_in_viewport()
        expect(frame.get_by_role("link", name="troubled › cities [1]")).to_have_count(0)
        page.reload()
    page.go_back()
    expect(frame.get_by_label("Status")).to_have_value("")
    expect(frame.get_by_label("Search")).to_have_value("WEATH")
    expect(frame.get_by_label("Period")).to_have_value("1")
