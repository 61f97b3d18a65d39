import itertools

import pytest

from airflow_provider_mcp import MCPToolSensor, parsers
from airflow_provider_mcp.triggers.sensor import MCPSensorTrigger
from tests.dag_runs import new_dag
from tests.servers.scripted import structured, text


@pytest.fixture
def sense(run_dag, conn, server):
    counter = itertools.count(1)
    server.add_tool("count", lambda _: structured({"n": next(counter)}), annotations={"readOnlyHint": True})

    def run(**options):
        options = {"tool": "count", "until": "n >= `4`", "poke_interval": 0.05} | options
        with new_dag() as dag:
            MCPToolSensor(task_id="wait", mcp_conn_id=conn, **options)
        return run_dag(dag)

    return run


@pytest.fixture
def deferrals(monkeypatch):
    seen, wait = [], MCPSensorTrigger._wait
    monkeypatch.setattr(
        MCPSensorTrigger, "_wait", lambda self, fields: seen.append(fields) or wait(self, fields)
    )
    return seen


def test_poking_returns_the_value_that_met_the_condition(sense):
    run = sense(select="{seen: n}")
    assert (run.value("wait"), run.value("wait", "seen"), run.record("wait")["status"]) == (
        {"seen": 4},
        4,
        "success",
    )


def test_deferred_sensor_wakes_the_worker_once(sense, deferrals):
    assert (sense(deferrable=True).value("wait"), len(deferrals)) == ({"n": 5}, 1)


def test_trigger_sees_a_change_of_the_structured_content_alone(sense, server):
    states = itertools.chain(['{"n": 0}'] * 3, itertools.repeat('{"n": 9}'))
    server.add_tool(
        "wrapped", lambda _: text("See the data.") | {"structuredContent": {"data": next(states)}}
    )
    run = sense(tool="wrapped", parse_from="value.data", idempotent=True, deferrable=True, timeout=60)
    assert run.value("wait") == {"n": 9}


def test_with_a_parser_the_trigger_waits_for_other_text(sense, server, deferrals):
    texts = itertools.chain(["n: 0"] * 5, itertools.repeat("n: 9"))
    server.add_tool("prose", lambda _: text(next(texts)))
    run = sense(tool="prose", parser=parsers.Template("n: {n:d}"), idempotent=True, deferrable=True)
    assert (run.value("wait"), len(deferrals)) == ({"n": 9}, 1)


def test_secret_arguments_keep_it_out_of_the_triggerer(sense, deferrals):
    run = sense(deferrable=True, arguments={"password": "hunter2-hunter2"})
    assert (run.value("wait"), deferrals) == ({"n": 4}, [])


@pytest.mark.parametrize(("soft_fail", "state"), [(False, "failed"), (True, "skipped")])
def test_deferred_timeout_ends_as_airflows_sensors_do(sense, soft_fail, state):
    run = sense(deferrable=True, until="n < `0`", timeout=1, soft_fail=soft_fail, retries=1)
    assert (run.instances["wait", -1].state, run.tries("wait")) == (state, 1)


def test_write_is_refused(sense, server):
    assert "must be read-only or idempotent" in sense(tool="write").error("wait")
    assert server.executions["write"] == 0
