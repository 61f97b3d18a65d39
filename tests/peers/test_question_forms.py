"""A tool's question under Required Actions, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.peers.screens import photograph, retype, task_tab
from tests.servers.scripted import ScriptedServer, structured

FIELDS = {"confirm": {"type": "boolean"}, "ticket": {"type": "string", "pattern": "^T-\\d+$"}}


@pytest.fixture
def ask(live):
    def start(fields, message="Ship it?", optional=None):
        schema = {"type": "object", "properties": fields | (optional or {}), "required": list(fields)}
        question = {
            "method": "elicitation/create",
            "params": {"message": message, "requestedSchema": schema},
        }

        def answer(request):
            replies = request.params.get("inputResponses")
            return (
                structured(replies)
                if replies
                else {"resultType": "input_required", "inputRequests": {"q": question}}
            )

        server.stateless, server.methods = True, {"tools/call": answer}
        conn = live.add_connection(f"asks_{server.server_port}", server.url)
        return live.trigger("asking", conn=conn, tool="write", arguments={})

    with ScriptedServer() as server:
        yield start


def open_form(page, live, run):
    run.wait_for_task("call", "awaiting_input", "deferred")
    tab = task_tab(page, live, run, "call")
    tab.get_by_role("link", name="Answer it under Required Actions").click()
    page.locator("#element_ticket").wait_for()
    page.wait_for_timeout(3000)  # Airflow fails a task that is queued again before its pause is reported.


def test_required_switch_can_be_accepted_and_the_tab_says_by_whom(sign_in, live, ask):
    run, page = ask(FIELDS), sign_in()
    open_form(page, live, run)
    page.locator("#element_ticket").press_sequentially("T-7")
    photograph(page, "question")
    page.get_by_role("button", name="Accept").click()
    assert run.wait() == "success"
    assert run.value("call")["q"]["content"] == {"confirm": False, "ticket": "T-7"}
    row = task_tab(page, live, run, "call").get_by_role("row").filter(has_text="Ship it?")
    expect(row.get_by_role("cell")).to_have_text(
        ["Ship it?", "Accepted", '{"confirm":false,"ticket":"T-7"}', "admin"]
    )
    photograph(page, "answered")
    record = run.value("call", "mcp_call")
    assert record["summary"]["figures"][0][4][0] == pytest.approx(
        record["duration"] - record["waited"], abs=0.01
    )
    assert record["waited"] >= 3


def test_decline_needs_no_field_to_fit(sign_in, live, ask):
    run, page = ask(FIELDS, optional={"copies": {"type": "integer"}}), sign_in()
    open_form(page, live, run)
    page.locator("#element_copies").press_sequentially("abc")
    page.get_by_role("button", name="Decline").click()
    assert (run.wait(), run.value("call")) == ("success", {"q": {"action": "decline"}})
    expect(task_tab(page, live, run, "call").locator("header .badge")).to_contain_text("declined")
    expect(page.frame_locator("iframe").locator("dt:text-is('Declined') + dd")).to_have_text("1")
    page.goto(f"{live.url}/plugin/mcp")
    (health := page.frame_locator("iframe")).get_by_label("Status").select_option(label="Declined")
    recent = health.locator("section", has_text="Recent calls")
    expect(recent.locator(".badge", has_not_text="declined")).to_have_count(0)
    expect(recent.get_by_role("link", name="asking › call").first).to_be_visible()


def test_answer_that_does_not_fit_leaves_the_form_open_and_an_emptied_field_stays_empty(sign_in, live, ask):
    optional = {"note": {"type": "string", "default": "urgent"}, "copies": {"type": "integer", "default": 2}}
    run, page = ask({"ticket": FIELDS["ticket"] | {"default": "T-1"}}, optional=optional), sign_in()
    open_form(page, live, run)
    retype(page.locator("#element_note"), "")
    retype(page.locator("#element_copies"), "")
    for keys, problem in [("", "'ticket' is required"), ("seven", "'ticket' must match")]:
        retype(page.locator("#element_ticket"), keys)
        page.get_by_role("button", name="Accept").click()
        expect(page.get_by_text(f"The answer was not sent: argument {problem}")).to_be_visible()
    assert not run.get("/taskInstances/call/-1/hitlDetails")["response_received"]
    retype(page.locator("#element_ticket"), "T-7")
    page.get_by_role("button", name="Accept").press("Enter")  # The refusals may cover it.
    assert (run.wait(), run.value("call")["q"]["content"]) == ("success", {"ticket": "T-7", "note": ""})


def test_choices_are_shown_by_their_titles(sign_in, live, ask):
    choices = [{"const": "x1", "title": "First"}, {"const": "x2", "title": "Second"}]
    run, page = ask({"ticket": {"type": "string", "oneOf": choices}}), sign_in()
    open_form(page, live, run)
    page.locator("#element_ticket").click()
    page.get_by_role("option", name="Second").click()
    page.get_by_role("button", name="Accept").click()
    assert (run.wait(), run.value("call")["q"]["content"]) == ("success", {"ticket": "x2"})


@pytest.mark.parametrize(("name", "message"), [("password", "Log in"), ("value", "Enter your password")])
def test_password_is_not_asked_of_a_person(ask, name, message):
    run = ask({name: {"type": "string"}}, message)
    assert run.wait() == "failed"
    assert "seems to be a secret" in run.error("call")
