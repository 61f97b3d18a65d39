import json
import subprocess
import sys

import pytest
from airflow.sdk import TaskGroup, task

from airflow_provider_mcp import parsers
from airflow_provider_mcp.exceptions import MCPError
from demo.local_airflow import EXAMPLES
from tests.dag_runs import new_dag, serialized
from tests.schema.helpers import INTEGER, STRING, object_of
from tests.servers.scripted import structured

ARGUMENTS = {"city": STRING, "days": INTEGER}
FIELDS = {"high": INTEGER, "sky": STRING}


def add_forecast(server, arguments=ARGUMENTS, fields=FIELDS, required=("city",), **definition):
    server.add_tool(
        "forecast",
        lambda _: structured({name: 7 if kind == INTEGER else "clear" for name, kind in fields.items()}),
        object_of(arguments, required=list(required)),
        outputSchema=object_of(fields, additionalProperties=False),
        **{"annotations": {"readOnlyHint": True}} | definition,
    )


@pytest.fixture
def tools(server, locked):
    add_forecast(server)
    server.add_tool("odd name/{{ 7 * 7 }}")
    return locked()


def test_arguments_never_meet_airflows_options(run_dag, tools, server):
    arguments = {"owner": "me", "params": {"a": 1}, "start_date": "x", "items": [1], "from": "a", "self": 1}
    with new_dag() as dag:
        tools.write.override(owner="team")(**arguments)
        tools.write.partial(task_id="t").expand(retries=[1], **{"from": ["a", "b"]})
        tools["odd name/{{ 7 * 7 }}"]()
    assert run_dag(dag).state == "success"
    assert dag.get_task("write").owner == "team"
    assert ("write", arguments) in server.calls
    assert ("write", {"task_id": "t", "retries": 1, "from": "b"}) in server.calls
    assert server.executions == {"write": 3, "odd name/{{ 7 * 7 }}": 1}


def test_repeated_call_gets_a_new_id(tools):
    with new_dag() as dag:
        tools.write(), tools.write()
        with TaskGroup("group"):
            tools.write(), tools.write.expand(x=[1])
    assert dag.task_ids == ["write", "write__1", "group.write", "group.write__1"]
    assert "0x" not in json.dumps(serialized(dag))


def test_upstream_data_is_mapped_over_and_not_rendered(run_dag, tools, server):
    server.add_tool(
        "read", lambda _: structured({"rows": [{"x": "{{ 7 * 7 }}"}]}), annotations={"readOnlyHint": True}
    )
    with new_dag() as dag:
        rows = tools.read.override(select="rows")()
        tools.write.partial(dag="{{ dag.dag_id }}").expand_kwargs(rows)
        tools.write.expand(row=rows)
    assert run_dag(dag).state == "success"
    assert ("write", {"dag": dag.dag_id, "x": "{{ 7 * 7 }}"}) in server.calls
    assert ("write", {"row": {"x": "{{ 7 * 7 }}"}}) in server.calls


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t: t.forcast, "has no tool 'forcast' in tools.json. Did you mean 'forecast'?"),
        (lambda t: t.forecast(cty="Oslo"), "has no argument 'cty'. Did you mean 'city'?"),
        (lambda t: t.forecast(city="Oslo", retries=2), "Options of the task go in .override()."),
        (lambda t: t.forecast(days="{{ params.days }}"), "argument 'city' is required"),
        (
            lambda t: t.forecast(city=t.read(), days="three"),
            "argument 'days' must be an integer, got 'three'",
        ),
        (lambda t: t.forecast.partial(city="Oslo").expand(days=[1, "x"]), "must be an integer, got 'x'"),
        (lambda t: t.forecast.expand_kwargs([{"days": 1}]), "argument 'city' is required"),
        (lambda t: t.forecast(city="Oslo")["hihg"], "has no field 'hihg'. Did you mean 'high'?"),
    ],
)
def test_mistake_is_an_error_when_the_dag_is_parsed(tools, mistake, message):
    with new_dag(), pytest.raises(MCPError) as caught:
        mistake(tools)
    assert message in str(caught.value)


def test_parsed_output_may_have_any_field(tools):
    with new_dag():
        assert tools.forecast.override(parser=parsers.KeyValue())(city="Oslo")["other"].key == "other"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s: s.tools.pop("forecast"), "the tool is gone"),
        (lambda s: add_forecast(s, required=["city", "days"]), "argument 'days' is required"),
        (lambda s: add_forecast(s, {"town": STRING}, required=[]), "argument 'city' is gone"),
        (lambda s: add_forecast(s, fields={"sky": STRING}), "output field 'high' is gone"),
        (lambda s: add_forecast(s, annotations={}), "the tool is no longer read-only"),
        (
            lambda s: add_forecast(s, {"city": STRING, "new": STRING}, {"high": INTEGER}, description="x"),
            None,
        ),
    ],
)
def test_only_a_change_that_breaks_this_call_stops_it(run_dag, tools, server, change, cause):
    with new_dag(default_args={"retries": 2}) as dag:
        task(lambda high: high, task_id="use")(tools.forecast(city="Oslo")["high"])
    change(server)
    run = run_dag(dag)
    if cause is None:
        assert run.value("use") == 7
    else:
        assert run.error("forecast").startswith("MCPDriftError")
        assert cause in run.error("forecast")
        assert (run.tries("forecast"), server.calls) == (1, [])


PARSE_ALL = """
import pathlib, runpy, sys
from airflow.sdk import DAG, BaseHook, Connection

DAG("warm_up", schedule="@daily")  # Importing Airflow's croniter starts a process.

def audit(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.fork", "os.posix_spawn"):
        print("FORBIDDEN", event, arguments)

BaseHook.get_connection = Connection.get = lambda *arguments: print("FORBIDDEN", arguments)
sys.addaudithook(audit)
for file in pathlib.Path(sys.argv[1]).glob("*.py"):
    runpy.run_path(file)
    print("parsed", file.name)
"""


def test_parsing_opens_no_socket_starts_no_process_and_reads_no_connection(tmp_path):
    out = subprocess.check_output([sys.executable, "-c", PARSE_ALL, EXAMPLES], cwd=tmp_path, text=True)
    assert "parsed cafe_weather.py" in out
    assert "FORBIDDEN" not in out


@pytest.mark.filterwarnings("ignore")
def test_operator_works_from_dag_factory_yaml(run_dag, conn, server, tmp_path):
    import dagfactory

    (tmp_path / "dags.yml").write_text(f"""
from_yaml:
  default_args: {{start_date: 2025-01-01}}
  tasks:
    - task_id: first
      operator: airflow_provider_mcp.MCPToolOperator
      mcp_conn_id: {conn}
      tool: write
      arguments: {{count: "{{{{ 2 + 3 }}}}"}}
      select: count
""")
    found = {}
    dagfactory.load_yaml_dags(globals_dict=found, config_filepath=str(tmp_path / "dags.yml"))
    assert run_dag(found["from_yaml"]).value("first") == 5
