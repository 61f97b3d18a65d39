"""The example, with a stand-in for the model. Every sum comes from the demo server."""

import json

import pytest

from airflow_provider_mcp import MCPHook
from tests.samples import samples
from tests.servers.model import Model


@pytest.fixture(scope="module")
def airflow(live):
    with Model() as model:
        live.add_model("llm", model)
        yield live
        live.api.delete("/connections/llm")


def test_answer_comes_through_the_wait_route_and_the_frozen_dag_agrees(airflow):
    run = airflow.trigger("math_agent", MathEquation="10 + 50 * 25")
    lines = airflow.api.get(f"{run.path}/wait", params={"interval": 0.5, "result": "solve"}).text.splitlines()
    assert json.loads(lines[-1]) == {"state": "success", "results": {"solve": 1260}}
    steps = [(step["tool"], step["result"]) for step in run.value("solve", "mcp_call")["steps"]]
    assert steps == [("start_forecast", None), ("add", None), ("multiply", 1250), ("add", 1260)]
    assert 'Step 3: multiply({"a": 50, "b": 25}) gave 1250' in run.log("solve")

    airflow.shell(samples("freeze")[0].code)
    for conf, expected in (({}, 1260), ({"multiply_a": 3, "multiply_b": 4, "add_a": 5}, 17)):
        frozen = airflow.trigger("frozen_sum", **conf)
        assert (frozen.wait(), frozen.value("add")) == ("success", expected)


def test_answer_comes_through_the_published_tool(airflow, connect):
    airflow.wait_for_dag("math_agent")
    hook = MCPHook(connect(airflow.mcp_url, password=airflow.token))
    assert hook.call_tool("math_agent", {"MathEquation": "10 ^ 5 * 19 + (3 * 3 + 2)"}).value == 1900011
