"""What the pages are built from, and the metrics."""

from urllib.parse import parse_qsl, quote, urlsplit

import httpx
import pytest

from airflow_provider_mcp.compat.version import AIRFLOW_V_3_4_PLUS
from demo.processes import wait_for


@pytest.fixture(scope="module")
def troubled(live):
    run = live.trigger("troubled")
    assert run.wait() == "failed"
    return run


def page_data(live, route, **query):
    return live.api.get(f"{live.url}/mcp-provider/ui/api/{route}", params=query).raise_for_status().json()


@pytest.mark.parametrize("path", ["", "main.js", "api/health", "api/calls", "api/published", "api/call"])
def test_every_route_needs_a_login(live, path):
    assert httpx.get(f"{live.url}/mcp-provider/ui/{path}").status_code == 401


def test_page_has_a_content_security_policy(live):
    assert (
        "default-src 'none'"
        in live.api.get(f"{live.url}/mcp-provider/ui/").headers["content-security-policy"]
    )


def test_health_counts_earlier_tries_and_the_items_of_a_batch(live, troubled):
    tools = {tool["tool"]: tool for tool in page_data(live, "health")["tools"] if tool["conn_id"] == "sdk"}
    runs = len(live.runs_of("troubled"))
    assert (tools["refuse"]["calls"], tools["refuse"]["failures"]) == (2 * runs, 2 * runs)
    assert (tools["get_weather"]["calls"], tools["get_weather"]["failures"]) == (5 * runs, runs)
    failed = page_data(live, "calls", status="failed", conn_id="sdk", dag_id="roub")["calls"]
    assert {call["task_id"] for call in failed} == {"refused", "batch"}


def test_mapped_tasks_have_labels_and_links(live, troubled):
    instances = troubled.get("/taskInstances/cities/listMapped")["task_instances"]
    assert sorted(ti["rendered_map_index"] for ti in instances) == ["0: city=Oslo", "1: city=Rome"]
    link = troubled.get("/taskInstances/cities/links", map_index=1)["extra_links"]["MCP call"]
    assert link.startswith(live.url)
    assert urlsplit(link).path.endswith("/tasks/cities/mapped/1/plugin/mcp-call")


@pytest.mark.skipif(not AIRFLOW_V_3_4_PLUS, reason="Loops came with Airflow 3.4.")
def test_each_pass_of_a_loop_has_its_own_link_record_and_row(live):
    run = live.trigger("looping")
    assert run.wait() == "success"
    calls = page_data(live, "calls", dag_id="looping")["calls"]
    pages = [call["page"] for call in calls if quote(run.run_id, safe="") in call["page"]]
    task = {"dag_id": "looping", "run_id": run.run_id, "task_id": "body.say"}
    said = []
    for page in pages:
        region = dict(parse_qsl(urlsplit(page).query))
        assert (
            run.get("/taskInstances/body.say/links", **region)["extra_links"]["MCP call"] == live.url + page
        )
        said.append(page_data(live, "call", **task, **region)["arguments"])
    assert said == [{"text": "pass 2"}, {"text": "pass 1"}]
    assert page_data(live, "call", **task)["arguments"] == {"text": "pass 2"}


def test_metrics_reach_statsd(live, troubled):
    expected = ("mcp.calls.sdk.say:1|c", "mcp.duration.sdk.say:", "mcp.errors.sdk.refuse:1|c")
    assert wait_for(lambda: all(f"airflow.{line}" in live.metrics() for line in expected), "the metrics", 10)
