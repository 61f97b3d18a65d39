"""Masking changes a result only for a declared credential, and says so."""

import sys

import pytest
from rich.pretty import pretty_repr

from airflow_provider_mcp import MCPBatchOperator, MCPHook, MCPToolOperator
from airflow_provider_mcp.client.auth.options import OAuthOptions
from airflow_provider_mcp.client.connection import ConnectionFields, read_settings
from airflow_provider_mcp.exceptions import MCPConfigError, MCPToolError
from tests.conftest import SERVERS
from tests.dag_runs import new_dag
from tests.servers.scripted import text

RANDOM = "x7Kq-93mZp2Lw8Rt"


def secrets_of(host=None, password=None, **extra):
    extra = extra if host else {"command": "server"} | extra
    return read_settings(ConnectionFields(conn_id="c", host=host, password=password, extra=extra)).secrets


@pytest.mark.parametrize(
    ("name", "value", "in_logs", "in_results"),
    [
        ("JIRA_PROJECT_KEY", "PLATFORM", False, False),
        ("LOG_LEVEL", "error", False, False),
        ("GOOGLE_CLOUD_PROJECT", "acme-analytics-prod", False, False),
        ("JIRA_USERNAME", "ada.lovelace@example.com", False, False),
        ("DESIGN_SYSTEM", "material_three", False, False),
        ("MAX_TOKENS", "100000000", False, False),
        ("USE_TOKEN", "false", False, False),
        ("TOKEN_CACHE", "memorystore", False, False),
        ("TOKEN_FILE", "/run/secrets/github", False, False),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/keys/gcp.json", True, False),
        ("PARTITION_KEY", "customer_id", True, False),
        ("TENANT", "3f2b8c1e-5d4a-4b6f-9e7d-0a1b2c3d4e5f", True, False),
        ("SECRET_MANAGER_PROJECT", "acme-data-4711", True, False),
        ("PASSWORD_RESET_EMAIL", "ops1@acme.example", True, False),
        ("TOKEN_TABLE", "erc20_transfers", True, False),
        ("TOKEN_HEADER", "X-Auth-Token", True, False),
        ("AUTHORIZATION_HEADER", f"Bearer {RANDOM}", True, True),
        *((name, RANDOM, True, True) for name in ("PGPASSWORD", "LICENCE_KEY", "Cookie", "X-Auth")),
        ("PARTITION_KEY", "erc20_transfers", True, False),
        ("KMS_KEY_ID", RANDOM, True, False),
        ("DB_PASSWORD", "postgres", True, False),
        ("PIN_SECRET", "20260131", True, False),
        ("API_KEY", "a1b2c3", True, False),
        *((name, RANDOM, True, True) for name in ("GITHUB_TOKEN", "clientSecret", "X-Api-Key", "APIKEY")),
        *((name, RANDOM, True, True) for name in ("SSH_PASSPHRASE", "AWS_SECRET_ACCESS_KEY", "credential")),
    ],
)
def test_rule(name, value, in_logs, in_results):
    secrets, said = secrets_of(env={name: value}), f"{value}-17 is done"
    assert (secrets.scrub(said) != said, secrets.scrub_data({said: said}) != {said: said}) == (
        in_logs,
        in_results,
    )


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"host": "example.com", "password": RANDOM}, "the connection's password"),
        ({"host": f"https://ada:{RANDOM}@example.com"}, "the connection's password"),
        ({"host": f"https://example.com/mcp?token={RANDOM}"}, "token"),
        ({"host": "example.com", "headers": {"Authorization": f"Bearer {RANDOM}"}}, "Authorization"),
        ({"host": "example.com", "headers": {"X-Key": RANDOM}, "mask": "x-key"}, "X-Key"),
        ({"env": {"DATABASE_URL": f"postgres://ada:{RANDOM}@db/shop"}}, "the password in DATABASE_URL"),
        ({"args": [f"postgres://ada:{RANDOM}@db/shop"]}, "the password in the command's URL"),
        ({"args": ["--api-key", RANDOM]}, "--api-key"),
        ({"args": ["-e", f"GITHUB_TOKEN={RANDOM}"]}, "GITHUB_TOKEN"),
        ({"args": ["--header", f"Authorization: Bearer {RANDOM}"]}, "Authorization"),
        ({"args": ["--licence", RANDOM], "mask": ["--licence"]}, "--licence"),
    ],
)
def test_declared_credential_is_masked_and_named(fields, name):
    found = set()
    assert (secrets_of(**fields).scrub_data([f"is {RANDOM}."], found), found) == (["is ***."], {name})


@pytest.mark.parametrize("password", ['pa"ss\\w0rd_Xy7', "pa'ss\\w0rd_Xy7"])
@pytest.mark.parametrize("around", ["{}", '"{}"'])
def test_password_is_masked_as_python_spells_it(password, around):
    said = secrets_of("example.com", password).scrub_data(repr(around.format(password)))
    assert said[1:-1] == around.format("***")


def test_key_in_a_urls_path_is_data_unless_it_is_declared():
    url, key = "https://example.com/0a1b2c3d4e5f6a7b8c9d0e1f/mcp", "0a1b2c3d4e5f6a7b8c9d0e1f"
    assert (secrets_of(url).scrub(key), secrets_of(url).scrub_data(key)) == ("***", key)
    assert secrets_of(url, mask="path").scrub_data(key) == "***"


def test_misspelt_name_in_mask_is_an_error():
    with pytest.raises(MCPConfigError, match="Did you mean 'pgpassword'"):
        secrets_of(env={"PGPASSWORD": RANDOM}, mask="PGPASWORD")


def test_plain_word_of_a_setting_stays_in_an_error(connect):
    conn = connect(command=sys.executable, args=[str(SERVERS / "sdk_server.py")], env={"LOG_LEVEL": "error"})
    with pytest.raises(MCPToolError, match="reported an error"):
        MCPHook(conn).call_tool("refuse", {"table": "orders"})


def test_log_and_record_name_the_setting_and_leave_other_data(run_dag, connect, server, caplog):
    conn = connect(server.url, headers={"X-Api-Key": RANDOM, "X-Partition-Key": "customer_id"})
    said = {"said": f"key {RANDOM}", "customer_id": "customer_id"}
    with new_dag(default_args={"mcp_conn_id": conn}) as dag:
        MCPToolOperator(task_id="call", tool="write", arguments=said)
        MCPBatchOperator(task_id="batch", tool="write", arguments=[{}, said])
    run = run_dag(dag)
    assert (
        run.value("call") == run.record("call")["result"] == {"said": "key ***", "customer_id": "customer_id"}
    )
    assert run.record("call")["masked"] == run.record("batch")["masked"] == ["X-Api-Key"]
    assert "replaced by ***: X-Api-Key" in caplog.text


def test_secret_argument_that_is_echoed_is_masked_in_the_record_alone(run_dag, conn, server):
    server.add_tool("write", lambda arguments: text(f"Set to {arguments['password']}."))
    with new_dag(default_args={"mcp_conn_id": conn}) as dag:
        MCPToolOperator(task_id="call", tool="write", arguments={"password": "n3w-passw0rd"})
        MCPBatchOperator(task_id="batch", tool="write", arguments=[{"password": "0ther-passw0rd"}])
    run = run_dag(dag)
    assert (run.value("call"), run.record("call")["result"]) == ("Set to n3w-passw0rd.", "Set to ***.")
    assert run.record("batch")["result"] == ["Set to ***."]


@pytest.mark.parametrize("show", [repr, pretty_repr])
def test_records_of_a_connection_do_not_show_its_secrets(show):
    fields = ConnectionFields(conn_id="c", host="example.com", password=RANDOM)
    assert RANDOM not in show([fields, read_settings(fields), OAuthOptions(client_secret=RANDOM)])


@pytest.mark.parametrize("flag", ["--pat", "--db-pass", "--licencekey"])
def test_flag_is_judged_by_the_same_names_as_a_variable(flag):
    assert secrets_of(args=[flag, RANDOM]).scrub(RANDOM) == "***"


@pytest.mark.parametrize(("host", "place"), [("example.com", "secret_headers"), (None, "secret_env")])
def test_random_value_that_the_ui_hides_is_masked_in_a_result(host, place):
    keys = {"Ocp-Apim-Subscription-Key": RANDOM, "X-Licence": "9fQ2-zzT71kLm"}
    data = {"X-Goog-User-Project": "acme-analytics-prod", "Team": "PLATFORM", "X-Tenant-Id": "3f2b8c1e-5d4a"}
    secrets = secrets_of(host, **{place: keys | data})
    assert secrets.scrub_data(keys | data) == dict.fromkeys(keys, "***") | data
