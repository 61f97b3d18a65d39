"""The API server's queries on the databases that deployments use."""

import os
import subprocess
import sys

import pytest

from demo.processes import ROOT
from tests.cluster.backends import mysql, postgres

QUERYING = ("tests/web", "tests/compat/test_database.py")


@pytest.mark.timeout(900)
@pytest.mark.parametrize("database", [postgres, mysql])
def test_queries_give_what_they_give_on_sqlite(database, tmp_path):
    with database(tmp_path) as url:
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--show-capture=no", *QUERYING]
        done = subprocess.run(
            command, cwd=ROOT, env=os.environ | {"MCP_TEST_DATABASE": url}, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout
