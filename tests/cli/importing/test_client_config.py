"""The configs of Claude, Cursor and VS Code. No server is started or asked here."""

from pathlib import Path

import pytest

CLAUDE_DESKTOP = """{
  "globalShortcut": "",
  "mcpServers": {
    "filesystem": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", "/srv/docs"]},
    "Brave Search": {"command": "npx", "args": ["-y", "brave"], "env": {"BRAVE_API_KEY": "it's $HOME"}}
  }
}"""
VS_CODE = """// Servers of this project
{
  "inputs": [
    {"type": "promptString", "id": "key", "description": "Weather key", "password": true},
    {"type": "pickString", "id": "region", "options": ["eu", {"value": "us"}], "default": "eu"},
  ],
  "servers": {
    /* The URL's two slashes are no comment. */
    "weather": {
      "type": "http",
      "url": "https://${input:region}.example.com/mcp",
      "headers": {"X-Who": "${input:key}"},
    },
    "db": {"type": "stdio", "command": "db", "args": ["${workspaceFolder}${/}app.db"], "dev": {"watch": "*"}},
  },
}"""


def one(**entry):
    return {"mcpServers": {"one": entry}}


def test_claude_desktop(imported):
    done = imported(CLAUDE_DESKTOP)
    assert (done.code, done.err) == (0, "")
    assert done.connections["filesystem"] == {
        "conn_type": "mcp_server",
        "extra": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", "/srv/docs"]},
    }
    assert done.extra("brave_search")["env"] == {"BRAVE_API_KEY": "it's $HOME"}


def test_claude_code_expands_variables_once_and_takes_defaults(imported, monkeypatch):
    monkeypatch.setenv("TEAM", "${HOME}")
    entry = one(type="sse", url="${NOT_SET:-https://example.com}/sse", headers={"X-Team": "${TEAM}"})
    connection = imported(entry, name=".mcp.json").connections["one"]
    assert connection["host"] == "https://example.com/sse"
    assert (connection["extra"]["transport"], connection["extra"]["headers"]) == (
        "sse",
        {"X-Team": "${HOME}"},
    )


def test_claude_codes_own_file_gives_the_users_servers_and_this_projects(imported, project):
    history = [{"display": "some words " * 10, "pastedContents": {}}] * 20_000
    settings = {
        "mcpServers": {"time": {"command": "time"}, "git": {"command": "everywhere"}},
        "projects": {
            str(project): {"history": history, "mcpServers": {"git": {"type": "stdio", "command": "here"}}},
            "/srv/shop": {"mcpServers": {"shop": {"command": "shop"}}},
            "/srv/blog": {"mcpServers": {}},
        },
    }
    done = imported(settings, name="../.claude.json")
    assert {name: done.extra(name)["command"] for name in done.connections} == {"time": "time", "git": "here"}
    assert done.err == "The project '/srv/shop' has servers of its own. Run this there to import them.\n"


def test_cursor(imported, config, project, monkeypatch):
    monkeypatch.setenv("LEVEL", "debug")
    config("# Local\nexport MODE='fast'\nLEVEL=info\n", "app/.env")
    config("", "app/server.py")
    local = {
        "command": "python",
        "args": ["server.py", "${userHome}", "${workspaceFolderBasename}"],
        "env": {"LEVEL": "${env:LEVEL}"},
        "envFile": ".env",
    }
    remote = {"url": "https://example.com/mcp", "auth": {"CLIENT_ID": "me", "scopes": ["read"]}}
    done = imported({"mcpServers": {"local": local, "remote": remote}}, name="app/.cursor/mcp.json")
    assert done.extra("local") == {
        "command": "python",
        "args": ["server.py", str(Path.home()), "app"],
        "env": {"MODE": "fast", "LEVEL": "debug"},
        "cwd": str(project / "app"),
    }
    assert done.extra("remote")["oauth"] == {
        "grant": "authorization_code",
        "client_id": "me",
        "scope": ["read"],
    }
    assert "airflow-mcp login remote" in done.err


def test_vs_code_with_comments_and_inputs(imported, project):
    done = imported(VS_CODE, "--input", "key=blue-sky", name="app/.vscode/mcp.json")
    assert done.connections["weather"]["host"] == "https://eu.example.com/mcp"
    assert done.extra("weather") == {"transport": "http", "headers": {"X-Who": "blue-sky"}, "mask": ["X-Who"]}
    assert done.extra("db") == {"command": "db", "args": [f"{project}/app/app.db"]}
    assert done.err == "Server 'db': These settings are not imported: 'dev'.\n"


def test_vs_codes_settings_with_a_byte_order_mark(imported):
    done = imported('\ufeff{"editor.tabSize": 2, "mcp": {"servers": {"a": {"command": "a"}}}}')
    assert done.extra("a") == {"command": "a"}


def test_input_must_be_one_of_its_options(imported):
    done = imported(VS_CODE, "--input", "key=k", "--input", "region=asia")
    assert (done.code, list(done.connections)) == (1, ["db"])
    assert "the input 'region' must be one of eu, us." in done.err


def test_misspelt_input_is_pointed_out(imported):
    err = imported(VS_CODE, "--input", "key=k", "--input", "regoin=us").err
    assert (err.count("--input"), "no new connection uses --input regoin." in err) == (1, True)


def test_all_that_is_missing_is_named_at_once_and_can_be_given(imported):
    entry = one(command="a", args=["${input:key}", "${env:NOT_SET}"])
    entry["inputs"] = [{"id": "key", "description": "The key"}]
    assert "needs the input 'key' (The key) and the environment variable NOT_SET." in imported(entry).err
    assert imported(entry, "--input", "key=1", "--input", "NOT_SET=2").extra("one")["args"] == ["1", "2"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (None, "must be an object with a 'command' or a 'url'"),
        ({"type": "http"}, "neither a 'command' nor a 'url'"),
        ({"type": "ws", "url": "ws://example.com"}, "'type' must be http, sse or stdio, got 'ws'"),
        ({"url": "https://[example.com"}, "not a valid URL"),
        ({"command": "a", "env": ["A=b"]}, "'env' must be a JSON object"),
        ({"command": "a", "envFile": "none.env"}, "none.env cannot be read"),
        ({"command": "${config:python.path}"}, "${config...} is not known here"),
    ],
)
def test_bad_entry_is_named_and_stops_no_other(imported, entry, cause):
    done = imported({"mcpServers": {"bad": entry, "good": {"command": "a"}}})
    assert (done.code, list(done.connections)) == (1, ["good"])
    assert done.err.startswith("Error: Server 'bad': ")
    assert cause in done.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"mcpServers": {\n"a": {"command": "a"}\n"b": {}}}', "is not valid JSON: line 3"),
        ("", "is not valid JSON"),
        ("[" * 5000, "is not valid JSON"),
        ('{"mcpServers": {"a": {}, "a": {}}}', "the key 'a' occurs twice"),
        ('{"mcpServers": {"a": {}, "a": {},}}', "the key 'a' occurs twice"),
        ('{"history": "' + "x" * 250_000 + '",}', "trailing commas are read up to 250,000 characters"),
        ('{"mcpServers": {}}', "names no server"),
        ("[]", "names no server"),
    ],
    ids=lambda value: value[:30],
)
def test_unusable_file_is_explained(imported, text, cause):
    done = imported(text)
    assert (done.code, done.connections) == (2, {})
    assert cause in done.err


def test_missing_file_is_explained(cli, project):
    assert cli("import", "none.json") == (
        2,
        "",
        "Error: none.json cannot be read: No such file or directory.\n",
    )


CODEX = """
model = "any"
[mcp_servers.docs]
command = "docs"
env_vars = ["REGION", "UNSET_HERE"]
startup_timeout_sec = 20
enabled_tools = ["search", "purge"]
disabled_tools = ["purge"]
[mcp_servers.design]
url = "https://example.com/mcp"
bearer_token_env_var = "DESIGN_TOKEN"
http_headers = { "X-Team" = "data" }
env_http_headers = { "X-Region" = "REGION" }
"""


def test_codex_config(imported):
    done = imported(CODEX, "--input", "REGION=eu", "--input", "DESIGN_TOKEN=t0k3n", name="config.toml")
    assert done.extra("docs") == {
        "command": "docs",
        "env": {"REGION": "eu"},
        "timeout": 20,
        "allowed_tools": ["search"],
    }
    assert done.extra("design")["headers"] == {
        "X-Region": "eu",
        "Authorization": "Bearer t0k3n",
        "X-Team": "data",
    }


def test_variable_without_braces_is_filled_in_where_it_is_plainly_one(imported):
    servers = {
        "plain": {
            "command": "x",
            "args": ["--key=$KEY", "$KEY/db"],
            "env": {"A": "$KEY", "B": "pa$KEY", "C": "Bearer $KEY"},
        },
        "shell": {"command": "/bin/sh", "args": ["-c", "$KEY"]},
    }
    done = imported({"mcpServers": servers}, "--input", "KEY=k")
    assert done.extra("plain")["args"] == ["--key=k", "k/db"]
    assert done.extra("plain")["env"] == {"A": "k", "B": "pa$KEY", "C": "Bearer k"}
    assert done.extra("shell")["args"] == ["-c", "$KEY"]


def test_unknown_oauth_settings_are_named_and_left_out(imported):
    oauth = {
        "enabled": True,
        "clientId": "c",
        "scopes": ["a"],
        "authServerMetadataUrl": "https://example.com/m",
    }
    url = "https://example.com/mcp"
    done = imported(
        {"mcpServers": {"a": {"url": url, "oauth": oauth}, "b": {"url": url, "oauth": {"isuer": url}}}}
    )
    assert done.extra("a")["oauth"] == {"grant": "authorization_code", "client_id": "c", "scope": ["a"]}
    assert "'authServerMetadataUrl'" in done.err
    assert "Did you mean 'issuer'?" in done.err


def test_no_restriction_is_dropped(imported):
    servers = {
        "kept": {"command": "x", "read_only": True, "audit_path": "/audit"},
        "denying": {"command": "x", "excludeTools": ["purge"]},
        "gone": {"command": "x"},
    }
    done = imported({"mcpServers": servers, "mcp": {"excluded": ["gone"]}})
    assert (done.code, list(done.connections), done.extra("kept")) == (1, ["kept"], servers["kept"])
