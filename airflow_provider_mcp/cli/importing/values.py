"""The values that a config leaves open: from ``--input``, from a person at a terminal, or by default."""

from __future__ import annotations

import getpass
import os
import sys
from dataclasses import dataclass

from airflow_provider_mcp.cli.output import inert
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.secrets.names import names_a_secret, secrecy


@dataclass(frozen=True)
class Question:
    name: str
    description: str = ""
    default: str | None = None
    choices: tuple[str, ...] = ()
    is_secret: bool = False
    is_required: bool = True


class Values:
    """The answers for one server. ``known`` is shared by a file's servers, so that nothing is asked twice."""

    def __init__(self, known: dict[str, str], unused: set[str]) -> None:
        self._known, self._unused = known, unused
        self.secrets: set[str] = set()
        self.notes: list[str] = []
        self._missing: dict[str, str] = {}

    def answer(self, question: Question) -> str | None:
        """None means that there is no value. If one was required, ``require_all`` says so."""
        name, is_secret = question.name, question.is_secret or names_a_secret(question.name)
        self._unused.discard(name)
        may_ask = name not in self._known and question.is_required and sys.stdin and sys.stdin.isatty()
        if may_ask and (typed := _ask(question, is_secret=is_secret)) is not None:
            self._known[name] = typed
        value = self._known.get(name, question.default)
        if value is None and question.is_required:
            about = f" ({question.description})" if question.description else ""
            self._missing[name] = f"the input {name!r}{about}"
        elif value is None:
            self.notes.append(f"The optional input {name!r} is left out. --input sets it.")
        elif question.choices and value not in question.choices:
            raise MCPConfigError(f"the input {name!r} must be one of {', '.join(question.choices)}.")
        elif is_secret and value:
            self.secrets.add(value)
        return value

    def variable(self, name: str, default: str | None) -> str:
        self._unused.discard(name)
        value = self._known.get(name, os.environ.get(name))
        if default is not None and not value:
            return default
        if value is None:
            self._missing[name] = f"the environment variable {name}"
        elif secrecy(name, value) and not value.startswith("/"):
            self.secrets.add(value)
        return value or ""

    def require_all(self) -> None:
        if self._missing:
            raise MCPConfigError(
                f"it needs {' and '.join(self._missing.values())}. Give each with --input NAME=VALUE."
            )


def _ask(question: Question, *, is_secret: bool) -> str | None:
    choices = f" ({', '.join(question.choices)})" if question.choices else ""
    default = "" if question.default is None else f" [{'default' if is_secret else question.default}]"
    about = f", {question.description}" if question.description else ""
    prompt = inert(f"{question.name}{about}{choices}{default}: ")
    while True:
        try:
            if is_secret:
                typed = getpass.getpass(prompt, sys.stderr)
            else:
                print(prompt, end="", file=sys.stderr, flush=True)
                typed = input()
        except EOFError:
            return None
        if not (typed := typed.strip()):
            return question.default
        if not question.choices or typed in question.choices:
            return typed
