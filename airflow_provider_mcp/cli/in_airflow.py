"""``airflow mcp``. Every ``airflow`` command imports this file, so it loads no more of ours until it runs."""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import redirect_stdout
from typing import Any

from airflow_provider_mcp.compat.commands import command_of_words


def commands() -> list[Any]:
    return [command_of_words("mcp", "Try MCP tools, and keep their catalogs", _run)]


def _run(options: argparse.Namespace) -> None:
    from airflow_provider_mcp.cli.main import main

    # Airflow's loggers already hold stdout, which is for results: they keep the descriptor, and it is moved.
    sys.stdout.flush()
    logs = sys.stdout.fileno()
    with open(os.dup(logs), "w", encoding=sys.stdout.encoding) as results:
        os.dup2(sys.stderr.fileno(), logs)
        with redirect_stdout(results):
            sys.exit(main(options.words, prog="airflow mcp"))
