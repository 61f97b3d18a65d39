"""The recipes, word for word but for the port. The one that needs a scheduler is in tests/live."""

import json
import os
import re
import subprocess

import pytest

from demo.processes import Service, free_port
from tests.conftest import COMMAND
from tests.recipes import recipe, steps_in

# One process sets the Airflow up.
pytestmark = pytest.mark.xdist_group("recipes")


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Run commands in the reader's second terminal, and return what they print."""
    port, home, folder = free_port(), tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("empty")
    env = {"PATH": f"{COMMAND.parent}:{os.defpath}", "HOME": str(home), "COLUMNS": "200"}
    env |= {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}

    def run(script):
        command = ["sh", "-ec", script.replace("8000", str(port))]
        done = subprocess.run(command, env=env, cwd=folder, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    serve, set_up = steps_in(recipe("Before you start"))
    with Service(serve.replace("8000", str(port)).split(), home / "server.log", env) as server:
        server.wait_for_port(port)
        env |= re.findall(r"(?m)^(AIRFLOW\w+)=(.*)", run(f"{set_up}env"))
        yield run


def test_nightly_pull_gets_all_rows_and_then_the_new_one(shell):
    (step,) = steps_in(recipe("Pull the new rows"))
    assert re.findall(r"(?m)^ *(\d+) data/readings/", shell(step)) == ["230", "1"]


def test_enrichment_gives_the_rows_that_the_page_shows(shell):
    (step,) = steps_in(text := recipe("Enrich a table"))
    assert shell(step).endswith(re.search(r"(?s)```text\n(.*?)```", text)[1])
    assert json.loads(shell("cat data/rejects.jsonl"))["row"] == {"id": 2, "town": "Atlantis"}


def test_sync_creates_and_then_updates_and_deletes(shell):
    printed = map(shell, steps_in(recipe("Sync a table")))
    first, second = (json.loads(out[out.rindex('{\n  "stations"') :])["stations"] for out in printed)
    ids = {station["name"]: station["id"] for station in first}
    assert (len(first), ids.keys()) == (2, {"Madrid", "Toledo"})
    assert second == [{"id": ids["Madrid"], "name": "Madrid", "lat": 40.5, "lon": -3.7}]


def test_safe_connection_refuses_the_delete_and_records_the_write(shell):
    (step,) = steps_in(recipe("Hand out a safe connection"))
    before, audit = shell(f"exec 2>&1\n{step}").split("That was refused.")
    assert re.search("delete_station.*allowed_tools", before)
    assert re.search(r"add_reading .*Madrid.* finished", audit)
    assert "delete_station" not in audit
