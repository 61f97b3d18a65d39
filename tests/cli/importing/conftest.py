import json
import shlex
from typing import NamedTuple

import pytest


class Imported(NamedTuple):
    code: int
    connections: dict
    err: str

    def extra(self, conn_id):
        return self.connections[conn_id]["extra"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The folder that the command runs in."""
    (folder := tmp_path.resolve() / "project").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def config(project):
    def write(content, name="config.json"):
        (path := project / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write


@pytest.fixture
def imported(cli, config):
    """Import a config as export lines, and read them as a shell would."""

    def run(content, *options, name="config.json"):
        code, out, err = cli("import", config(content, name), "--env", "--show-secrets", *options)
        pairs = (word.removeprefix("AIRFLOW_CONN_").split("=", 1) for word in shlex.split(out)[1::2])
        return Imported(code, {name.lower(): json.loads(value) for name, value in pairs}, err)

    return run
