"""``airflow-mcp state``, with executions counted at the server."""

import io
import json
import re
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest
from airflow.models import Variable
from airflow.sdk import task, task_group

from airflow_provider_mcp import MCPBatchOperator, MCPExtractOperator, MCPToolOperator, MCPWatch
from airflow_provider_mcp.compat import database
from airflow_provider_mcp.compat.version import AIRFLOW_V_3_4_PLUS
from airflow_provider_mcp.web.pages.task import standing_of
from tests.conftest import COMMAND
from tests.dag_runs import clear_and_run, new_dag
from tests.servers.issues import Issues
from tests.servers.scripted import text
from tests.state.test_store import LISTING, broken
from tests.state.test_task import directly, in_a_group
from tests.state.test_upkeep import HOMES, SINCE, killed_under_an_earlier_release, kinds, listed, run_id_of
from tests.stored_rows import change_instances, delete_runs


@pytest.fixture
def state(cli, run_dag):
    return lambda command, dag, *more: cli("state", command, "--dag", dag.dag_id, *more)


def test_command_in_a_tasks_warning_sends_the_write_again(run_dag, conn, server):
    with new_dag() as dag:
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="write", once=True)
    run_dag(dag)
    (warning,) = clear_and_run(dag).record("call")["warnings"]
    words = re.search(r"'airflow-mcp (.*)'", warning)[1]
    done = subprocess.run(f"{COMMAND} {words}", shell=True, capture_output=True, text=True)
    assert done.stdout.startswith(f"Forgot the ledger of DAG {dag.dag_id}, task call, run "), done.stderr
    assert (clear_and_run(dag).state, server.executions["write"]) == ("success", 2)


def test_show_has_each_write_and_no_result_or_secret(run_dag, conn, server, state):
    server.add_tool("write", lambda _: text("salary: 123456"))
    with new_dag() as dag:
        arguments = [{"name": "ann", "password": "hunter2-hunter2"}, {"name": "bo"}]
        MCPBatchOperator(task_id="call", mcp_conn_id=conn, tool="write", arguments=arguments, once=True)
    run_dag(dag)
    assert re.search(r'write +{"name": "bo"} +finished +1', state("show", dag)[1])
    assert re.search(f"ledger +DAG {dag.dag_id}, task call, run manual", state("list", dag)[1])
    (ledger,) = json.loads(state("show", dag, "--json")[1])
    assert {"tool": "write", "arguments": {"name": "bo"}, "outcome": "finished", "try": 1} in ledger["writes"]
    printed = str([state(command, dag, *more) for command in ("list", "show") for more in ([], ["--json"])])
    assert not re.search("salary|hunter2", printed)


@pytest.mark.parametrize(("mapping", "is_volatile"), [(directly, False), (in_a_group, True)])
@pytest.mark.parametrize("once", [True, False])
def test_mapped_item_is_forgotten_wherever_it_has_been(
    run_dag, conn, sent, state, mapping, is_volatile, once
):
    def build(names):
        with new_dag(dag_id) as dag:
            rows = [{"name": name, "read_at": names * is_volatile} for name in names]
            options = {"mcp_conn_id": conn, "tool": "write", "once": once, "parser": None if once else broken}
            mapping(task(lambda: rows, task_id="rows")(), **options)
        return dag

    dag_id = new_dag().dag_id
    run_dag(build("abc"))
    clear_and_run(dag := build("cab"))
    (ledger,) = json.loads(state("show", dag, "--map-index", 0, "--only", "ledger", "--json")[1])
    assert [write["arguments"] for write in ledger["writes"]] == [{"name": "c"}]
    assert (state("forget", dag, "--task", "call", "--map-index", 0)[0], sent) == (0, Counter("abc"))
    clear_and_run(dag)
    assert sent == Counter("abcc")


def test_mended_item_is_forgotten_with_what_it_took_over(run_dag, conn, sent, state):
    def build(names):
        with new_dag(dag_id) as dag:
            chunks = task(lambda: [[{"name": name} for name in names]], task_id="chunks")()
            options = {"mcp_conn_id": conn, "tool": "write", "once": True}
            MCPBatchOperator.partial(task_id="call", **options).expand(arguments=chunks)
        return dag

    dag_id = new_dag().dag_id
    run_dag(build("ax"))
    clear_and_run(dag := build("ab"))
    assert (state("forget", dag, "--map-index", 0)[0], sent) == (0, Counter("axb"))
    clear_and_run(dag)
    assert sent == Counter("axbab")


@pytest.mark.skipif(not AIRFLOW_V_3_4_PLUS, reason="Loops came with Airflow 3.4.")
def test_one_pass_of_a_loop_is_shown_and_forgotten(run_dag, conn, sent, state):
    with new_dag() as dag:

        @task_group(prefix_group_id=False)
        def again():
            MCPToolOperator(
                task_id="call", mcp_conn_id=conn, tool="write", arguments={"name": "a"}, once=True
            )

        again.loop(max_iterations=3)
    run_id = run_id_of(run_dag(dag))
    clear_and_run(dag)
    last = database.task_instance(dag.dag_id, run_id, "call", -1)
    assert standing_of(last, None)["ledger"]["writes"]["finished"] == 1
    assert state("forget", dag, "--pass", 3)[0] == 0
    assert standing_of(last, None)["ledger"] is None
    assert (clear_and_run(dag).state, sent) == ("success", {"a": 4})


@pytest.mark.parametrize("home", HOMES)
def test_unknown_write_is_forgotten_only_with_consent(run_dag, conn, state, monkeypatch, home):
    def answered(answer, *more):
        stdin = SimpleNamespace(isatty=lambda: True, readline=lambda: answer) if answer else io.StringIO()
        monkeypatch.setattr("sys.stdin", stdin)
        code, _, said = state("forget", dag, *more)
        return code, "ledger" in kinds(dag.dag_id), said

    run_dag(dag := killed_under_an_earlier_release(conn, home))
    code, is_kept, said = answered(None)
    assert (code, is_kept, "is unknown" in said, "add --yes" in said) == (2, True, True, True)
    assert answered("\n")[:2] == (2, True)
    assert (answered("y\n") if home == "Variables" else answered(None, "--yes"))[:2] == (0, False)


def test_spoilt_ledger_can_be_forgotten_but_not_while_its_task_runs(run_dag, conn, server, state):
    with new_dag() as dag:
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="write", once=True)
    run_dag(dag)
    (page,) = listed(dag.dag_id)
    Variable.set(page.name, "{", page.description)
    assert "is unreadable" in state("show", dag)[1]
    assert "cannot be read here" in state("forget", dag)[2]
    for busy in ("running", "deferred", "queued"):
        change_instances(dag, state=busy)
        assert f"is {busy} in run" in state("forget", dag, "--yes")[2]
    change_instances(dag, state="success")
    assert [state("forget", dag, "--yes")[0] for _ in range(2)] == [0, 1]


@pytest.mark.parametrize(
    "words", ["", "--task t", "--watch w --dag d", "--dag d --run r --only watermark"], ids=repr
)
def test_forget_refuses_a_filter_that_says_too_little_or_too_much(cli, words):
    code, out, said = cli("state", "forget", *words.split())
    assert (code, out, "Error: " in said) == (2, "", True)


def test_watermark_is_rewound_and_forgotten(run_dag, conn, server, state):
    issues = Issues(server, 5)
    with new_dag() as dag:
        extract = MCPExtractOperator(task_id="t", mcp_conn_id=conn, incremental=SINCE, **LISTING)
    run_dag(dag)

    def rewind(to, *more):
        return "".join(state("rewind", dag, "--task", "t", "--to", to, *more)[1:])

    assert (state("forget", dag, "--task", "t")[0], "window" in kinds(dag.dag_id)) == (1, True)
    assert "can only be lowered" in rewind(9)
    assert "Write it like 4" in rewind("2026-01-01")
    assert "was 4, and is now 3" in rewind(3)
    assert run_dag(dag).value("t") == issues.rows[3:]
    extract.arguments = {"repo": "other"}
    issues.rows.append({"id": 5, "at": 5})
    run_dag(dag)
    chosen = re.search(r"--id (\w+)  is at 5", rewind(1))[1]
    assert f"value 5, id {chosen}" in state("show", dag, "--only", "watermark")[1]
    assert "was 5, and is now 2" in rewind(2, "--id", chosen)
    assert run_dag(dag).value("t") == issues.rows[2:]
    assert state("forget", dag, "--task", "t", "--only", "watermark")[0] == 0
    assert (set(kinds(dag.dag_id)), run_dag(dag).value("t")) == ({"window"}, issues.rows)


def test_forgotten_watch_starts_afresh_and_its_runs_keep_their_rows(run_dag, conn, server, cli, tmp_path):
    issues = Issues(server, 3, annotations={"readOnlyHint": True})
    with new_dag() as dag:
        MCPWatch(conn, name=tmp_path.name, key="id", **LISTING).changes()
    run_dag(dag)
    issues.rows.append({"id": 3, "at": 3})
    taken = run_dag(dag)
    issues.rows.append({"id": 4, "at": 4})
    assert "Forgot the list of rows at the first look" in cli("state", "forget", "--watch", tmp_path.name)[1]
    assert "only set the baseline" in run_dag(dag).record("changes")["warnings"][0]
    issues.rows.append({"id": 5, "at": 5})
    assert run_dag(dag).value("changes") == issues.rows[5:]
    assert clear_and_run(dag, taken).value("changes") == issues.rows[3:4]
    assert "count 1, try 1" in cli("state", "show", "--dag", dag.dag_id)[1]


def test_prune_runs_the_upkeep(run_dag, conn, cli):
    with new_dag() as dag:
        MCPToolOperator(task_id="call", mcp_conn_id=conn, tool="write", once=True)
    delete_runs(dag.dag_id, run_id_of(run_dag(dag)))
    assert (cli("state", "prune")[1].startswith("Values deleted"), kinds(dag.dag_id)) == (True, [])
