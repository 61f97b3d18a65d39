"""Where tests/peers/install puts the programs that others wrote. A missing one is a failure."""

import os
from pathlib import Path

from demo.processes import ROOT

PEERS = ROOT / ".work" / "peers"
NODE_PATH = f"{PEERS / 'node' / 'bin'}{os.pathsep}{os.environ['PATH']}"
NODE_ENV = {"PATH": NODE_PATH, "NODE_OPTIONS": f"--require {Path(__file__).with_name('loopback.cjs')}"}


def program(relative):
    path = PEERS / relative
    assert path.exists(), f"{path} is missing: run make test-peers"
    return str(path)


def node_program(name):
    return program(f"node_modules/.bin/{name}")
