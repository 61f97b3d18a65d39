"""
Converts what earlier releases stored under other names or in another place.

For a task instance they used the task state store on Airflow 3.3, and before it Variables whose names end
in its digest. The new values are whole before the old ones are deleted, so a kill loses nothing.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from airflow_provider_mcp.compat import storage
from airflow_provider_mcp.state.journal import lines_in, paged
from airflow_provider_mcp.state.store import MAX_LABEL, PRIVATE, Owner, StateUnreadable, named, read
from airflow_provider_mcp.state.task import Place, TaskState

KINDS = ("ledger", "window", "changes", "tries")
_OUTCOMES = {"sent": "unknown", "done": "finished", "not_run": "not_run"}
_FAILURES = {"MCPToolError": "failed", "MCPOutputError": "finished"}
_KEY = re.compile(
    r"mcp_(?:(window|changes|tries)(?:_[0-9a-f]{8}_\d+)?|writes|job|batch_\d+|ledger_(?:\d+_\d+|probe))"
)
_SUFFIXED = re.compile(r"(\w+)_([0-9a-f]{32})")
_OF_INSTANCE = re.compile(r"(?:The MCP state|Kept for the retries) of ((\S+) (\S+) (.+) (-?\d+))", re.DOTALL)
_OF_WATCH = re.compile(
    r"(?:How|The first listing of|Who reads|When \S+ last looked at|What (\S+\.\S+) has seen of) "
    r"the watch ([\w-]+)(?: is doing)?\."
)


class OldValues:
    """
    :param from_task_store: Gives the value of a key in the task state store, or None.
    :param delete_from_task_store: Deletes one.
    """

    def __init__(
        self,
        place: Place,
        from_task_store: Callable[[str], Any],
        delete_from_task_store: Callable[[str], None],
    ) -> None:
        self._place, self._from_task_store = place, from_task_store
        self._delete_from_task_store = delete_from_task_store
        self._suffix = _suffix_of(f"{place.dag_id} {place.task_id} {place.run_id} {place.map_index}")
        self._found: list[tuple[Callable[[str], None], str]] = []

    def convert(self, kind: str) -> int:
        """Return how many values there were. The place's try is the task instance's latest."""
        self._found = []
        getattr(self, f"_convert_{kind}")()
        for delete, name in self._found:
            delete(name)
        return len(self._found)

    def ledger(self) -> Iterator[tuple[int, dict[str, Any], str]]:
        """Yield each try's number, the head of its pages, and its lines."""
        first = "".join(f"\n{json.dumps(line)}" for line in self._lines_of_version_1())
        for number in range(1, self._place.try_number + 1):
            pages = self._pages(f"mcp_ledger_{number}")
            # Whether the task has once=True was not stored, and to assume so repeats nothing.
            head = {name: pages[0][name] if pages else None for name in ("series", "id")} | {"once": True}
            if text := first * (number == 1) + "".join(page["value"] for page in pages):
                yield number, head, text

    def _get(self, key: str) -> Any:
        if text := read(name := f"{key}_{self._suffix}"):
            self._found.append((storage.delete_variable, name))
        if (value := self._from_task_store(key)) is not None:
            self._found.append((self._delete_from_task_store, key))
            return value
        return json.loads(text or "null")

    def _pages(self, prefix: str) -> list[dict[str, Any]]:
        pages: list[dict[str, Any]] = []
        while page := self._get(f"{prefix}_{len(pages)}"):
            pages.append(page)
        return pages

    def _large(self, key: str) -> Any:
        if (head := self._get(key)) is None:
            return None
        rest = [self._get(f"{key}_{head['digest']}_{number}") for number in range(1, head["pages"])]
        return json.loads("".join([head["first"], *rest]))

    def _convert_ledger(self) -> None:
        for number, head, text in self.ledger():
            if (place := self._place.at_try(number)).stored("ledger").get() is None:
                for part, page in reversed(list(enumerate(paged(text)))):
                    place.stored("ledger", part).set(head | {PRIVATE: page})
        if self._found:
            self._get("mcp_ledger_probe")

    def _lines_of_version_1(self) -> Iterator[list[Any]]:
        """Its notes of jobs and items do not say which try wrote them, so the one before stands in."""
        before = max(self._place.try_number - 1, 1)
        if saved := self._get("mcp_writes"):
            for name, number in saved["value"].items():
                yield ["call", f"tool {name}", "unknown", {"series": saved["series"], "try_number": number}]
        if (saved := self._get("mcp_job")) and saved["value"]:
            handle = json.loads(saved["value"])
            fields = {"series": saved["series"], "try_number": before, "is_write": not handle["idempotent"]}
            yield ["call", "job", "unknown", fields | {"handle": handle}]
        if pages := self._pages("mcp_batch"):
            series = pages[0]["series"]
            texts = [page["value"] for page in takewhile(lambda page: page["series"] == series, pages)]
            yield from _batch_lines(lines_in(texts), {"series": series, "try_number": before})

    def _convert_window(self) -> None:
        if old := self._large("mcp_window"):
            self._keep("window", {name: old[name] for name in ("variable", "start", "end", "delivered")})

    def _convert_changes(self) -> None:
        if old := self._large("mcp_changes"):
            fields = {name: old[name] for name in ("try_number", "claim", "number")}
            self._keep("changes", fields | {PRIVATE: json.dumps(old["rows"])})

    def _convert_tries(self) -> None:
        if old := self._get("mcp_tries"):
            tries = {"tries": json.loads(old["tries"]), "figures": json.loads(old.get("figures", "{}"))}
            self._keep("tries", {PRIVATE: json.dumps(tries)}, try_number=0)

    def _keep(self, kind: str, fields: dict[str, Any], try_number: int = 1) -> None:
        if (stored := self._place.at_try(try_number).stored(kind)).get() is None:
            stored.set(fields)


def convert_for(state: TaskState, kind: str) -> None:
    """For a running task, before it reads what its earlier tries have left."""
    if state.place.loop_pass:
        return  # They did not run on an Airflow that has loops.

    def delete(key: str) -> None:
        state.context["task_state_store"].delete(key)

    try:
        OldValues(state.place, lambda key: storage.task_store_value(state.context, key), delete).convert(kind)
    except Exception as error:
        raise StateUnreadable(f"what an earlier release has stored cannot be converted: {error}") from None


@contextmanager
def watch_receipts(watch: str) -> Iterator[dict[str, Any]]:
    """Yield a watch's receipts, each of which had a Variable. They are deleted after the block."""
    found = []

    def get(prefix: str, reader: str | None) -> Any:
        name = named(prefix, f"{watch}.{reader}" if reader else watch, [watch, reader])
        # No confirmation: a team's are hidden from the trigger, and a reader enrols again at its next run.
        if (text := storage.get_variable(name)) is None:
            return None
        found.append(name)
        return {field: value for field, value in json.loads(text).items() if field != "version"}

    readers = (get("mcp_watch_readers", None) or {}).get("readers", ())
    yield {reader: get("mcp_watch_receipt", reader) for reader in readers}
    for name in found:
        storage.delete_variable(name)


def kind_of(key: str) -> str | None:
    """For a key of the task state store. None means that it is not ours."""
    return (found[1] or "ledger") if (found := _KEY.fullmatch(key)) else None


def is_old(name: str) -> bool:
    """For the Variable of a task instance."""
    return bool(_SUFFIXED.fullmatch(name))


def owner_of(name: str, description: str, ids_in: Callable[[str], tuple[str, str]]) -> Owner | None:
    """Their descriptions were sentences. ``ids_in`` splits a label into a DAG's id and a task's."""
    kind, _, label = name.removeprefix("mcp_").partition(".")
    if name.startswith("mcp_oauth_secret_"):
        return Owner("sign-in", conn_id=name.removeprefix("mcp_oauth_secret_"))
    if kind == "grant" and (found := re.fullmatch(r"An MCP client's sign-in as (.*)\.", description)):
        return Owner("client sign-in", user=found[1])
    if (parts := _SUFFIXED.fullmatch(name)) and (found := _OF_INSTANCE.fullmatch(description)):
        old_kind = parts[2] == _suffix_of(found[1]) and kind_of(parts[1])
        return Owner(old_kind, found[2], found[3], found[4], int(found[5])) if old_kind else None
    if kind.startswith("watch") and (found := _OF_WATCH.fullmatch(description)):
        dag_id, task_id = ids_in(found[1]) if found[1] else (None, None)
        return Owner("watch_receipts" if "_re" in kind else kind, dag_id, task_id, watch=found[2])
    if kind in ("watermark", "delivered") and description.startswith(("The highest ", "The rows delivered ")):
        # A label that was cut short or left out names no task, until that writes the value again.
        task = label.rpartition(".")[0]
        return Owner(kind, *ids_in(task)) if "." in task and len(task) < MAX_LABEL else Owner(kind)
    return None


def _suffix_of(instance: str) -> str:
    return hashlib.sha256(instance.encode()).hexdigest()[:32]


def _batch_lines(lines: Iterable[list[Any]], fields: dict[str, Any]) -> list[list[Any]]:
    """Its items were known by their index, and their results were kept as parsed."""
    converted: list[list[Any]] = []
    for event, subject, *rest in lines:
        if event == "input":
            converted = [["items of", subject, fields["series"]]]
            continue
        outcome = _FAILURES.get(rest[0]["type"], "unknown") if event == "failed" else _OUTCOMES[event]
        converted.append(
            ["call", f"item {subject}", outcome, fields | ({"parsed": rest} if event == "done" else {})]
        )
    return converted
