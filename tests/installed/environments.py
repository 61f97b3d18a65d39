"""Virtual environments that hold what a user would install, and nothing of the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

from demo.processes import ROOT

UV = Path(sys.executable).with_name("uv")
# Copied into the folder, since uv splits these paths at spaces.
CONSTRAINTS, OVERRIDES = "constraints.txt", "overrides.txt"


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def new_environment(home, versions="default"):
    """Return its Python."""
    run(UV, "venv", "--python", sys.executable, "venv", cwd=home)
    use_versions(home, versions)
    return home / "venv/bin/python"


def use_versions(home, name):
    """From now on install the versions of this file in constraints/, such as "airflow-3.3"."""
    shutil.copy(ROOT / f"constraints/{name}.txt", home / CONSTRAINTS)
    overrides = ROOT / f"constraints/{name}.overrides"
    (home / OVERRIDES).write_text(overrides.read_text() if overrides.exists() else "")


def install(home, *requirement):
    options = ("--compile-bytecode", "--constraints", CONSTRAINTS, "--build-constraints", CONSTRAINTS)
    run(UV, "pip", "install", *options, "--overrides", OVERRIDES, "--python", "venv", *requirement, cwd=home)


def wheel(folder):
    run(UV, "build", "--build-constraints", CONSTRAINTS, "--out-dir", "dist", ROOT, cwd=folder)
    (built,) = folder.glob("dist/*.whl")
    return built
