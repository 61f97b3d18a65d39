"""Under a real scheduler and API server."""

import json


def test_example_passes_a_parsed_field_to_the_next_tool(live):
    run = live.trigger("weather_advice")
    assert run.wait() == "success"
    assert run.value("weather") == {"location": "New York", "temperature": 72, "conditions": "Partly cloudy"}
    assert run.value("advice") == {"celsius": 22.2, "advice": "a T-shirt"}


def test_task_log_shows_the_call_and_no_secret(live):
    run = live.trigger("logged_call")
    assert run.wait() == "success"
    log = run.log("count")
    assert "Connected to sdk-peer 1.2" in log
    assert (
        """Calling tool 'count_to' on connection 'sdk' with {"limit": 2, "password": "***", "note": "***"}"""
        in log
    )
    assert "Progress: 2/2 step 2" in log
    assert "Tool 'count_to' answered in" in log
    shown = log + json.dumps([run.value("count", "mcp_call"), run.instance("count")["rendered_fields"]])
    assert "hunter2" not in shown
    assert "token-of-the-sdk" not in shown


def test_connection_form_has_labelled_fields(live):
    forms = live.api.get(f"{live.url}/ui/connections/hook_meta").raise_for_status().json()
    form = next(form for form in forms if form["connection_type"] == "mcp_server")
    assert form["hook_name"] == "MCP Tools"
    assert form["standard_fields"]["host"]["title"] == "Server URL"
    assert form["extra_fields"]["command"]["schema"]["title"] == "Command"


def test_connection_test_of_the_ui_really_connects(live):
    fields = {"connection_id": "new", "conn_type": "mcp_server", "host": live.server.url}
    fields |= dict.fromkeys(("login", "password", "schema", "extra")) | {"port": 0}  # As the UI sends them.
    answer = live.api.post("/connections/test", json=fields).json()
    assert answer["status"] is True
    assert answer["message"].startswith("Connected to scripted 1 (MCP 2025-11-25): ")
