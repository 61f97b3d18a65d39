"""The pages in Chromium, inside Airflow's own UI."""

import json
import os
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from airflow_provider_mcp.version_compat import AIRFLOW_V_3_3_PLUS
from demo.processes import wait_for

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def troubled(live):
    runs = [live.trigger(dag_id) for dag_id in ("cafe_weather", "troubled")]
    assert [run.wait() for run in runs] == ["success", "failed"]
    return runs[-1]


def photograph(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def task_tab(page, live, run, task):
    page.goto(f"{live.url}/dags/{run.dag_id}/runs/{quote(run.run_id)}/tasks/{task}")
    page.locator("a[href$='plugin/mcp-call']").first.click()
    return page.frame_locator("iframe")


def console(page, live, name):
    live.wait_for_dag("echo_sync")
    page.goto(f"{live.url}/plugin/mcp")
    frame = page.frame_locator("iframe")
    frame.get_by_role("tab", name="Health").press("ArrowRight")
    frame.get_by_label("Published DAG").select_option(label=name)
    return frame


def test_failed_call_shows_its_error_way_out_and_tries(sign_in, live, troubled):
    page = sign_in()
    tab = task_tab(page, live, troubled, "refused")
    expect(tab.get_by_role("alert")).to_contain_text("no such table: orders")
    expect(tab.get_by_role("alert")).to_contain_text("No write has run, so it is safe to clear")
    expect(tab.locator("tbody tr")).to_have_count(2 if AIRFLOW_V_3_3_PLUS else 1)
    expect(tab.get_by_text("needs Airflow 3.3")).to_have_count(0 if AIRFLOW_V_3_3_PLUS else 1)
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
    page.wait_for_url("**/mapped/1/plugin/mcp-call")
    expect(page.frame_locator("iframe").locator(".json").last).to_contain_text("Rome")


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


def test_viewer_is_told_why_nothing_can_be_run(sign_in, live):
    frame = console(sign_in("viewer"), live, "echo_sync")
    expect(frame.get_by_role("alert")).to_contain_text("You may not trigger this DAG")
    expect(frame.get_by_role("button", name="Run", exact=True)).to_be_disabled()


def test_geojson_is_uploaded_drawn_and_run(sign_in, live):
    page = sign_in(color_scheme="dark", permissions=["clipboard-read"])
    frame = console(page, live, "points_in_area")
    points = [
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": [x, 40 + x % 1]}}
        for x in (-4.2, -3.5, 2)
    ]
    upload = json.dumps({"type": "FeatureCollection", "features": points}).encode()
    frame.get_by_label("Upload points").set_input_files(
        {"name": "p.geojson", "mimeType": "text/plain", "buffer": upload}
    )
    expect(frame.locator(".map circle")).to_have_count(3)
    frame.get_by_label("limit").fill("")
    frame.get_by_label("limit").press("Enter")
    expect(frame.locator(".total")).to_contain_text("2 rows in")
    expect(frame.locator(".steps strong")).to_have_text(["Started", "Submitted", "Tasks", "Result"])
    photograph(page, "console")
    frame.get_by_role("button", name="Copy result").click()
    assert json.loads(page.evaluate("navigator.clipboard.readText()"))["features"] == points[:2]
    assert live.runs_of("points_in_area")[-1]["conf"]["limit"] == 100
    frame.get_by_role("button", name="Reset").click()
    expect(frame.get_by_label("limit")).to_have_value("100")


@pytest.mark.parametrize(
    ("dag_id", "label"), [("echo_async", "echo_async"), ("echo_disabled", "echo_disabled – disabled")]
)
def test_run_is_cancelled_and_history_restores_the_one_before(sign_in, live, dag_id, label):
    frame = console(sign_in(), live, label)
    run = frame.get_by_role("button", name="Run", exact=True)
    frame.get_by_label("text").fill("first")
    run.click()
    expect(frame.locator(".total")).to_be_visible()
    frame.get_by_label("text").fill("second")
    frame.get_by_label("seconds").fill("100")
    run.click()
    expect(frame.locator(".steps")).to_contain_text("Submitted")
    frame.get_by_role("button", name="Cancel", exact=True).click()
    expect(frame.locator(".history .badge")).to_have_text(["⊘ cancelled", "✓ success"])
    wait_for(lambda: live.runs_of(dag_id)[-1]["state"] == "failed", "the run to stop", 20)
    frame.locator(".history button").last.click()
    expect(frame.get_by_label("text")).to_have_value("first")
    expect(frame.locator(".steps")).to_contain_text("Fetching" if dag_id == "echo_async" else "echo: success")
