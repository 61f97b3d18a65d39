"""Virtual environments that hold what a user would install, and nothing of the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

from demo.processes import ROOT

UV = Path(sys.executable).with_name("uv")
# Copied into the folder, since uv splits these paths at spaces.
CONSTRAINTS = "constraints.txt"


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def new_environment(home):
    """Return its Python."""
    run(UV, "venv", "--python", sys.executable, "venv", cwd=home)
    shutil.copy(ROOT / "constraints/default.txt", home / CONSTRAINTS)
    return home / "venv/bin/python"


def install(home, *requirement):
    options = ("--compile-bytecode", "--constraints", CONSTRAINTS, "--build-constraints", CONSTRAINTS)
    run(UV, "pip", "install", *options, "--python", "venv", *requirement, cwd=home)


def wheel(folder):
    run(UV, "build", "--build-constraints", CONSTRAINTS, "--out-dir", "dist", ROOT, cwd=folder)
    (built,) = folder.glob("dist/*.whl")
    return built
