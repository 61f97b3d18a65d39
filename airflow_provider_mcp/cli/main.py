"""Reads the command line, and keeps stdout for results."""

from __future__ import annotations

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from airflow_provider_mcp import __version__
from airflow_provider_mcp.cli.options import add_commands
from airflow_provider_mcp.exceptions import MCPError

FAILED = 2
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None, *, prog: str = "airflow-mcp") -> int:
    parser = argparse.ArgumentParser(prog=prog, description="Try MCP tools, and keep their catalogs.")
    parser.add_argument("--version", action="version", version=__version__)
    add_commands(parser)
    options, rest = parser.parse_known_args(arguments)
    # argparse stops collecting name=value words at the first option.
    if rest and (not hasattr(options, "pairs") or any(word.startswith("-") for word in rest)):
        # They may be the rest of a command that lacks its quotes, and hold its secrets.
        shown = (word.partition("=")[0] if word.startswith("-") else "..." for word in rest)
        parser.error(f"unrecognized arguments: {' '.join(shown)}. Put quotes around a 'stdio:COMMAND'.")
    options.pairs = [*getattr(options, "pairs", ()), *rest]
    results = sys.stdout
    # Airflow logs to stdout, from the moment that it is imported.
    with redirect_stdout(sys.stderr):
        try:
            module, _, function = options.run.partition(":")
            command = getattr(importlib.import_module(f"{__package__}.{module}"), function)
            _log_plainly(quiet=options.quiet)
            return int(command(options, results) or 0)
        except MCPError as error:
            print(f"Error: {error}", file=sys.stderr)
            return FAILED
        except KeyboardInterrupt:
            return INTERRUPTED
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), results.fileno())
            return FAILED


def _log_plainly(*, quiet: bool) -> None:
    ours = logging.getLogger("airflow_provider_mcp")
    ours.handlers = [logging.StreamHandler(sys.stderr)]
    ours.propagate = False
    ours.setLevel(logging.WARNING if quiet else logging.INFO)
