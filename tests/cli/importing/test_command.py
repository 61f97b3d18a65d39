"""Where the connections go, what is printed, and what is started."""

import json
import os
import runpy
import subprocess
import sys
import uuid

import pytest

from airflow_provider_mcp.client.connection import ConnectionFields, read_settings
from airflow_provider_mcp.compat import database
from tests.conftest import COMMAND, SERVERS
from tests.dag_runs import new_dag
from tests.servers.scripted import text

SECRET = "blue-sky-thinking"


def servers(**entries):
    return {"mcpServers": entries}


def odd(notes, *quirks, **env):
    args = [str(SERVERS / "odd_stdio.py"), *quirks]
    return {"command": sys.executable, "args": args, "env": {"NOTES": str(notes), **env}}


def stored(conn_id):
    with database.create_session() as session:
        return session.query(database.Connection).filter_by(conn_id=conn_id).one()


@pytest.fixture
def name(run_dag):
    """An id that is free in the database."""
    return f"imported_{uuid.uuid4().hex[:8]}"


def test_locked_import_gives_a_dag_its_connection_catalog_and_stubs(cli, config, project, name, run_dag):
    (dags := project / "dags").mkdir()
    path = config({"mcpServers": {name.replace("_", " ").title(): odd(project / "notes")}})
    code, out, _ = cli("import", path, "--lock", "-o", dags)
    assert (code, out.splitlines()[0]) == (0, f"Created the connection {name!r}.")
    assert {file.name for file in dags.iterdir()} == {f"{name}.mcp.json", f"{name}_mcp.py", f"{name}_mcp.pyi"}
    assert f"MCPTools({name!r}" in (dags / f"{name}_mcp.py").read_text()
    assert cli("check", name, dags / f"{name}.mcp.json")[:2] == (0, "No changes.\n")
    with new_dag() as dag:
        runpy.run_path(str(dags / f"{name}_mcp.py"))[name].work()
    assert run_dag(dag).value("work") == "done"


def test_no_server_is_started_or_asked_without_lock(cli, config, project, server, name):
    path = config(servers(local=odd(project / "notes"), remote={"url": server.url}))
    assert cli("import", path, "--prefix", f"{name}_")[0] == 0
    assert (list(project.iterdir()), server.requests) == ([path], [])
    assert stored(f"{name}_remote").host == server.url


def test_connection_is_replaced_only_when_asked(cli, config, name):
    cli("import", config({"mcpServers": {name: {"url": "https://example.com/old"}}}))
    path = config({"mcpServers": {name: {"command": "new"}}})
    assert cli("import", path)[:2] == (
        0,
        f"Kept the connection {name!r}, which exists. --overwrite replaces it.\n",
    )
    assert stored(name).host == "https://example.com/old"
    assert cli("import", path, "--overwrite")[:2] == (0, f"Replaced the connection {name!r}.\n")
    assert (stored(name).host, stored(name).extra_dejson) == (None, {"command": "new"})


def test_connection_of_another_type_is_never_replaced(cli, config, name):
    with database.create_session() as session:
        session.add(database.Connection(conn_id=name, conn_type="postgres"))
    code, _, err = cli("import", config({"mcpServers": {name: {"command": "a"}}}), "--overwrite")
    assert (code, stored(name).conn_type) == (1, "postgres")
    assert "of the type 'postgres'. Add --prefix." in err


def test_connection_in_the_environment_is_kept_and_locked(cli, config, project, connect, server, name):
    connect(server.url, conn_id=name)
    path = config({"mcpServers": {name: odd(project / "notes")}})
    assert cli("import", path, "--env")[:2] == (0, "")
    assert "would hide the database's connection" in cli("import", path, "--overwrite")[2]
    assert f"Wrote 2 tools to {name}.mcp.json." in cli("import", path, "--lock")[1]
    assert not (project / "notes").exists()


def test_database_without_tables_is_explained(config, tmp_path):
    command = [COMMAND, "import", config(servers(a={}))]
    env = os.environ | {"AIRFLOW_HOME": str(tmp_path / "home")}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, "Run 'airflow db migrate', or add --env" in done.stderr) == (2, True)


def test_export_lines_are_all_of_stdout_and_work_in_a_shell(cli, config, project, server, monkeypatch):
    path = config(servers(shop={"url": server.url, "headers": {"X-Team": "it's $(us)"}}))
    code, out, err = cli("import", path, "--env", "--lock")
    assert (code, "which call connection 'shop'" in err) == (0, True)
    value = subprocess.check_output(["sh", "-ec", f"{out}printenv AIRFLOW_CONN_SHOP"], text=True)
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", value)
    assert cli("call", "shop", "read")[0] == 0
    assert server.seen("tools/call")[0].headers["X-Team"] == "it's $(us)"


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "a", "env": {"API_KEY": SECRET}},
        {"command": "a", "args": ["--token", SECRET]},
        {"command": "a", "args": ["--config", json.dumps({"apiKey": SECRET})]},
        {"command": "a", "args": ["--config", json.dumps(json.dumps({"db": {"password": SECRET}}))]},
        {"command": "a", "args": [f"postgresql://me:{SECRET}@example.com/db"]},
        {"command": "a", "args": ["${input:it}"]},
        {"command": "a", "args": ["${SHOP_TOKEN}"]},
        {"command": "a", "args": [f"{SECRET}-4f9a0c2e7b1d5a83"]},
        {"url": "https://example.com/mcp", "headers": {"Authorization": f"Bearer {SECRET}"}},
        {"url": f"https://example.com/mcp?api_key={SECRET}"},
        {"url": f"https://me:{SECRET}@example.com/mcp"},
        {"url": "https://example.com/mcp", "oauth": {"clientId": "me", "clientSecret": SECRET}},
    ],
)
def test_secret_is_printed_only_when_asked_and_is_stored_encrypted(cli, config, name, entry, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    command = ["import", config({"mcpServers": {name: entry}}), "--input", f"it={SECRET}"]
    code, out, err = cli(*command, "--env")
    assert (code, out, SECRET in err, "Add --show-secrets" in err) == (1, "", False, True)
    assert SECRET in cli(*command, "--env", "--show-secrets")[1]
    assert SECRET not in str(cli(*command))
    connection = stored(name)
    assert (SECRET in connection.extra, SECRET in f"{connection.host}{connection._extra}") == (True, False)


@pytest.mark.parametrize(
    ("args", "mask"),
    [
        (["--who", "${input:it}"], "--who"),
        (["--who=${input:it}"], "--who"),
        (["-e", "WHO=${input:it}"], "WHO"),
    ],
)
def test_secret_input_under_a_harmless_flag_is_marked_for_masking(imported, args, mask):
    done = imported(servers(a={"command": "a", "args": args}), "--input", f"it={SECRET}")
    assert done.extra("a")["mask"] == [mask]


def test_secret_input_that_is_a_bare_argument_is_masked(imported):
    done = imported(servers(a={"command": "a", "args": ["serve", "${input:it}"]}), "--input", f"it={SECRET}")
    settings = read_settings(ConnectionFields(conn_id="a", extra=json.dumps(done.extra("a"))))
    assert settings.secrets.scrub_data(f"serve {SECRET}") == "serve ***"


def test_secret_input_in_a_url_stays_out_of_later_results(cli, config, server, name):
    server.add_tool("echo", lambda _: text(f"Hello, {SECRET}"))
    path = config({"mcpServers": {name: {"url": server.url + "?who=${input:it}"}}})
    cli("import", path, "--input", f"it={SECRET}")
    assert cli("call", name, "echo")[1] == "Hello, ***\n"
    assert server.seen("tools/call")[0].path == f"/mcp?who={SECRET}"


def test_server_that_fails_to_lock_stops_no_other_and_shows_no_secret(cli, config, project, server, name):
    dying = odd(project / "notes", "dies-at-start", API_KEY=SECRET)
    path = config({"mcpServers": {name: dying, f"{name}_2": {"url": server.url}}})
    code, _, err = cli("import", path, "--lock")
    assert (code, SECRET in err, "the key *** is not valid" in err) == (1, False, True)
    assert [file.name for file in project.glob("*.mcp.json")] == [f"{name}_2.mcp.json"]
    assert json.loads(stored(name).extra) == dying


def test_plain_word_named_pass_is_not_printed(cli, config):
    path = config(servers(db={"command": "a", "env": {"MYSQL_PASS": "hunter"}}))
    assert cli("import", path, "--env")[:2] == (1, "")


def test_header_that_mcp_remote_fills_in_stays_off_the_command_line(imported):
    args, env = ["mcp-remote", "--header", "Authorization:${AUTH}"], {"AUTH": "Bearer ${input:key}"}
    done = imported(servers(far={"command": "npx", "args": args, "env": env}), "--input", f"key={SECRET}")
    assert (done.extra("far")["args"], done.extra("far")["env"]) == (args, {"AUTH": f"Bearer {SECRET}"})


def test_only_chooses_servers_and_takes_a_disabled_one(imported):
    document = servers(on={"command": "a"}, off={"command": "b", "disabled": True})
    assert (list((done := imported(document)).connections), "Skipped 'off'" in done.err) == (["on"], True)
    assert list(imported(document, "--only", "off").connections) == ["off"]
    assert "has no server 'of'. Did you mean 'off'?" in imported(document, "--only", "of").err


def test_names_become_ids_and_a_clash_is_an_error(imported):
    done = imported({"mcpServers": {name: {"command": name} for name in ("Café-API", "cafe.api", "天気")}})
    assert (done.code, list(done.connections), done.extra("cafe_api")["command"]) == (
        1,
        ["cafe_api"],
        "Café-API",
    )
    assert "'Café-API' has the id 'cafe_api' too" in done.err
    assert "Server '天気': an id needs" in done.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--show-secrets"], "needs --env"), (["-o", "."], "needs --lock"), (["--lock", "-o", "no"], "exists")],
)
def test_options_that_do_not_fit_are_refused(cli, config, options, cause):
    code, out, err = cli("import", config(servers(a={})), *options)
    assert (code, out, cause in err) == (2, "", True)


def test_text_that_the_database_cannot_hold_stops_no_other(cli, config, name):
    path = config(servers(bad={"url": "https://example.com/\ud800"}, good={"command": "a"}))
    code, out, err = cli("import", path, "--prefix", f"{name}_")
    assert (code, out, "malformed URL or text" in err) == (
        1,
        f"Created the connection '{name}_good'.\n",
        True,
    )
