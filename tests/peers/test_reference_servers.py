import subprocess

import psutil
import pytest

from airflow_provider_mcp import MCPHook, MCPResourceOperator, MCPToolOperator, parsers
from tests.dag_runs import new_dag
from tests.peers.programs import NODE_ENV, PEERS, node_program, program


@pytest.fixture(params=["http", "sse", "stdio"])
def everything(request, connect):
    if request.param == "stdio":
        return connect(command=node_program("mcp-server-everything"), args="stdio", env=NODE_ENV)
    return connect(
        request.getfixturevalue("everything_url" if request.param == "http" else "everything_sse_url")
    )


def test_server_everything_in_a_dag(run_dag, everything, tmp_path):
    with new_dag(default_args={"mcp_conn_id": everything}) as dag:
        weather = MCPToolOperator(
            task_id="weather", tool="get-structured-content", arguments={"location": "Chicago"}
        )
        MCPToolOperator(
            task_id="sum",
            tool="get-sum",
            arguments={"a": weather.output["temperature"], "b": "1"},
            parser=parsers.Template("is {total:d}."),
        )
        MCPToolOperator(task_id="image", tool="get-tiny-image", files_path=str(tmp_path))
        MCPResourceOperator(task_id="resource", uri="demo://resource/dynamic/text/1")
    run = run_dag(dag)
    assert run.state == "success"
    assert run.record("weather")["protocol"] == "2025-11-25"
    assert run.value("sum") == {"total": run.value("weather", "temperature") + 1}
    assert next(tmp_path.glob("*.png")).read_bytes().startswith(b"\x89PNG")
    assert run.value("resource").startswith("Resource 1")


def test_server_everything_gets_its_question_answered(everything):
    result = MCPHook(everything).call_tool("trigger-elicitation-request", answers={"name": "Ada"})
    assert "Name: Ada" in result.text


def test_server_started_through_npx_leaves_no_process(connect):
    conn = connect(
        command="npx", args="--no-install mcp-server-everything stdio", env=NODE_ENV, cwd=str(PEERS)
    )
    before = set(psutil.Process().children(recursive=True))
    with MCPHook(conn).session() as session:
        assert session.call_tool("echo", {"message": "hi"}).value == "Echo: hi"
        started = set(psutil.Process().children(recursive=True)) - before
    assert len(started) >= 3
    _, alive = psutil.wait_procs(started, timeout=5)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_git_log_becomes_records(run_dag, connect, tmp_path):
    git = ["git", "-C", tmp_path, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    for message in ("first", "second"):
        subprocess.run([*git, "commit", "--quiet", "--allow-empty", "-m", message], check=True)
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    with new_dag(default_args={"mcp_conn_id": connect(command=program("git/bin/mcp-server-git"))}) as dag:
        log = MCPToolOperator(
            task_id="log",
            tool="git_log",
            arguments={"repo_path": tmp_path, "max_count": "5"},
            parser=parsers.Regex(r"Commit: '?(?P<sha>\w{40})", many=True),
            select="{count: length(@), newest: [0].sha}",
        )
        MCPToolOperator(
            task_id="show",
            tool="git_show",
            arguments={"repo_path": tmp_path, "revision": log.output["newest"]},
        )
    run = run_dag(dag)
    assert run.value("log") == {"count": 2, "newest": head}
    assert "second" in run.value("show")
