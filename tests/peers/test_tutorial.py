"""The tutorial, word for word, on the reference server for Git."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from demo.processes import ROOT
from tests.peers.programs import program
from tests.recipes import steps_in


@pytest.mark.timeout(600)
def test_each_step_gives_what_the_page_says(tmp_path):
    script = "".join(steps_in((ROOT / "docs" / "tutorial.md").read_text()))
    (tools := tmp_path / "bin").mkdir()
    (tools / "mcp-server-git").symlink_to(program("git/bin/mcp-server-git"))
    (folder := tmp_path / "empty").mkdir()
    path = os.pathsep.join([str(Path(sys.executable).parent), str(tools), os.environ["PATH"]])
    done = subprocess.run(
        ["sh", "-e", "-c", f"{script}airflow dags details who_commits -o json"],
        env={"PATH": path, "HOME": str(tmp_path)},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert re.search(r"Commit history:\nCommit: \w{40}\nAuthor: Me\n", done.stdout)
    assert '"author": "Me"' in done.stdout
    assert "{'Me': 1}" in done.stdout
    assert "1 passed" in done.stdout
    assert '"is_paused": "False"' in done.stdout.splitlines()[-1]
