"""A small real model picks a tool of the demo server, and its run is frozen."""

import os

import pytest

from demo.processes import ROOT, Service, free_port

FOLDER = ROOT / ".work/model"
ASKING = """
from airflow.sdk import DAG
from airflow_provider_mcp import MCPAgentOperator

with DAG("ask_a_model", params={"question": ""}):
    MCPAgentOperator(
        task_id="ask",
        llm_conn_id="granite",
        mcp_conn_ids=["demo"],
        allowed_tools=["get_weather", "geocode", "what_to_wear"],
        prompt="{{ params.question }}",
    )
"""


@pytest.fixture(scope="module")
def airflow(live, tmp_path_factory):
    port, model = free_port(), str(FOLDER / "granite")
    command = [FOLDER / "bin/transformers", "serve", model, "--host", "127.0.0.1", "--port", str(port)]
    quiet = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with Service([*command, "--dtype", "float32"], tmp_path_factory.mktemp("model") / "log", quiet) as server:
        server.wait_for_port(port)
        fields = {"conn_type": "pydanticai", "host": f"http://127.0.0.1:{port}/v1", "password": "unused"}
        fields |= {"connection_id": "granite", "extra": f'{{"model": "openai-chat:{model}"}}'}
        live.api.post("/connections", json=fields).raise_for_status()
        (live.airflow.home / "dags/ask_a_model.py").write_text(ASKING)
        yield live


def test_model_picks_the_tool_and_its_frozen_run_needs_no_model(airflow):
    run = airflow.trigger("ask_a_model", question="What is the weather in Oslo?")
    assert run.wait(240) == "success", run.log("ask")
    record = run.value("ask", "mcp_call")
    print(f"\n{record['duration']:.0f} s: {run.value('ask')}")
    assert [(step["tool"], step["arguments"]) for step in record["steps"]] == [
        ("get_weather", {"location": "Oslo"})
    ]
    assert "48" in run.value("ask")
    airflow.shell("airflow-mcp freeze ask_a_model ask -o dags/frozen_weather.py")
    frozen = airflow.trigger("frozen_weather", get_weather_location="Madrid")
    assert frozen.wait() == "success"
    assert "88°F" in frozen.value("get_weather")
