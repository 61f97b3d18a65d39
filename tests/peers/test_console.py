"""The test console in Chromium, inside Airflow's own UI."""

import json

import pytest
from playwright.sync_api import expect

from demo.processes import wait_for
from tests.peers.screens import photograph, retype


def console(page, live, name):
    live.wait_for_dag("echo_sync")
    page.goto(f"{live.url}/plugin/mcp")
    frame = page.frame_locator("iframe")
    frame.get_by_role("tab", name="Health").press("ArrowRight")
    frame.get_by_label("Published DAG").select_option(label=name)
    return frame


def test_viewer_is_told_why_nothing_can_be_run(sign_in, live):
    frame = console(sign_in("viewer"), live, "echo_sync")
    expect(frame.get_by_role("alert")).to_contain_text("does not let viewer create runs")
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
    retype(frame.get_by_label("limit"), "50")
    frame.get_by_label("limit").press("Enter")
    expect(frame.locator(".total")).to_contain_text("2 rows in")
    expect(frame.locator(".steps strong")).to_contain_text(["Started", "Submitted", "Fetching", "Result"])
    photograph(page, "console")
    frame.get_by_role("button", name="Copy result").click()
    assert json.loads(page.evaluate("navigator.clipboard.readText()"))["features"] == points[:2]
    assert live.runs_of("points_in_area")[-1]["conf"]["limit"] == 50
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
    wait_for(lambda: live.runs_of(dag_id)[-1]["state"] == "running", "the run to start")
    frame.get_by_role("button", name="Cancel", exact=True).click()
    expect(frame.locator(".history .badge")).to_have_text(["⊘ told to stop", "✓ success"])
    wait_for(lambda: live.runs_of(dag_id)[-1]["state"] == "failed", "the run to stop", 20)
    frame.locator(".history button").last.click()
    expect(frame.get_by_label("text")).to_have_value("first")
    expect(frame.locator(".steps")).to_contain_text("Fetching")


def press_run(frame, text, seconds="0"):
    frame.get_by_label("text").press_sequentially(text)
    frame.get_by_label("seconds").fill(seconds)
    frame.get_by_role("button", name="Run", exact=True).dblclick()


def test_double_click_starts_one_run_that_outlives_a_cut_and_a_reload(sign_in, live):
    page = sign_in()
    frame = console(page, live, "echo_sync")
    before = len(live.runs_of("echo_sync"))
    press_run(frame, "once", "12")
    expect(frame.locator(".steps")).to_contain_text("Polling")
    page.context.set_offline(True)
    expect(frame.locator(".steps")).to_contain_text("No answer")
    page.context.set_offline(False)
    page.reload()
    expect(frame.get_by_label("Published DAG").locator("option:checked")).to_have_text("echo_sync")
    expect(frame.locator(".json").first).to_contain_text("once")
    expect(frame.get_by_label("text")).to_have_value("once")
    expect(frame.get_by_label("seconds")).to_have_value("12")
    assert [run["state"] for run in live.runs_of("echo_sync")[before:]] == ["success"]


def test_refused_cancel_leaves_the_run_to_be_followed(sign_in, live):
    page, refusal = sign_in(), {"result": {"isError": True, "content": [{"text": "You may not."}]}}
    page.route(
        "**/mcp-provider/mcp",
        lambda route: (
            route.fulfill(json=refusal)
            if route.request.headers["mcp-name"] == "cancel_job"
            else route.fallback()
        ),
    )
    frame = console(page, live, "echo_sync")
    press_run(frame, "goes on", "4")
    frame.get_by_role("button", name="Cancel", exact=True).click()
    expect(frame.locator(".steps")).to_contain_text("You may not.")
    expect(frame.locator(".json").first).to_contain_text("goes on")


def test_reused_run_says_so(sign_in, live):
    frame = console(sign_in(), live, "echo_reused")
    press_run(frame, "from the console")
    expect(frame.locator(".total")).to_be_visible()
    frame.get_by_role("button", name="Run", exact=True).click()
    expect(frame.locator(".steps")).to_contain_text("Reused run")


def test_cancel_stops_a_run_that_only_oneself_has_reused(sign_in, live):
    page = sign_in()
    frame = console(page, live, "echo_reused")
    press_run(frame, "mine twice", "100")
    expect(frame.locator(".steps")).to_contain_text("Started run")
    frame = console(page.context.new_page(), live, "echo_reused")
    press_run(frame, "mine twice", "100")
    expect(frame.locator(".steps")).to_contain_text("Reused run")
    wait_for(lambda: live.runs_of("echo_reused")[-1]["state"] == "running", "the run to start")
    frame.get_by_role("button", name="Cancel", exact=True).click()
    expect(frame.locator(".history .badge")).to_have_text("⊘ told to stop")
    wait_for(lambda: live.runs_of("echo_reused")[-1]["state"] == "failed", "the run to stop")


def test_emptied_field_gets_no_default_and_a_time_must_be_one(sign_in, live):
    live.wait_for_dag("reminder")
    frame = console(sign_in(), live, "reminder")
    run, count = frame.get_by_role("button", name="Run", exact=True), frame.get_by_label("count")
    for name in ("note", "limit", "count"):
        retype(frame.get_by_label(name), "")
    frame.get_by_label("when").press_sequentially("tomorrow")
    run.click()
    expect(count).to_be_focused()
    assert "cannot be empty" in count.evaluate("input => input.validationMessage")
    count.press_sequentially("3")
    run.click()
    expect(frame.get_by_role("alert")).to_contain_text("'when' must be a date and time")
    assert live.runs_of("reminder") == []
    retype(frame.get_by_label("when"), "2026-01-31T09:30:00Z")
    run.click()
    expect(frame.locator(".steps")).to_contain_text("Submitted")
    sent = {"when": "2026-01-31T09:30:00Z", "note": "", "limit": None, "count": 3}
    assert [started["conf"] for started in live.runs_of("reminder")] == [sent]


def test_failure_links_to_its_task(sign_in, live):
    page = sign_in()
    frame = console(page, live, "echo_sync")
    press_run(frame, "fail")
    frame.get_by_role("link", name="Open the failed task").click()
    page.wait_for_url("**/tasks/echo")


def test_long_integer_and_line_break_are_sent_shown_and_copied_whole(sign_in, live):
    page = sign_in(permissions=["clipboard-read"])
    frame = console(page, live, "totals")
    expect(frame.get_by_label("id", exact=True)).to_have_value("1234567890123456789")
    frame.get_by_label("id", exact=True).clear()
    frame.get_by_label("id", exact=True).press_sequentially("1234567890123456781")
    frame.get_by_role("button", name="Run", exact=True).click()
    expect(frame.locator(".total")).to_contain_text("Answered in")
    expect(frame.locator(".json").first).to_contain_text("1234567890123456781")
    frame.get_by_role("button", name="Copy result").click()
    copied = json.loads(page.evaluate("navigator.clipboard.readText()"))
    assert copied == {"id": 1234567890123456781, "note": "one\ntwo", "warnings": []}


def test_polygons_hole_is_not_filled(sign_in, live):
    frame = console(sign_in(), live, "points_in_area")
    rings = [[[-size, -size], [size, -size], [size, size], [-size, size], [-size, -size]] for size in (2, 1)]
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": rings}}
    frame.get_by_role("textbox", name="points").fill(
        json.dumps({"type": "FeatureCollection", "features": [feature]})
    )
    filled = "path => [65, 20].map((y) => path.isPointInFill(new DOMPoint(180, y)))"
    assert frame.locator(".map .area").last.evaluate(filled) == [False, True]
