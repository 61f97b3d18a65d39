"""The commands, their options and their values. Airflow is not imported before one of them runs."""

from __future__ import annotations

import argparse
import inspect
import json
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow_provider_mcp import parsers
from airflow_provider_mcp.exceptions import MCPConfigError

PARSERS = {
    "text": "Text",
    "json": "Json",
    "lines": "Lines",
    "key-value": "KeyValue",
    "table": "Table",
    "python": "Python",
    "yaml": "Yaml",
}
STATE_KINDS = ("ledger", "watermark", "window", "changes", "tries", "directory", "plan", "sync")
_TYPES = {"int": int, "float": float, "bool": bool, "str": str}


def add_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: str, summary: str, *, connects: bool = True) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(run=run)
        added.add_argument("-q", "--quiet", action="store_true", help="print no progress")
        if connects:
            added.add_argument("conn", metavar="CONN", help="a connection's id, a URL, or 'stdio:COMMAND'")
            added.add_argument("--timeout", type=float, default=300, help="seconds for each request (300)")
        return added

    tools = command("tools", "listing:show_tools", "List a server's tools, or describe one.")
    tools.add_argument("tool", metavar="TOOL", nargs="?")
    tools.add_argument("--json", action="store_true", help="print the definitions as JSON")

    events = command("events", "listing:show_events", "List the events that a server offers.")
    events.add_argument("--json", action="store_true", help="print the definitions as JSON")

    _add_call_options(command("call", "call:call_tool", "Call a tool as the operator does."))

    extract = command("extract", "extract:extract", "Find a list tool's rows and paging, and print the task.")
    _add_tool_options(extract)
    _add_text_options(extract)
    extract.add_argument("--idempotent", action="store_true", help="vouch that the tool only reads")

    lock = command(
        "lock", "catalogs:lock", "Write a server's tools to a catalog, with stubs for DAGs to import."
    )
    lock.add_argument(
        "-o", "--output", metavar="PATH", default="", help="a file, or a folder for CONN.mcp.json"
    )
    lock.add_argument(
        "--stubs",
        action=argparse.BooleanOptionalAction,
        help="make existing stubs call CONN too, or write no new ones",
    )

    check = command("check", "catalogs:check", "Compare a server with a catalog. Exits 1 if a change breaks.")
    check.add_argument("catalog", metavar="FILE", type=Path)

    login = command("login", "login:login", "Sign in to a server once, for all later tasks.")
    login.add_argument("--scope", default="", help="scopes to ask for, beside those that the server names")
    login.add_argument("--port", type=int, default=0, help="the port of the redirect URI (any free one)")
    login.add_argument("--no-browser", action="store_true", help="only print the address")

    writes = command("writes", "writes:list_writes", "List a connection's audited writes.", connects=False)
    writes.add_argument("conn", metavar="CONN", help="the id of a connection that has audit_path")
    for name in ("dag", "task", "run"):
        writes.add_argument(
            f"--{name}", dest="run_id" if name == "run" else name, metavar=f"{name.upper()}_ID"
        )
    writes.add_argument("--tool")
    writes.add_argument("--outcome", choices=("finished", "failed", "unknown", "not_run"))
    writes.add_argument("--since", type=_time, metavar="TIME", help="ISO 8601, by default in UTC")
    writes.add_argument("--json", action="store_true", help="print one line of JSON for each write")

    freeze = command(
        "freeze", "freeze:freeze", "Turn an agent's run into a DAG with no model.", connects=False
    )
    freeze.add_argument("source", metavar="DAG_ID", help="or a file that holds the task's mcp_call record")
    freeze.add_argument("task_id", metavar="TASK_ID", nargs="?")
    freeze.add_argument("-o", "--output", metavar="FILE", type=Path, required=True)
    freeze.add_argument("--run-id", help="the default is the task's latest success")
    freeze.add_argument("--map-index", type=int, default=-1)
    freeze.add_argument("--dag-id", help="of the new DAG; the default is the file's name")

    summary = "Make connections from the MCP config of Claude, Cursor or VS Code, or from a server.json."
    _add_import_options(command("import", "importing.command:import_servers", summary, connects=False))

    summary = "See and change the ledgers, watermarks and watches that are stored."
    _add_state_commands(commands.add_parser("state", help=summary, description=summary))


def _time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError("write it as 2026-03-01 or 2026-03-01T08:00Z") from None


def _add_state_commands(state: argparse.ArgumentParser) -> None:
    commands = state.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(
            run=f"state.{run}", run_id=None, map_index=None, loop_pass=None, watch=None, only=[], id=None
        )
        added.add_argument("-q", "--quiet", action="store_true", help="print no progress")
        return added

    listing = command("list", "showing:list_state", "List what is stored, and whose it is.")
    show = command("show", "showing:show_state", "Show each write, watermark, window and watch.")
    summary = "Forget ledgers, so that their writes are sent again, or what --only or --watch names."
    forget = command("forget", "changing:forget", summary)
    rewind = command("rewind", "changing:rewind", "Lower a watermark, so that rows are read again.")
    command("prune", "changing:prune", "Delete now what the API server would delete within the hour.")
    settle = command("settle", "settling:settle", "List unknown writes, or say what became of one.")
    settle.add_argument("state_path", metavar="STATE_PATH", nargs="?", help="for a sync, in place of --dag")
    settle.add_argument("--key", help="as the list prints it")
    found = settle.add_mutually_exclusive_group()
    found.add_argument("--ran", nargs="?", const="", metavar="VALUE", help="with its value, or a record's id")
    found.add_argument("--send-again", action="store_true", help="the next try may send it")
    found.add_argument("--gone", action="store_true", help="a sync's record was deleted at the server")
    for one in (listing, show, forget, rewind, settle):
        one.add_argument("--dag", metavar="DAG_ID", required=one is rewind)
        one.add_argument("--task", metavar="TASK_ID", required=one is rewind)
    for one in (listing, show, forget, rewind):
        one.add_argument("--id", help="one of a task's watermarks, as show prints it")
    for one in (listing, show, forget, settle):
        one.add_argument("--run", dest="run_id", metavar="RUN_ID")
        one.add_argument("--map-index", type=int, metavar="N", help="the index at which an item last ran")
        one.add_argument("--pass", dest="loop_pass", type=int, metavar="N", help="of a loop, from 1")
    for one in (listing, show, forget):
        one.add_argument("--watch", metavar="NAME")
        one.add_argument("--only", choices=STATE_KINDS, action="append", help="this kind of value alone")
    for one in (listing, show):
        one.add_argument("--json", action="store_true", help="print JSON")
    forget.add_argument("--yes", action="store_true", help="do not ask before forgetting an unknown write")
    rewind.add_argument("--to", metavar="VALUE", required=True, help="written as the server writes it")


def _add_import_options(add: argparse.ArgumentParser) -> None:
    add.add_argument("file", metavar="FILE", type=Path)
    add.add_argument("--only", metavar="SERVER", action="append", default=[], help="take this server alone")
    add.add_argument("--prefix", default="", help="put this before each connection's id")
    add.add_argument(
        "--input", metavar="NAME=VALUE", action="append", default=[], help="an input's or a variable's value"
    )
    add.add_argument("--overwrite", action="store_true", help="replace MCP connections that exist")
    add.add_argument("--env", action="store_true", help="print export lines, and store nothing")
    add.add_argument("--show-secrets", action="store_true", help="print the lines that hold a secret too")
    add.add_argument("--lock", action="store_true", help="start each server, and write its catalog and stubs")
    add.add_argument("-o", "--output", metavar="FOLDER", type=Path, help="where --lock writes (here)")
    add.add_argument("--timeout", type=float, default=300, help="seconds for each request (300)")


def _add_tool_options(call: argparse.ArgumentParser) -> None:
    call.add_argument("tool", metavar="TOOL")
    call.add_argument(
        "pairs", metavar="name=value", nargs="*", help="text that the schema coerces; name:=value is JSON"
    )
    parser = call.add_mutually_exclusive_group()
    parser.add_argument("--parser", type=str.lower, choices=PARSERS, help="parse the result's text")
    parser.add_argument("--regex", metavar="PATTERN", help="parse it with parsers.Regex")
    parser.add_argument("--template", help="parse it with parsers.Template")
    call.add_argument("--many", action="store_true", help="give a list of all the records in the text")
    call.add_argument(
        "--type", metavar="FIELD=TYPE", action="append", default=[], help="int, float, bool or str"
    )


def _add_call_options(call: argparse.ArgumentParser) -> None:
    _add_tool_options(call)
    call.add_argument("--select", metavar="JMESPATH", help="pick from the value")
    call.add_argument("--fail-if", metavar="JMESPATH", help="fail if this is true of the value")
    call.add_argument("--answer", metavar="name=value", action="append", help="for the tool's questions")
    call.add_argument("--files-path", metavar="PATH", help="where images, audio and blobs are written")
    call.add_argument("--idempotent", action=argparse.BooleanOptionalAction, help="override the tool's hints")
    call.add_argument("--no-validate-output", action="store_true", help="ignore the tool's output schema")
    call.add_argument("--json", action="store_true", help="print a text value as JSON too")
    _add_text_options(call)


def _add_text_options(call: argparse.ArgumentParser) -> None:
    call.add_argument("--parse-from", metavar="JMESPATH", help="pick the text from value, text or resources")
    call.add_argument("--allow-empty", metavar="REGEX", help="a text that means that there are no rows")


def named_values(pairs: Iterable[str]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for position, pair in enumerate(pairs, start=1):
        key, equals, value = pair.partition("=")
        name = key.removesuffix(":")
        if not equals or not name:
            raise MCPConfigError(f"Word {position} is not name=value. Put quotes around a value with spaces.")
        if name in named:
            raise MCPConfigError(f"{name!r} is given twice. For a list, write {name}='[1, 2]'.")
        try:
            named[name] = value if name == key else json.loads(value)
        except ValueError as error:
            raise MCPConfigError(f"The value after {key}= is not JSON: {error}.") from None
    return named


def parser_of(options: argparse.Namespace) -> Callable[[str], Any] | None:
    given: dict[str, Any] = {"many": True} if options.many else {}
    if options.allow_empty:
        given["allow_empty"] = options.allow_empty
    if types := named_values(options.type):
        if not _TYPES.keys() >= set(map(str, types.values())):
            raise MCPConfigError(f"--type takes FIELD=TYPE, where TYPE is one of {', '.join(_TYPES)}.")
        given["types"] = {field: _TYPES[name] for field, name in types.items()}
    if options.regex is not None:
        return parsers.Regex(options.regex, **given)
    if options.template is not None:
        return parsers.Template(options.template, **given)
    kind = getattr(parsers, PARSERS[options.parser]) if options.parser else None
    if given and (kind is None or not inspect.signature(kind).parameters.keys() >= given.keys()):
        raise MCPConfigError("--many, --type and --allow-empty need a parser that takes them.")
    return kind(**given) if kind else None
