"""A command of ``airflow`` that parses its own words."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from airflow.cli.cli_config import ActionCommand, Arg


class _AllWords(Arg):
    def add_to_parser(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("words", nargs=argparse.REMAINDER)
        # No word starts with NUL, so --help and --version reach our own parser too.
        parser.prefix_chars = "\0"


def command_of_words(name: str, summary: str, run: Callable[[argparse.Namespace], None]) -> ActionCommand:
    """``run`` finds them in ``words``."""
    return ActionCommand(name, summary, run, [_AllWords(("words",))])  # type: ignore[no-untyped-call]
