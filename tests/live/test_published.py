"""Published DAGs on a running Airflow, through the official client and our own."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from airflow_provider_mcp import MCPHook
from airflow_provider_mcp.client.channel import stateless_meta
from airflow_provider_mcp.client.mirrored_headers import standard_headers
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_4_PLUS
from airflow_provider_mcp.exceptions import MCPOutcomeUnknownError, MCPToolError
from demo.processes import wait_for
from tests.conftest import ERAS
from tests.live.airflow_api import LiveRun

OLD, NEW = ERAS


@pytest.fixture(scope="module", autouse=True)
def parsed(live):
    for dag_id in ("calls_published", "points_in_area", "cafe_weather"):
        live.wait_for_dag(dag_id)


@pytest.fixture
def hook(live, connect):
    def of(era=None, user=None, **options):
        token = live.airflow.token(user) if user else live.token
        return MCPHook(connect(live.mcp_url, password=token, protocol_version=era), **options)

    return of


def post(live, name, arguments, **headers):
    """A call as it is, which our own client would check first."""
    body = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }
    headers = {
        "authorization": f"Bearer {live.token}",
        "accept": "application/json, text/event-stream",
    } | headers
    return httpx.post(live.mcp_url, json=body, headers={k: v for k, v in headers.items() if v}, timeout=60)


def run_of(live, job):
    return LiveRun(live.api, *job["job_id"].split("/")[:2])


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_official_client_lists_and_calls_with_progress(live, mode):
    steps = []

    async def note(progress, total, message):
        steps.append((progress, total, message))

    async def use():
        async with (
            httpx2.AsyncClient(headers={"authorization": f"Bearer {live.token}"}, timeout=60) as http,
            Client(streamable_http_client(live.mcp_url, http_client=http), mode=mode) as client,
        ):
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            job = await client.call_tool("echo_async", {"text": "later"})
            return (
                tools,
                job,
                await client.call_tool("echo_sync", {"text": "{{ 7 * 7 }}"}, progress_callback=note),
            )

    tools, job, result = asyncio.run(use())
    assert tools["echo_sync"].input_schema == {
        "type": "object",
        "properties": {
            "text": {"type": "string", "description": "What to say."},
            "seconds": {"type": "number", "default": 0.0},
        },
        "required": ["text"],
        "additionalProperties": False,
    }
    assert not {"echo_disabled", "unpublished", "twin"} & tools.keys()
    answer = result.structured_content
    assert (answer["text"], answer["day"], json.loads(result.content[0].text)) == (
        "{{ 7 * 7 }}",
        "2026-01-02",
        answer,
    )
    assert steps == [(0, 1, f"Started run {answer['run_id']}."), (1, 1, "echo: success")]
    assert LiveRun(live.api, "echo_sync", answer["run_id"]).get()["triggering_user_name"] == "admin"
    assert job.structured_content["status"] == "working"


@pytest.mark.skipif(not AIRFLOW_V_3_4_PLUS, reason="Loops came with Airflow 3.4.")
def test_answer_of_a_task_in_a_loop_is_that_of_its_last_pass(live, connect):
    live.wait_for_dag("looping")
    endpoint = MCPHook(connect(live.mcp_url, password=live.token))
    assert endpoint.call_tool("looping").value == {"result": "pass 2"}


def test_examples_answer_with_a_mapped_task_and_with_geojson(hook):
    assert hook().call_tool("cafe_weather").value == {"result": [{"temperature": 88}, {"temperature": 91}]}
    square = {"type": "Polygon", "coordinates": [[[0, 40], [3, 40], [3, 42], [0, 42], [0, 40]]]}
    area = json.dumps({"type": "FeatureCollection", "features": [{"type": "Feature", "geometry": square}]})
    inside = hook().call_tool("points_in_area", {"area": area}).value["features"]
    assert [point["properties"]["name"] for point in inside] == ["Barcelona"]


def test_output_schema_is_served_and_enforced(hook):
    assert hook().call_tool("number", {"value": 7}).value == 7
    with pytest.raises(MCPToolError, match="does not fit its output_schema"):
        hook().call_tool("number", {"value": "seven"})


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("echo_sync", {}, "'text'"),
        ("echo_sync", {"text": "a", "second": 1}, "Did you mean 'seconds'"),
        ("echo_sync", {"text": "a\0"}, "cannot store"),
        ("points_in_area", {"area": '{"type": "Point"}'}, "FeatureCollection, but its type is Point"),
        ("echo_paused", {"text": "a"}, "is paused"),
        ("twin", {"text": "a"}, "2 DAGs are published as 'twin'"),
        ("echo_disabled", {"text": "a"}, "There is no tool"),
        ("unpublished", {"text": "a"}, "There is no tool"),
    ],
)
def test_call_that_cannot_work_starts_no_run(live, tool, arguments, cause):
    before = live.api.get("/dags/~/dagRuns").json()["total_entries"]
    assert cause in post(live, tool, arguments).text
    assert live.api.get("/dags/~/dagRuns").json()["total_entries"] == before


def test_failed_run_names_its_task_and_is_not_reused(hook, live):
    links = set()
    for _ in range(2):
        with pytest.raises(
            MCPToolError, match=f"failed at task 'echo'. See {live.url}/dags/echo_reused/runs/"
        ) as caught:
            hook().call_tool("echo_reused", {"text": "fail"})
        links.add(str(caught.value))
    assert len(links) == 2


def test_ten_equal_calls_at_once_share_one_run_and_a_later_one_reuses_it(hook):
    old, spellings = hook(OLD), [{"text": "ten"}, {"seconds": 0, "text": "ten"}] * 5
    with ThreadPoolExecutor(10) as pool:
        jobs = list(pool.map(lambda arguments: old.call_tool("echo_reused", arguments).value, spellings))
    assert {job["job_id"].split("/")[1] for job in jobs} == {
        hook().call_tool("echo_reused", {"text": "ten"}).value["run_id"]
    }
    assert old.call_tool("echo_reused", {"text": "ten"}).value["status"] == "completed"
    assert old.call_tool("get_job_result", {"job_id": jobs[0]["job_id"]}).value["text"] == "ten"


def test_run_stops_only_when_every_caller_has_cancelled(hook, live):
    old = hook(OLD)
    first, second = (old.call_tool("echo_reused", {"text": "long", "seconds": 100}).value for _ in range(2))
    assert old.call_tool("cancel_job", {"job_id": first["job_id"]}).value["status"] == "cancelled"
    assert old.call_tool("get_job_status", {"job_id": second["job_id"]}).value["status"] == "working"
    run_of(live, first).wait_for_task("echo", "running")
    old.call_tool("cancel_job", {"job_id": second["job_id"]})
    assert run_of(live, first).get()["state"] == "failed"


@pytest.mark.parametrize("era", ERAS)
def test_cancelling_a_sync_call_stops_its_run(hook, live, era):
    with pytest.raises(MCPOutcomeUnknownError):
        hook(era, call_timeout=3).call_tool("echo_sync", {"text": era, "seconds": 100})
    wait_for(lambda: live.runs_of("echo_sync")[-1]["state"] == "failed", "the run to stop", 10)
    assert live.runs_of("echo_sync")[-1]["conf"]["text"] == era


def test_sync_call_past_the_limit_gives_a_job_and_our_operator_defers_on_a_task(hook, live):
    live.add_connection("airflow", live.mcp_url, password=live.token)
    caller = live.trigger("calls_published")
    with pytest.raises(MCPToolError, match="has not ended after 2") as caught:
        hook().call_tool("echo_sync", {"text": "slow", "seconds": 21})
    job = {"job_id": re.search(r"job_id (\S+)", str(caught.value))[1]}
    assert run_of(live, job).wait() == "success"
    assert hook().call_tool("get_job_result", job).value["text"] == "slow"
    assert (caller.wait(), caller.value("call", "text")) == ("success", "hi")
    assert "Pausing task as DEFERRED" in caller.log("call")


def test_viewer_can_neither_run_nor_reuse_nor_cancel(hook):
    job = hook(OLD).call_tool("echo_reused", {"text": "theirs"}).value
    with pytest.raises(MCPToolError, match="does not let viewer create runs"):
        hook(user="viewer").call_tool("echo_reused", {"text": "theirs"})
    with pytest.raises(MCPToolError, match="does not let viewer edit runs"):
        hook(user="viewer").call_tool("cancel_job", {"job_id": job["job_id"]})


def test_made_up_job_does_not_reach_an_unpublished_dag(hook, live):
    run = {"dag_run_id": f"mcp__{'a' * 32}", "logical_date": None, "conf": {"text": "private"}}
    live.api.post("/dags/unpublished/dagRuns", json=run).raise_for_status()
    for tool in ("get_job_status", "get_job_result", "cancel_job"):
        with pytest.raises(MCPToolError, match="there is no job"):
            hook().call_tool(tool, {"job_id": f"unpublished/{run['dag_run_id']}/{'a' * 32}"})


def test_job_id_cannot_be_made_from_a_run_id(hook):
    old = hook(OLD)
    run = old.call_tool("echo_reused", {"text": "ten"}).value["job_id"].rpartition("/")[0]
    with pytest.raises(MCPToolError, match="there is no job"):
        old.call_tool("get_job_status", {"job_id": f"{run}/{'a' * 32}"})


def test_calls_are_refused_while_many_runs_wait(hook, live):
    old, slow = hook(OLD), {"text": "a", "seconds": 100}
    jobs = [old.call_tool("one_at_a_time", slow).value]
    wait_for(lambda: run_of(live, jobs[0]).get()["state"] == "running", "the first run")
    jobs += [old.call_tool("one_at_a_time", slow).value for _ in range(3)]
    with pytest.raises(MCPToolError, match="it is busy: 3 runs are waiting"):
        old.call_tool("one_at_a_time", slow)
    assert len(live.runs_of("one_at_a_time")) == 4
    for job in reversed(jobs):
        old.call_tool("cancel_job", {"job_id": job["job_id"]})


def test_task_methods_say_that_their_result_is_complete(hook, live):
    job_id = hook(OLD).call_tool("echo_reused", {"text": "ten"}).value["job_id"]
    meta = stateless_meta(NEW)
    for method in ("tasks/get", "tasks/update", "tasks/cancel"):
        params = {"taskId": job_id, "inputResponses": {}, "_meta": meta}
        headers = standard_headers(NEW, method, params) | {"accept": "application/json, text/event-stream"}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        assert '"resultType":"complete"' in live.api.post(live.mcp_url, json=body, headers=headers).text


def test_requests_without_a_token_from_another_site_or_too_large_are_refused(live):
    cookie = {"authorization": None, "cookie": f"_token={live.token}"}
    attempts = [
        ({"authorization": None}, 401),
        ({"authorization": "Bearer made-up"}, 401),
        (cookie, 401),
        (cookie | {"origin": "https://other.example", "x-mcp-console": "echo_sync"}, 403),
        ({"origin": "https://other.example"}, 403),
    ]
    assert [post(live, "echo_sync", {"text": "a"}, **sent).status_code for sent, _ in attempts] == [
        s for _, s in attempts
    ]
    assert post(live, "echo_sync", {"text": "a" * 11_000_000}).status_code == 413


def test_edit_reaches_the_list_once_it_is_parsed(hook, live):
    path = live.airflow.home / "dags" / "points_in_area.py"
    path.write_text(path.read_text().replace("Find the points", "Pick the points"))
    token = live.api.get("/dags/points_in_area").json()["file_token"]
    live.api.put(f"/parseDagFile/{token}").raise_for_status()
    agent = hook()
    wait_for(lambda: any(tool.description.startswith("Pick the") for tool in agent.list_tools()), "the edit")
