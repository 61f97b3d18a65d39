"""The samples that need no running Airflow, and the links."""

import configparser
import doctest
import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from airflow.sdk import Connection

from demo.local_airflow import demo_server
from demo.processes import ROOT
from tests.conftest import COMMAND, HOME, SERVERS
from tests.samples import ALL, PAGES, samples


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    with demo_server(tmp_path_factory.mktemp("demo")) as connection:
        yield os.environ | connection | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def test_every_kind_of_sample_has_a_test():
    here = {"script", "airflow-mcp", "import", "export", "make", "pycon", "json", "ini"}
    on_airflow = {"dag", "freeze", "#!/bin/sh"}
    assert {sample.kind for sample in ALL} == here | on_airflow


@pytest.mark.parametrize("sample", samples("script") + samples("airflow-mcp"), ids=lambda sample: sample.page)
def test_sample_runs(sample, env, tmp_path):
    program = [sys.executable] if sample.language == "python" else ["sh", "-e"]
    done = subprocess.run(
        [*program, "-c", sample.code], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_import_samples_run_on_the_pages_config(tmp_path, run_dag):
    (tmp_path / ".mcp.json").write_text(next(s.code for s in samples("json") if s.page == "connections"))
    (tmp_path / "dags").mkdir()
    (uvx := tmp_path / "uvx").write_text(f"#!/bin/sh\nNOTES=notes exec python {SERVERS / 'odd_stdio.py'}")
    uvx.chmod(0o700)
    shutil.copy(HOME / "airflow.db", tmp_path)
    env = os.environ | {"AIRFLOW_HOME": str(tmp_path), "PATH": f"{tmp_path}:{COMMAND.parent}:{os.defpath}"}
    script = "".join(sample.code for sample in samples("import"))
    subprocess.run(["sh", "-ec", script], env=env, cwd=tmp_path, check=True)
    assert "git = MCPTools('git'" in (tmp_path / "dags/git_mcp.py").read_text()
    assert "your-key" in (tmp_path / "connections.sh").read_text()


def test_sessions_give_what_the_page_shows():
    session = doctest.DocTestParser().get_doctest(
        "".join(s.code for s in samples("pycon")), {}, "docs", None, 0
    )
    outcome = doctest.DocTestRunner().run(session)
    assert (bool(outcome.attempted), outcome.failed) == (True, 0)


def test_exported_connections_are_read(monkeypatch):
    script = "".join(sample.code for sample in samples("export")) + "/usr/bin/env"
    exported = subprocess.check_output(["sh", "-c", script], env={}, text=True)
    for name, value in re.findall(r"(?m)^(AIRFLOW_CONN_\w+)=(.*)", exported):
        monkeypatch.setenv(name, value)
    assert Connection.get("geo").host == "https://example.com/mcp"
    assert Connection.get("git").extra_dejson["args"] == ["mcp-server-git"]
    assert Connection.get("llm").conn_type == "pydanticai"


def test_settings_are_well_formed():
    assert all(json.loads(sample.code) for sample in samples("json"))
    (settings := configparser.ConfigParser()).read_string(samples("ini")[0].code)
    assert pkgutil.resolve_name(settings["core"]["xcom_backend"])


def test_ci_runs_the_readmes_commands():
    commands = {line.partition("#")[0].strip() for s in samples("make") for line in s.code.splitlines()}
    assert commands <= set((ROOT / ".ci/run").read_text().splitlines())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings], path
