"""mypy and pyright on a folder, and stubs for them to read."""

import json
import os
import re
import subprocess
import sys

from airflow_provider_mcp.cli.stubs.files import StubFiles
from airflow_provider_mcp.schema.catalog import catalog_text
from airflow_provider_mcp.schema.tool import read_tools
from demo.processes import ROOT
from tests.peers.programs import NODE_PATH, node_program


def write_stubs(folder, name, entries):
    catalog = folder / f"{name}.mcp.json"
    catalog.write_text(catalog_text(read_tools(entries)), "utf-8", "backslashreplace")
    StubFiles(catalog).write(name)


def mypy(folder):
    """Return the errors by file and line."""
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "--config-file=", "."]
    env = os.environ | {"MYPYPATH": str(ROOT), "MYPY_CACHE_DIR": str(ROOT / ".mypy_cache" / "stubs")}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert re.search(r"\d+ source file", done.stdout), done.stdout + done.stderr
    found = re.findall(r"(?m)^(.+?):(\d+): error: (.*)", done.stdout)
    return {(file, int(line)): message for file, line, message in found}


def pyright(folder):
    (folder / "pyrightconfig.json").write_text(json.dumps({"extraPaths": [str(ROOT)]}))
    command = [node_program("pyright"), "--outputjson", "--pythonpath", sys.executable]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": NODE_PATH}, capture_output=True)
    report = json.loads(done.stdout)
    assert report["summary"]["filesAnalyzed"]
    return {
        (os.path.basename(one["file"]), one["range"]["start"]["line"] + 1): one["message"]
        for one in report["generalDiagnostics"]
    }
