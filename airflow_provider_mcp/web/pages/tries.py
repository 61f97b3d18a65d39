"""Every try of a task instance with what it has sent, from Airflow's history and from all that we keep."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from typing import Any

from airflow_provider_mcp.client.call import Outcome
from airflow_provider_mcp.compat import database
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.records.record import RECORD_KEY
from airflow_provider_mcp.records.summary import cause_in
from airflow_provider_mcp.records.tries import Tries, read_tries
from airflow_provider_mcp.state import inventory
from airflow_provider_mcp.writes.entries import Entries

# Its "sent" is as in a record, or None if the try has left no word of it.
Try = dict[str, Any]


def tries_of(instance: Any, record: dict[str, Any] | None, entries: Entries) -> list[Try]:
    """Oldest first. ``record`` is the newest that there is."""
    tries: dict[int, Try] = {}

    def add(number: int, **fields: Any) -> None:
        tries[number] = tries.get(number, {"try_number": number, "sent": None, "error": None}) | fields

    def add_record(one: dict[str, Any]) -> None:
        times = {name: one[name] for name in ("started_at", "duration")}
        ending = {"status": one["status"], "error": one["error"] and cause_in(one)}
        add(one["try_number"], **times, **ending, sent=_sent_in(one))

    past = [row for row in database.past_tries(instance, RECORD_KEY) if row.try_number and row.start_date]
    for row in past:
        add(row.try_number, state=row.state, started_at=row.start_date, duration=row.duration)
    if instance.state in database.FINISHED_STATES and instance.try_number:
        add(instance.try_number, state=instance.state)
    kept = _kept_tries(instance)
    for one in kept.failed or (record or {}).get("earlier_tries") or ():
        times = {name: one[name] for name in ("started_at", "duration")}
        add(one["try_number"], **times, error=one["error"]["message"])
    for name, sent in kept.sent.items():
        add(int(name), sent=sent)
    for row in past:
        with suppress(Exception):  # It may have none, and each XCom backend has its own errors.
            add_record(database.xcom_value(row))
    if record:
        add_record(record)
    for number, outcomes in entries.by_try.items():
        if (noted := _noted(entries, outcomes)) and not tries.get(number, {}).get("sent"):
            add(number, sent=noted)
    return [tries[number] for number in sorted(tries) if number <= instance.try_number]


def _kept_tries(instance: Any) -> Tries:
    for one in inventory.of_task(inventory.task_of(instance), ["tries"]):
        if inventory.instance_of(one.owner) == inventory.instance_of(instance):
            with suppress(MCPConfigError):
                return read_tries(one.stored.decoded(inventory.texts_of([one]).get(one.name)))
    return read_tries(None)


def _sent_in(record: dict[str, Any]) -> list[dict[str, Any]]:
    """An earlier release has only noted whether a call may have run."""
    some = {"tool": record["tool"], "calls": None, "is_safe_to_repeat": bool(record["idempotent"])}
    sent: list[dict[str, Any]] = record.get("sent", [some] * record["may_have_run"])
    return sent


def _noted(entries: Entries, outcomes: dict[str, Outcome]) -> list[dict[str, Any]]:
    tools = Counter(entries.describe(key)["tool"] for key in outcomes if outcomes[key] is not Outcome.NOT_RUN)
    return [{"tool": tool, "calls": n, "times": n, "is_safe_to_repeat": False} for tool, n in tools.items()]
