import json
import subprocess

import pytest

from demo.local_airflow import AIRFLOW
from demo.processes import free_port
from tests.conftest import COMMAND
from tests.schema.helpers import STRING, object_of


def test_tools_shows_signatures_or_json(cli, sdk):
    code, out, _ = cli("tools", sdk)
    assert code == 0
    assert any(line.split()[:4] == ["add", "a:", "integer", "read-only"] for line in out.splitlines())
    assert "temperature" in cli("tools", sdk, "get_weather")[1]
    assert json.loads(cli("tools", sdk, "add", "--json")[1])["inputSchema"]["required"] == ["a", "b"]


@pytest.mark.parametrize(
    ("words", "result"),
    [
        (["add", "a=1", "b:=2"], "3"),
        (["get_weather", "--select", "temperature", "city=Oslo"], "72"),
        (["say", "text=It is 72°F", "--template", "{degrees:d}°F", "--select", "degrees"], "72"),
        (["say", "text=a;b\n1;2", "--parser", "Table", "--type", "b=int", "--select", "[0].b"], "2"),
        (["order", "item=tea", "--answer", "approver=Ada", "--select", "approver"], "Ada"),
    ],
)
def test_call_prints_the_result_alone_on_stdout(cli, sdk_url, words, result):
    code, out, err = cli("call", f"{sdk_url}/mcp", *words)
    assert (code, out) == (0, result + "\n")
    assert "Calling tool" in err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["add", "a=one", "b=2"], "argument 'a' must be an integer, got 'one'."),
        (["add", "a"], "Word 1 is not name=value."),
        (["ad"], "Did you mean 'add'?"),
        (["refuse"], "no such table: orders"),
        (["add", "a=1", "b=2", "--select", "a["], "is not valid JMESPath"),
    ],
)
def test_failure_is_a_message_and_an_exit_code(cli, sdk, words, cause):
    code, out, err = cli("call", sdk, *words)
    assert (code, out) == (2, "")
    assert cause in err
    assert "Traceback" not in err


def test_installed_command_finds_a_connection_in_the_database(run_dag, sdk_url):
    connection = json.dumps({"conn_type": "mcp_server", "host": f"{sdk_url}/mcp"})
    add = [*AIRFLOW, "connections", "add", "stored", "--conn-json", connection]
    subprocess.run(add, check=True, capture_output=True)
    command = [COMMAND, "call", "stored", "add", "a=1", "b=2"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "3\n"


def test_catalog_is_sorted_versioned_and_holds_no_secret(cli, connect, server, tmp_path):
    server.add_tool("a", description="Your key is s3cret-s3cret.")
    conn, path = connect(server.url, password="s3cret-s3cret"), tmp_path / "c.json"
    cli("lock", conn, "-o", path)
    first = path.read_text()
    server.tools = dict(reversed(server.tools.items()))
    cli("lock", conn, "-o", path)
    assert path.read_text() == first
    assert json.loads(first)["catalog_version"] == 1
    assert [tool["name"] for tool in json.loads(first)["tools"]] == ["a", "read", "write"]
    assert "s3cret" not in first
    assert server.origin not in first


def test_failed_lock_leaves_the_old_catalog(cli, tmp_path, quick_retries):
    (tmp_path / "c.json").write_text("old")
    assert cli("lock", f"http://127.0.0.1:{free_port()}/mcp", "-o", tmp_path / "c.json")[0] == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_lock_does_not_take_a_missing_folder_for_a_file(cli, conn, tmp_path):
    code, _, err = cli("lock", conn, "-o", f"{tmp_path}/new/")
    assert (code, list(tmp_path.iterdir())) == (2, [])
    assert f"new/{conn}.mcp.json cannot be written: No such file or directory" in err


def test_check_fails_only_for_breaking_changes(cli, conn, server, tmp_path):
    path = tmp_path / "c.json"
    cli("lock", conn, "-o", path)
    assert cli("check", conn, path)[:2] == (0, "No changes.\n")
    server.add_tool("new")
    assert cli("check", conn, path)[:2] == (0, "harmless  new: the tool is new\n0 breaking, 1 harmless.\n")
    server.add_tool("write", schema=object_of({"id": STRING}, required=["id"]))
    del server.tools["read"]
    code, out, _ = cli("check", conn, path)
    assert code == 1
    assert "BREAKING  read: the tool is gone\nBREAKING  write: argument 'id' is new and required" in out
