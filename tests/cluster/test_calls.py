"""What must not rest on one disk, one process or SQLite."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

from airflow_provider_mcp import MCPHook
from demo.processes import wait_for
from tests.servers.jobs import Jobs
from tests.servers.model import Model
from tests.servers.scripted import structured, text

AWKWARD = {
    "nul\0": "a\0b",
    "nan": float("nan"),
    "infinite": float("-inf"),
    "huge": 2**70,
    "edge": -(2**63),
    "mole": 6.022e23,
    "half": "\ud83d",
}
STORED = {
    "nul\\u0000": "a\\u0000b",
    "nan": None,
    "infinite": None,
    "huge": "1180591620717411303424",
    "edge": -(2**63),
    "mole": "6.022e+23",
    "half": "\\ud83d",
}


def test_examples_run(cluster):
    dag_ids = ["weather_advice", "cafe_weather", "weather_everywhere", "long_forecast", "points_in_area"]
    with Model() as model:
        cluster.add_model("llm", model)
        runs = {dag_id: cluster.trigger(dag_id) for dag_id in [*dag_ids, "demo__get_weather", "math_agent"]}
        assert {dag_id: run.wait(180) for dag_id, run in runs.items()} == dict.fromkeys(runs, "success")
    assert runs["weather_advice"].value("advice") == {"celsius": 22.2, "advice": "a T-shirt"}
    assert runs["math_agent"].value("solve") == 1260


def test_two_workers_share_one_session(cluster):
    server = cluster.server
    server.add_tool("note")
    assert cluster.trigger("one_session").wait() == "success"
    calls = [call for call in server.seen("tools/call") if call.params["name"] == "note"]
    assert sorted(call.params["arguments"]["worker"] for call in calls) == ["east", "west"]
    (session,) = {call.headers["mcp-session-id"] for call in calls}
    assert session not in server.sessions


def test_deferred_call_is_started_once(cluster):
    jobs = Jobs(cluster.server, "session", polls=10**9)
    run = cluster.trigger("deferred_call")
    run.wait_for_task("call", "deferred")
    wait_for(lambda: len(cluster.server.seen("tasks/get")) > 3, "the trigger's polls")
    jobs.polls = 0
    assert (run.wait(), run.value("call"), cluster.server.executions["long"]) == ("success", {"a": 1}, 1)


def test_published_tool_is_started_on_one_api_server_and_polled_on_the_other(cluster, connect):
    cluster.wait_for_dag("echo_reused")
    hooks = [
        MCPHook(connect(f"{url}/mcp-provider/mcp", password=cluster.token, protocol_version="2025-11-25"))
        for url in (cluster.url, cluster.airflow.other_url)
    ]
    job = {"job_id": hooks[0].call_tool("echo_async", {"text": "hi"}).value["job_id"]}
    wait_for(lambda: hooks[1].call_tool("get_job_status", job).value["status"] != "working", "the job")
    assert hooks[1].call_tool("get_job_result", job).value["text"] == "hi"

    with ThreadPoolExecutor(10) as pool:
        jobs = pool.map(lambda hook: hook.call_tool("echo_reused", {"text": "a"}).value, hooks * 5)
        assert len({job["url"] for job in jobs}) == len(cluster.runs_of("echo_reused")) == 1


def test_results_that_postgres_finds_awkward_reach_another_worker_and_the_pages(cluster):
    server = cluster.server
    server.add_tool("awkward", lambda _: structured(AWKWARD))
    server.add_tool("awkward_error", lambda _: text("a\0b \ud83d") | {"isError": True})
    run = cluster.trigger("awkward")
    assert run.wait() == "failed"
    assert run.value("call") == STORED
    assert run.value("read") == ascii(sorted(STORED.items()))
    assert run.value("batch") == [STORED] * 2
    assert ("awkward", {"text": "a\0b", "n": 2**70}) in server.calls
    assert server.executions["awkward"] == 3
    assert "a\\u0000b \\ud83d" in run.error("refused")

    def page(name, **query):
        reply = cluster.api.get(f"{cluster.airflow.other_url}/mcp-provider/ui/api/{name}", params=query)
        return reply.raise_for_status().json()

    figures = {row["tool"]: (row["calls"], row["failures"]) for row in page("health")["tools"]}
    assert (figures["awkward"], figures["awkward_error"]) == ((3, 0), (2, 2))
    # The example's agent has failed steps, which this filter finds too.
    failed = page("calls", status="failed", dag_id="awkward")["calls"]
    assert [call["task_id"] for call in failed] == ["refused"]
    assert page("call", dag_id="awkward", run_id=run.run_id, task_id="call")["result"] == STORED


def test_files_and_large_results_pass_through_the_object_store(cluster):
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(b"pixels").decode()}
    cluster.server.add_tool("large", lambda _: {"content": [*text("x" * 10**6)["content"], image]})
    run = cluster.trigger("large")
    assert (run.wait(), run.value("measure")) == ("success", [10**6, "pixels"])
    (stored,) = [path for path in (cluster.airflow.store / "xcom").rglob("*") if path.is_file()]
    assert json.loads(stored.read_text()) == "x" * 10**6
