"""``extract``. Whatever comes from the server or the user is written into the code with ``repr``."""

from __future__ import annotations

import argparse
import dataclasses
import json
import re
import textwrap
from typing import Any, TextIO

from airflow_provider_mcp.authoring.ids import valid_id
from airflow_provider_mcp.cli.guessing import Arguments, Guess
from airflow_provider_mcp.cli.options import named_values, parser_of
from airflow_provider_mcp.cli.output import inert, write_table, write_text
from airflow_provider_mcp.cli.target import DirectConnector, connector_for
from airflow_provider_mcp.client.call import CallSpec, CallState
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.files.columns import as_row
from airflow_provider_mcp.hooks.caller import Caller
from airflow_provider_mcp.hooks.connector import DEFAULT_CONN_ID
from airflow_provider_mcp.hooks.failures import ErrorScope
from airflow_provider_mcp.results.excerpts import cut
from airflow_provider_mcp.results.shaping import Shaping
from airflow_provider_mcp.results.tool_result import ToolResult
from airflow_provider_mcp.schema.tool import Tool
from airflow_provider_mcp.secrets.connection import MASK, Secrets
from airflow_provider_mcp.secrets.masking import Preview, masked_text, with_secret_arguments

_SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_CHARACTERS = 5, 8, 60


def extract(options: argparse.Namespace, out: TextIO) -> None:
    parser, connector = parser_of(options), connector_for(options)
    Shaping(parser, parse_from=options.parse_from)  # A wrong option costs no call.
    first = CallState(CallSpec(tool=options.tool, arguments=named_values(options.pairs)))
    with connector.blocking() as session:

        def call(arguments: Arguments) -> ToolResult:
            spec = CallSpec(tool=options.tool, arguments=arguments, idempotent=True)
            return session.run(lambda opened: opened.call_alone(CallState(spec)))

        async def prepare(opened: Caller) -> None:
            with opened.scope(first).failures():
                await opened.client.prepare(first)
                assert first.listed
                _require_reading(first.listed.tool, is_vouched=options.idempotent)

        session.run(prepare)
        assert first.listed
        tool, secrets = first.listed.tool, with_secret_arguments(connector.settings.secrets, first.arguments)
        with ErrorScope(connector.conn_id, first, secrets=secrets).failures():
            guess = Guess(tool, first.arguments or {}, call, parser, options.parse_from)
    _write_rows(out, guess, secrets)
    conn = None if isinstance(connector, DirectConnector) else connector.conn_id
    write_text(out, _Task(guess, secrets).source(conn, tool))


def _require_reading(tool: Tool, *, is_vouched: bool) -> None:
    if not tool.read_only and not is_vouched:
        raise MCPConfigError(
            "the server does not mark it as read-only, and this command would call it several times. "
            "If it only reads, add --idempotent."
        )


def _write_rows(out: TextIO, guess: Guess, secrets: Secrets) -> None:
    if not guess.sample:
        write_text(
            out, f"No rows were found in: {inert(str(Preview(guess.value, secrets, characters=500)))}\n"
        )
        return
    shown = [Preview(row, secrets).value for row in guess.sample[:_SHOWN_ROWS]]
    rows = list(map(as_row, shown))
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = names[:_SHOWN_COLUMNS]
    write_table(out, map(_cell, columns), ([_cell(row.get(name, "")) for name in columns] for row in rows))
    counts = f"{len(rows)} of {len(guess.sample):,}. Columns: {len(columns)} of {len(names)}."
    write_text(out, f"Rows of the first page: {counts}\n")


def _cell(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return cut(_one_line(text), _SHOWN_CHARACTERS)


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


class _Task:
    def __init__(self, guess: Guess, secrets: Secrets) -> None:
        self._guess, self._secrets = guess, secrets
        self._notes = [*(f"NOT PROVEN: {doubt}" for doubt in guess.doubts), *guess.notes]
        self._needs_literal = False

    def source(self, conn: str | None, tool: Tool) -> str:
        guess = self._guess
        if conn is None:  # A URL or a command may hold a key.
            conn = DEFAULT_CONN_ID
            self._notes.append(f"Add the server's URL or command as the connection {conn!r}.")
        options = {
            "task_id": repr(valid_id(tool.name)),
            "mcp_conn_id": self._unrendered(conn),
            "tool": self._unrendered(tool.name),
            "arguments": guess.arguments and self._argument("", dict(guess.arguments)),
            "idempotent": not tool.read_only,
            "parse_from": guess.parse_from and self._masked(guess.parse_from),
            "parser": guess.parser and masked_text(f"parsers.{guess.parser!r}", self._secrets),
            "rows": self._masked(guess.rows),
            "paging": self._paging(),
        }
        names = ["MCPExtractOperator", *["paging"] * bool(guess.paging), *["parsers"] * bool(guess.parser)]
        notes = (cut(_one_line(masked_text(note, self._secrets)), 600) for note in self._notes)
        lines = [
            *["from airflow.sdk.definitions.template import literal", ""] * self._needs_literal,
            f"from airflow_provider_mcp import {', '.join(names)}",
            "",
            *(f"# {line}" for note in notes for line in textwrap.wrap(note, 100)),
            "rows = MCPExtractOperator(",
            *(f"    {name}={code}," for name, code in options.items() if code),
            ")",
        ]
        return "\n".join(lines)

    def _paging(self) -> str:
        if (paging := self._guess.paging) is None:
            return "None"
        (_, argument), *rest = dataclasses.asdict(paging).items()
        named = (
            f", {name}={self._masked(value)}"
            for name, value in rest
            if value is not None and value is not False
        )
        return f"paging.{type(paging).__name__}({self._masked(argument)}{''.join(named)})"

    def _argument(self, name: str, value: Any) -> str:
        is_secret = name and Preview({name: value}, self._secrets).value == {name: MASK}
        if is_secret or (isinstance(value, str) and masked_text(value, self._secrets) != value):
            variable = re.sub(r"[^A-Za-z0-9]", "_", f"mcp_{name}")
            self._notes.append(f"The value of {name!r} is secret. Put it into the Variable {variable!r}.")
            return repr(f"{{{{ var.value.{variable} }}}}")
        if isinstance(value, dict):
            members = (f"{self._masked(key)}: {self._argument(key, item)}" for key, item in value.items())
            return f"{{{', '.join(members)}}}"
        if isinstance(value, list):
            return f"[{', '.join(self._argument(f'{name}_{n}', item) for n, item in enumerate(value))}]"
        return self._unrendered(value)

    def _unrendered(self, value: Any) -> str:
        """Airflow would run a template in these fields, where the command has sent the text as it is."""
        if isinstance(value, str) and ("{{" in value or "{%" in value):
            self._needs_literal = True
            return f"literal({value!r})"
        return repr(value)

    def _masked(self, value: Any) -> str:
        return repr(masked_text(value, self._secrets) if isinstance(value, str) else value)
