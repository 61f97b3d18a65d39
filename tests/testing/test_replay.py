import itertools
import json
import subprocess
import sys

import pytest
from airflow.sdk.log import mask_secret

from airflow_provider_mcp import MCPExtractOperator, MCPHook, MCPToolOperator, testing
from airflow_provider_mcp.exceptions import MCPConfigError, MCPProtocolError, MCPToolError
from tests.dag_runs import new_dag
from tests.servers.issues import BY_CURSOR, Issues
from tests.servers.jobs import FORMS, Jobs
from tests.servers.scripted import structured, text


@pytest.fixture
def path(tmp_path):
    return tmp_path / "recordings" / "calls.json"


def test_dag_is_replayed_without_its_server(run_dag, conn, server, path):
    issues = Issues(server, 120)
    with new_dag(default_args={"mcp_conn_id": conn}) as dag:
        rows = MCPExtractOperator(task_id="rows", tool="list_issues", rows="issues", paging=BY_CURSOR)
        rows >> MCPToolOperator(task_id="write", tool="write", arguments={"note": "é"})
    with testing.recording(conn, path, record=True):
        assert run_dag(dag).state == "success"
    requests = len(server.requests)
    with testing.recording(conn, path):
        run = run_dag(dag)
    assert (run.value("rows"), run.value("write")) == (issues.rows, {"note": "é"})
    assert len(server.requests) == requests
    assert list(path.parent.iterdir()) == [path]
    assert '"note": "é"' in path.read_text()


@pytest.mark.parametrize("form", FORMS)
def test_deferred_job_is_replayed(run_dag, conn, server, path, form):
    jobs = Jobs(server, form)
    with new_dag() as dag:
        MCPToolOperator(
            task_id="t", mcp_conn_id=conn, tool="long", arguments={"n": 1}, deferrable=True, **jobs.options
        )
    with testing.recording(conn, path, record=True):
        recorded = run_dag(dag)
    with testing.recording(conn, path):
        replayed = run_dag(dag)
    assert (recorded.state, replayed.state) == ("success", "success")
    assert recorded.value("t") == replayed.value("t")


def test_repeated_calls_come_in_order_and_no_more_often(conn, server, path):
    numbers, hook = itertools.count(), MCPHook(conn)
    server.add_tool("next", lambda _: structured(next(numbers)))
    with testing.recording(conn, path, record=True):
        for arguments in ({"a": 1, "b": 2}, {"a": True}, {"a": 1, "b": 2}, {"a": 1}):
            hook.call_tool("next", arguments)
    with testing.recording(conn, path):
        given = ({"a": 1}, {"b": 2, "a": 1}, {"a": 1, "b": 2}, {"a": True})
        assert [hook.call_tool("next", arguments).value for arguments in given] == [3, 0, 2, 1]
        with pytest.raises(MCPConfigError, match="only 2 times, and it came once more"):
            hook.call_tool("next", {"a": 1, "b": 2})


@pytest.mark.parametrize("name", ["page", "pageToken", "next_token", "token", "text"])
def test_other_page_is_an_error_that_shows_the_nearest(conn, path, name):
    hook = MCPHook(conn)
    with testing.recording(conn, path, record=True):
        hook.call_tool("read", {"repo": "b", name: "other"})
        hook.call_tool("read", {"repo": "a", name: "***"})
        hook.call_tool("read", {"repo": "a", name: "second"})
    with testing.recording(conn, path):
        nearest = f'The nearest has .*"second".* differs in {name!r}'
        with pytest.raises(MCPConfigError, match=nearest):
            hook.call_tool("read", {"repo": "a", name: "secondly"})
        with pytest.raises(MCPConfigError, match="has no call of it, but of: read"):
            hook.call_tool("write")


def test_errors_resources_and_prompts_are_replayed(conn, server, path):
    server.add_tool("fail", lambda _: text("full") | {"isError": True})
    server.methods["resources/read"] = lambda _: {"contents": [{"uri": "a://b", "text": "hi"}]}
    server.methods["prompts/list"] = lambda _: {"prompts": [{"name": "p"}]}
    server.script("tools/call", lambda request: request.fail(-32603, "broke"))
    hook = MCPHook(conn)
    for record in (True, False):
        with testing.recording(conn, path, record=record):
            with pytest.raises(MCPProtocolError, match="-32603: broke"):
                hook.call_tool("write")
            with pytest.raises(MCPToolError, match="full"):
                hook.call_tool("fail")
            assert (hook.read_resource("a://b").value, hook.list_prompts()) == ("hi", [{"name": "p"}])
    assert server.executions == {"fail": 1}


def test_file_has_no_secret_and_replays_with_others(connect, server, path):
    conn = connect(f"{server.url}?key=url-key-123456", password="conn-password-1")
    mask_secret("from-a-variable-7")
    tokens = iter(["handed-out-111111", "handed-out-222222"])
    server.add_tool("login", lambda given: text(json.dumps({"access_token": next(tokens), "echo": given})))
    server.add_tool("me", lambda given: text(f"{given['token'][-1]} conn-password-1 url-key-123456"))

    def use(password, note):
        hook = MCPHook(conn)
        logins = [hook.call_tool("login", {"password": password, "note": note}).value for _ in range(2)]
        order = logins if password.startswith("open") else logins[::-1]
        return [hook.call_tool("me", {"token": login["access_token"]}).value[0] for login in order]

    with testing.recording(conn, path, record=True):
        assert use('open "sesame"', "key from-a-variable-7") == ["1", "2"]
    for secret in ("url-key", "conn-password", "from-a-variable", "handed-out", "sesame", "127.0.0.1"):
        assert secret not in path.read_text()
    with testing.recording(conn, path):
        assert use("dummy", "key dummy") == ["2", "1"]


def test_child_process_is_recorded(sdk, path):
    code = f"from airflow_provider_mcp import MCPHook; MCPHook({sdk!r}).call_tool('say', {{'text': 'hi'}})"
    with testing.recording(sdk, path, record=True):
        subprocess.run([sys.executable, "-c", code], check=True)
    with testing.recording("not_defined", path):
        assert MCPHook("not_defined").call_tool("say", {"text": "hi"}).value == "hi"


def test_failed_or_empty_recording_leaves_the_file(conn, path):
    path.parent.mkdir()
    path.write_text("old")
    with pytest.raises(MCPConfigError, match="No answer came"), testing.recording(conn, path, record=True):
        pass
    with pytest.raises(KeyError), testing.recording(conn, path, record=True):
        MCPHook(conn).call_tool("read").value["missing"]
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "cannot be read.*record=True"),
        ("", "is no recording"),
        ("[]", "is no recording"),
        ('{"tools": []}', "lacks 'recording_version'"),
        ('{"recording_version": 2}', "Upgrade"),
    ],
)
def test_bad_file_is_named(tmp_path, content, said):
    if content is not None:
        (tmp_path / "r.json").write_text(content)
    with pytest.raises(MCPConfigError, match=said):
        testing.recording("any", tmp_path / "r.json")
