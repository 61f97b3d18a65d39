"""``state forget``, ``state rewind`` and ``state prune``."""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import suppress
from typing import Any, TextIO

from airflow_provider_mcp.cli.output import write_text
from airflow_provider_mcp.cli.state.selection import database_open, id_of, in_words, selected
from airflow_provider_mcp.cli.state.showing import NOTHING, name_of, write_writes, writes_in
from airflow_provider_mcp.client.call import Outcome
from airflow_provider_mcp.compat import owners
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.incremental.window import is_at_least
from airflow_provider_mcp.state import inventory, upkeep
from airflow_provider_mcp.state.inventory import Listed
from airflow_provider_mcp.state.ledgers import StoredLedger
from airflow_provider_mcp.writes.entries import is_needed_after_success


def forget(options: argparse.Namespace, out: TextIO) -> int:
    _check(options)
    options.only = options.only or ["watch" if options.watch else "ledger"]
    with database_open():
        ledgers, others = selected(options, owners.IDLE_STATES.__contains__)
        whose = [one.owner for one in ledgers] + [one.owner for one in others]
        inventory.refuse_while_running(whose)
        # A new baseline overrules what a DAG has seen, and its runs need the claims there to keep their rows.
        others = [one for one in others if one.owner.kind != "watch_seen" or _fields(one) is None]
        if not (ledgers or others):
            write_text(out, f"{NOTHING} It looked for: {', '.join(options.only)}.")
            return 1
        if not options.yes and _ask_about_unknown_writes(ledgers):
            inventory.refuse_while_running(whose)
        inventory.delete([page for ledger in ledgers for page in ledger.pages] + others)
    for owner in [one.owner for one in ledgers] + [one.owner for one in others]:
        write_text(out, f"Forgot the {name_of(owner)} of {in_words(owner)}.")
    if ledgers:
        write_text(out, "The next try sends the writes again. To start one, clear the task.")
    return 0


def rewind(options: argparse.Namespace, out: TextIO) -> None:
    with database_open():
        marks = [one for one in selected(options)[1] if one.owner.kind == "watermark"]
        if not marks:
            with_id = f" with the id {options.id}" if options.id else ""
            raise MCPConfigError(f"Task {options.task} of DAG {options.dag} has no watermark{with_id}.")
        if len(marks) > 1:
            choices = (f"  --id {id_of(one)}  is at {(_fields(one) or {}).get('watermark')}" for one in marks)
            raise MCPConfigError(
                "The task has a watermark for each set of arguments, and a run's log names its own. "
                "Choose one:\n" + "\n".join(choices)
            )
        (mark,) = marks
        inventory.refuse_while_running([mark.owner])
        now = (_fields(mark) or {}).get("watermark")
        mark.stored.set({"watermark": _lowered(now, options.to)})
    write_text(out, f"The watermark of {in_words(mark.owner)} was {now}, and is now {options.to}.")


def prune(options: argparse.Namespace, out: TextIO) -> None:
    with database_open():
        done = upkeep.prune(is_needed_after_success)
    write_text(
        out, f"Values deleted: {done['deleted']}. Converted from earlier releases: {done['converted']}."
    )


def _check(options: argparse.Namespace) -> None:
    of_run = any(value is not None for value in (options.run_id, options.map_index, options.loop_pass))
    if not (options.dag or options.watch):
        raise MCPConfigError(
            "Say whose state to forget, with --dag or --watch. 'state list' shows all of it."
        )
    if options.watch and (options.dag or options.task or of_run or options.only):
        raise MCPConfigError(
            "A watch is forgotten whole, for all its DAGs, so --watch takes no other filter."
        )
    if "watermark" in options.only and of_run:
        raise MCPConfigError("A watermark belongs to no run, index or pass. Choose among several with --id.")


def _ask_about_unknown_writes(ledgers: list[StoredLedger]) -> bool:
    """Return whether a person was asked, and raise unless they agree."""
    has_doubt = False
    for ledger in ledgers:
        writes = writes_in(ledger)
        unknown = [write for write in writes or () if write["outcome"] == Outcome.UNKNOWN.value]
        if writes is None:
            write_text(sys.stderr, f"The ledger of {in_words(ledger.owner)} cannot be read here.")
        elif unknown:
            write_text(sys.stderr, f"The outcome of these writes of {in_words(ledger.owner)} is unknown:")
            write_writes(sys.stderr, unknown)
        has_doubt |= writes is None or bool(unknown)
    if not has_doubt:
        return False
    if not sys.stdin.isatty():
        raise MCPConfigError(
            "Nothing was forgotten, since a write may have run. Check the server, then add --yes."
        )
    print("A write that has run would run twice. Forget it? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise MCPConfigError("Nothing was forgotten.")
    return True


def _fields(one: Listed) -> dict[str, Any] | None:
    with suppress(MCPConfigError):
        return one.stored.decoded(inventory.texts_of([one]).get(one.name))
    return None


def _lowered(now: Any, text: str) -> Any:
    """The server is sent the watermark, so a number stays a number and a text a text."""
    if now is None:
        raise MCPConfigError("The watermark cannot be read. Forget it, with --only watermark.")
    with suppress(ValueError):
        value = text if isinstance(now, str) else json.loads(text)
        if is_at_least(value, now):
            raise MCPConfigError(
                f"The watermark is {now}, and can only be lowered. Raising it would skip rows."
            )
        if is_at_least(now, value):
            return value
    raise MCPConfigError(f"{text!r} cannot be compared with the watermark. Write it like {now}.")
