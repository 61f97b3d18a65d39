"""Health in Chromium: what its address may hold, and whether its tables fit the window."""

import pytest
from playwright.sync_api import expect

from demo.processes import wait_for
from tests.live.signing_in import SignIn
from tests.peers.screens import photograph
from tests.servers.scripted import text

LONG_ERROR = (
    "The report was refused, " + "and the cause is not yet in sight, " * 4 + "for the quota is used up."
)
# The texts of the cells that are off screen, or that hold an error which is cut.
HIDDEN = """() => [...document.querySelectorAll("td, td .note")].filter((node) =>
    node.offsetParent && (node.getBoundingClientRect().right > document.documentElement.clientWidth
    || node.scrollWidth > node.clientWidth + 1 || node.scrollHeight > node.clientHeight + 1)
).map((node) => node.textContent)"""


@pytest.fixture(scope="module")
def failed(live):
    tool = "export_the_quarterly_report_of_a_department"
    live.server.add_tool(tool, lambda _: text(LONG_ERROR) | {"isError": True})
    assert live.trigger("in_worker", conn="scripted", tool=tool, arguments={}).wait() == "failed"


def test_errors_and_revoke_are_whole_and_on_screen_at_any_width(sign_in, live, failed):
    client, page = SignIn(live.airflow, client_name="A client with a rather long name"), sign_in()
    tokens = client.tokens()
    page.goto(f"{live.url}/plugin/mcp")
    frame = page.frame_locator("iframe")
    expect(frame.get_by_role("link", name="for the quota is used up")).to_have_count(2)
    for view, last in (("Health", "Older"), ("Sign-ins", "Revoke")):
        frame.get_by_role("tab", name=view).click()
        expect(frame.get_by_role("button", name=last).first).to_be_visible()
        for width in (1700, 1280, 900, 800, 420):
            page.set_viewport_size({"width": width, "height": 900})
            wait_for(lambda: not page.frames[-1].evaluate(HIDDEN), f"{view} to fit into {width} px", 30)
            photograph(page, f"{view}-{width}")
    client.revoke(tokens["refresh_token"]).raise_for_status()


def test_bad_values_in_the_address_are_named_and_ignored(sign_in, live, failed):
    page = sign_in()
    frame = page.frame_locator("iframe")
    call = frame.get_by_role("link", name="in_worker › call").first
    for bad in ("hours=abc&page=-1&status=odd", "hours=0&page=1.5", "hours=8785&page=100001"):
        page.goto(f"{live.url}/plugin/mcp#{bad}&sort=constructor&view=none")
        expect(frame.get_by_role("status")).to_contain_text(bad.split("&"))
        expect(call).to_be_visible()
        expect(frame.get_by_role("alert")).to_have_count(0)
    page.goto(f"{live.url}/plugin/mcp#hours=8784&page=100000&conn_id=scripted")
    frame.get_by_role("button", name="Show the newest calls").click()
    expect(call).to_be_visible()
    expect(frame.get_by_label("Period").locator("option:checked")).to_have_text("Last 8,784 hours")
    expect(frame.get_by_role("button", name="Any tool on scripted")).to_be_visible()
