import runpy

import pytest

from airflow_provider_mcp import jinja
from tests.dag_runs import new_dag
from tests.schema.helpers import INTEGER, STRING, object_of


@pytest.fixture
def catalog(tmp_path):
    return tmp_path / "git.mcp.json"


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def imported(catalog):
    return runpy.run_path(str(catalog.with_name("git_mcp.py")))["git"]


def test_dag_calls_the_server_through_the_module(cli, conn, server, catalog, run_dag):
    server.add_tool("log", schema=object_of({"count": INTEGER}))
    code, out, _ = cli("lock", conn, "-o", catalog)
    assert (code, out.endswith("In a DAG: from git_mcp import git\n")) == (0, True)
    with new_dag(params={"n": 3}) as dag:
        imported(catalog).log(count=jinja("{{ params.n }}"))
    run_dag(dag)
    assert server.calls == [("log", {"count": 3})]


def test_stubs_do_not_depend_on_the_servers_order_and_hold_no_secret(cli, connect, server, catalog):
    conn = connect(server.url, password="s3cret-s3cret")
    server.add_tool("a", schema=object_of({"x": STRING, "y": INTEGER}), description="Use s3cret-s3cret.")
    cli("lock", conn, "-o", catalog, "--stubs")
    first = files(catalog.parent)
    server.add_tool("a", schema=object_of({"y": INTEGER, "x": STRING}), description="Use s3cret-s3cret.")
    server.tools = dict(reversed(server.tools.items()))
    cli("lock", conn, "-o", catalog, "--stubs")
    assert files(catalog.parent) == first
    assert b"s3cret" not in first["git_mcp.pyi"]


def test_plain_lock_renews_stubs_and_keeps_their_connection(cli, conn, connect, server, catalog):
    cli("lock", conn, "-o", catalog, "--stubs")
    server.add_tool("fresh")
    assert "git_mcp.pyi" in cli("lock", connect(server.url), "-o", catalog)[1]
    assert "    fresh: " in catalog.with_name("git_mcp.pyi").read_text()
    assert f"on connection {conn!r}" in repr(imported(catalog).fresh)


def test_stubs_call_another_connection_when_asked(cli, conn, connect, server, catalog):
    cli("lock", conn, "-o", catalog)
    cli("lock", other := connect(server.url), "-o", catalog, "--stubs")
    assert f"on connection {other!r}" in repr(imported(catalog).read)


def test_no_stubs_writes_only_the_catalog(cli, conn, catalog):
    assert cli("lock", conn, "-o", catalog, "--no-stubs")[0] == 0
    assert list(files(catalog.parent)) == [catalog.name]


def test_stubs_from_a_url_call_the_connection_with_the_catalogs_name(cli, server, catalog):
    assert "connection 'git'" in cli("lock", server.url, "-o", catalog, "--stubs")[1]
    assert "on connection 'git'" in repr(imported(catalog).read)


@pytest.mark.parametrize("name", ["git_mcp.py", "git_mcp.pyi", "git_mcp/__init__.py"])
def test_users_file_is_never_overwritten(cli, conn, catalog, name):
    (mine := catalog.parent / name).parent.mkdir(exist_ok=True)
    mine.write_text("mine = 1\n")
    code, _, err = cli("lock", conn, "-o", catalog)
    assert (code, catalog.exists()) == (2, False)
    assert f"{mine} is in the way" in err
    assert cli("lock", conn, "-o", catalog, "--no-stubs")[0] == 0
    assert cli("check", conn, catalog)[:2] == (0, "No changes.\n")
    assert [file.read_text() for file in catalog.parent.rglob("*.py*")] == ["mine = 1\n"]


def test_stubs_of_another_catalog_are_left_alone(cli, conn, catalog):
    cli("lock", conn, "-o", catalog, "--stubs")
    before = files(catalog.parent)
    assert cli("lock", conn, "-o", catalog.with_name("git.json"), "--stubs")[0] == 2
    assert files(catalog.parent) == before


@pytest.mark.parametrize("name", ["git_mcp.py", "git_mcp.pyi"])
@pytest.mark.parametrize("fate", ["old", "deleted"])
def test_check_fails_for_stale_stubs_until_the_next_lock(cli, conn, server, catalog, name, fate):
    cli("lock", conn, "-o", catalog, "--stubs")
    old = (file := catalog.with_name(name)).read_text()
    server.add_tool("fresh")
    cli("lock", conn, "-o", catalog)
    file.write_text(old) if fate == "old" else file.unlink()
    code, out, _ = cli("check", conn, catalog)
    assert (code, f"The stubs are stale: {file} " in out) == (1, True)
    cli("lock", conn, "-o", catalog)
    assert cli("check", conn, catalog)[:2] == (0, "No changes.\n")


def test_formatter_does_not_make_stubs_stale(cli, conn, catalog):
    cli("lock", conn, "-o", catalog, "--stubs")
    for file in catalog.parent.iterdir():
        licence = "# A licence.\n" * (file != catalog)
        file.write_text(licence + file.read_text().replace("  ", "\t"), newline="\r\n")
    assert cli("check", conn, catalog)[:2] == (0, "No changes.\n")


def test_stubs_of_a_newer_release_are_not_replaced(cli, conn, catalog):
    cli("lock", conn, "-o", catalog, "--stubs")
    file = catalog.with_name("git_mcp.pyi")
    file.write_text(newer := file.read_text().replace('"version": 1', '"version": 99'))
    code, _, err = cli("lock", conn, "-o", catalog)
    assert (code, "Upgrade airflow-provider-mcp" in err, file.read_text()) == (2, True, newer)


def test_output_may_be_a_folder(cli, conn, tmp_path):
    assert cli("lock", conn, "-o", tmp_path)[0] == 0
    assert (tmp_path / f"{conn}.mcp.json").exists()
