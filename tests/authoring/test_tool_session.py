import sys

import psutil
import pytest
from airflow.sdk import task

from airflow_provider_mcp import MCPTools, parsers
from airflow_provider_mcp.exceptions import (
    MCPArgumentError,
    MCPConfigError,
    MCPConnectionError,
    MCPDriftError,
    MCPError,
    MCPToolError,
)
from tests.conftest import SERVERS
from tests.dag_runs import new_dag
from tests.servers.scripted import text

NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}}


def test_steps_share_one_session_and_are_on_the_tab(run_dag, server, locked):
    server.add_tool("get-count", lambda given: text(f"count: {given['n']}"), NUMBER)
    tools = locked()

    def steps():
        with tools.session() as s:
            count = s.get_count.override(parser=parsers.Template("count: {n:d}"), select="n")(n="7")
            return s["write"](note="{{ 1 + 1 }}", count=count)

    with new_dag() as dag:
        task(steps)()
    run = run_dag(dag)
    assert run.value("steps") == {"note": "{{ 1 + 1 }}", "count": 7}
    shown = [(step["tool"], step["result"]) for step in run.record("steps")["steps"]]
    assert shown == [("get-count", 7), ("write", run.value("steps"))]
    assert (len(server.seen("initialize")), server.sessions) == (1, set())


def test_calls_are_checked_against_the_catalog(server, locked):
    server.add_tool("count", schema=NUMBER)
    tools = locked()
    with tools.session() as s:
        with pytest.raises(MCPConfigError, match="Did you mean 'count'"):
            s.cuont()
        with pytest.raises(MCPArgumentError, match="no argument 'nn'"):
            s.count(nn=1)
        with pytest.raises(MCPArgumentError, match="must be an integer"):
            s.count(n="ten")
        with pytest.raises(MCPConfigError, match="Did you mean 'select'"):
            s.count.override(selct="n")
        with pytest.raises(MCPToolError, match="is true of the result"):
            s.read.override(fail_if="bad")(bad=True)
    with pytest.raises(MCPConfigError, match="has ended"):
        s.count(n=1)
    server.add_tool("count", schema={"type": "object", "properties": {"n": {"type": "string"}}})
    with tools.session() as s, pytest.raises(MCPDriftError):
        s.count(n=1)
    assert server.executions == {"read": 1}


def test_lost_session_is_never_replaced(server, locked):
    with locked().session() as s:
        s.read()
        server.sessions.clear()
        for call in (s.read, s.write):
            with pytest.raises(MCPConnectionError, match="the session was lost"):
                call()
    assert (len(server.seen("initialize")), server.executions) == (1, {"read": 1})


def test_dead_stdio_server_is_not_started_again(cli, connect, tmp_path):
    conn = connect(command=sys.executable, args=[str(SERVERS / "sdk_server.py")])
    assert cli("lock", conn, "-o", tmp_path / "tools.json")[0] == 0
    before = set(psutil.Process().children())
    with MCPTools(conn, tmp_path / "tools.json").session() as s:
        say = s.say.override(idempotent=True)
        assert say(text="hi") == "hi"
        for child in set(psutil.Process().children()) - before:
            if "sdk_server.py" in " ".join(child.cmdline()):
                child.kill()
        with pytest.raises(MCPError, match=r"the session was lost.*killed by signal 9"):
            say(text="again")


def test_session_in_a_dags_body_is_refused(server, locked):
    tools = locked()
    with new_dag(), pytest.raises(MCPConfigError, match="inside a @task"), tools.session():
        pass
    assert not server.requests


def test_tool_named_session_is_not_hidden(server, locked):
    server.add_tool("session")
    tools = locked()
    with new_dag() as dag:
        tools.session(a=1)
    assert dag.task_ids == ["session"]
    with MCPTools.session(tools) as s:
        assert s.session(a=1) == {"a": 1}
