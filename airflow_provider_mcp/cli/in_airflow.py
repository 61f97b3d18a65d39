"""``airflow mcp``. Every ``airflow`` command imports this file, so it loads no more of ours until it runs."""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import redirect_stdout

from airflow.cli.cli_config import ActionCommand, Arg


class _AllWords(Arg):
    def add_to_parser(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("words", nargs=argparse.REMAINDER)
        # No word starts with NUL, so --help and --version reach our own parser too.
        parser.prefix_chars = "\0"


def commands() -> list[ActionCommand]:
    words = _AllWords(("words",))  # type: ignore[no-untyped-call]
    return [ActionCommand("mcp", "Try MCP tools, and keep their catalogs", _run, [words])]


def _run(options: argparse.Namespace) -> None:
    from airflow_provider_mcp.cli.main import main

    # Airflow's loggers already hold stdout, which is for results: they keep the descriptor, and it is moved.
    sys.stdout.flush()
    logs = sys.stdout.fileno()
    with open(os.dup(logs), "w", encoding=sys.stdout.encoding) as results:
        os.dup2(sys.stderr.fileno(), logs)
        with redirect_stdout(results):
            sys.exit(main(options.words, prog="airflow mcp"))
