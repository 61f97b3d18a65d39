"""Watches on servers that others wrote."""

import re
import sys
from pathlib import Path

import psutil
import pytest

from airflow_provider_mcp import MCPHook, MCPWatch, parsers
from demo.processes import ROOT, Service, free_port, wait_for
from tests.dag_runs import new_dag
from tests.peers.programs import NODE_ENV, node_program
from tests.watch.watching import Watching

pytestmark = pytest.mark.usefixtures("run_dag")

# No test lasts until the second poll, so only a subscription can make the watch look again.
NEVER = 3600


def changes(run_dag, watch):
    with new_dag(watch.name) as dag:
        watch.changes()
    run = run_dag(dag)
    assert run.state == "success"
    return run


@pytest.mark.parametrize("folders", [[], ["done"]], ids=["empty", "with a folder"])
def test_new_file_in_a_folder_by_the_recipe_of_the_docs(run_dag, connect, tmp_path, folders):
    for name in folders:
        (tmp_path / name).mkdir()
    (recipe,) = re.findall(r'`(tool="list_directory".*?)`', (ROOT / "docs" / "watching.md").read_text())
    options = eval(f"dict({recipe.replace('/inbox', str(tmp_path))})", {"parsers": parsers})
    conn = connect(command=node_program("mcp-server-filesystem"), args=[str(tmp_path)], env=NODE_ENV)
    watch = MCPWatch(conn, name=f"inbox{len(folders)}", poll_interval=0.1, **options)
    before = set(psutil.Process().children(recursive=True))
    with Watching(watch) as watching:
        assert watching.state.status().error is None
        started = set(psutil.Process().children(recursive=True)) - before
        (tmp_path / "a report.csv").touch()
        assert watching.wait_for_events(1) == ["change"]
    assert started
    wait_for(lambda: not any(process.is_running() for process in started), "the server to end")
    assert changes(run_dag, watch).value("changes") == [{"name": "a report.csv"}]
    (tmp_path / "new folder").mkdir()
    (tmp_path / "2026").touch()
    assert changes(run_dag, watch).value("changes") == [{"name": "2026"}]


def test_subscription_of_the_sdk_without_a_session(run_dag, connect, tmp_path):
    port = free_port()
    command = [sys.executable, Path(__file__).with_name("notes_server.py"), str(port)]
    with Service(command, tmp_path / "server.log") as server:
        server.wait_for_port(port)
        conn = connect(f"http://127.0.0.1:{port}/mcp")
        watch = MCPWatch(conn, name="note", uri="note://latest", poll_interval=NEVER)
        with Watching(watch) as watching, MCPHook(conn).session() as session:

            def has_heard():
                # Again and again, since the server does not show when the subscription begins.
                session.call_tool("write", {"text": "second"})
                return watching.reasons

            assert wait_for(has_heard, "the wake-up", 30) == ["change"]
        run = changes(run_dag, watch)
    assert (run.value("changes"), run.record("changes")["protocol"]) == ("second", "2026-07-28")


@pytest.mark.parametrize("transport", ["http", "sse", "stdio"])
def test_subscription_of_server_everything_in_a_session(run_dag, connect, request, transport):
    if transport == "stdio":
        conn = connect(command=node_program("mcp-server-everything"), args="stdio", env=NODE_ENV)
    else:
        conn = connect(
            request.getfixturevalue("everything_url" if transport == "http" else "everything_sse_url")
        )
    # Its text holds the time of day.
    watch = MCPWatch(
        conn, name=f"clock_{transport}", uri="demo://resource/dynamic/text/1", poll_interval=NEVER
    )
    with Watching(watch) as watching:
        # The server sends updates only to the session that asks for them.
        watching.on_its_session(lambda session: session.call_tool("toggle-subscriber-updates"))
        assert watching.wait_for_events(1)[0] == "change"
    assert changes(run_dag, watch).record("changes")["protocol"] == "2025-11-25"
