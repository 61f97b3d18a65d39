import subprocess

import pytest

from airflow_provider_mcp.compat.version import AIRFLOW_V_3_2_PLUS
from demo.local_airflow import AIRFLOW

from_3_2 = pytest.mark.skipif(not AIRFLOW_V_3_2_PLUS, reason="Providers add commands from Airflow 3.2")


def airflow(*words):
    return subprocess.run([*AIRFLOW, *words], capture_output=True, text=True)


@from_3_2
def test_result_is_alone_on_stdout_also_when_airflow_logs(conn, monkeypatch):
    monkeypatch.setenv("AIRFLOW__LOGGING__LOGGING_LEVEL", "INFO")
    done = airflow("mcp", "call", conn, "read", "--select", "city", "city=Oslo")
    assert (done.returncode, done.stdout, "Calling tool" in done.stderr) == (0, "Oslo\n", True)


@from_3_2
def test_failure_keeps_its_exit_code(conn):
    done = airflow("mcp", "call", conn, "red")
    assert (done.returncode, done.stdout, "Did you mean 'read'?" in done.stderr) == (2, "", True)


@from_3_2
def test_help_is_our_own():
    out = airflow("mcp", "--help").stdout
    assert (out.startswith("usage: airflow mcp"), "Write a server's tools" in out) == (True, True)


def test_airflows_own_help_works_and_lists_the_command_from_3_2():
    done = airflow("--help")
    assert (done.returncode, "Try MCP tools" in done.stdout) == (0, AIRFLOW_V_3_2_PLUS)
