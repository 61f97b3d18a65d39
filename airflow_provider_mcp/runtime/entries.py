"""What the ledger holds, and how that is written down and read back, in both versions of the format."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from airflow_provider_mcp.client.call import Answer, ListedTool, Outcome
from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.compat.version import serde
from airflow_provider_mcp.runtime.journal import Journal, lines_in
from airflow_provider_mcp.runtime.task_state import TaskState
from airflow_provider_mcp.schema.tool import Tool

MAX_KEPT_CHARACTERS = 32 * 1024 * 1024


class Entry(Struct, frozen=True):
    outcome: Outcome
    try_number: int
    # The clear mark of the try that wrote it. None once that try's task has succeeded.
    series: int | None
    is_write: bool = True
    answer: Answer | None = None
    handle: Handle | None = None
    is_job_left: bool = False
    lost_job: str | None = None
    # Version 1 kept a batch's items as their value and their files.
    parsed: tuple[Any, list[dict[str, Any]]] | None = None

    @property
    def has_job(self) -> bool:
        return self.outcome is Outcome.UNKNOWN and bool(self.handle or self.answer) and not self.lost_job


class Entries(Struct):
    journal: Journal
    by_key: dict[str, Entry] = field(default_factory=dict)
    # With its tool's schemas, an answer can be found and read while the server is away.
    tools: dict[str, ListedTool] = field(default_factory=dict)
    # By series, the digest of all the task's arguments.
    inputs: dict[int, str] = field(default_factory=dict)
    # How each call last ended when it may have run, though it has since been cleared or turned away.
    ran: dict[str, Entry] = field(default_factory=dict)
    old_input: str | None = None
    _room: int = field(default_factory=lambda: MAX_KEPT_CHARACTERS)

    def add(self, key: str, entry: Entry) -> bool:
        """Return False if its answer is too large to keep."""
        fields: dict[str, Any] = {} if entry.is_write else {"is_write": False}
        if entry.handle:
            fields["handle"] = entry.handle.to_json()
        if entry.is_job_left:
            fields["is_job_left"] = True
        if entry.lost_job:
            fields["lost_job"] = entry.lost_job
        text = None
        if answer := entry.answer:
            self.add_tool(answer.listed)
            kept = [answer.listed.tool.name, answer.result, answer.ends_vendor_job]
            kept += [answer.masked] if answer.masked else []
            text = _json(["call", key, entry.outcome, fields | {"answer": kept}])
            self._room -= len(text)
            if self._room < 0:
                self._room, text = self._room + len(text), None
        if text or entry.is_write or key in self.by_key or entry.handle:
            self.journal.add(text or _json(["call", key, entry.outcome, fields]))
            self.by_key[key] = replace(entry, answer=None) if answer else entry
        return bool(text or not answer)

    def add_tool(self, listed: ListedTool) -> None:
        tool = listed.tool
        if self.tools.get(tool.name) is not listed:
            self.tools[tool.name] = listed
            self.journal.add(_json(["tool", dataclasses.replace(tool, description="").to_wire()]))

    def add_input(self, series: int, digest: str) -> None:
        if self.inputs.get(series) != digest:
            self.inputs[series] = digest
            self.journal.add(_json(["input", digest]))

    def add_success(self, unread: set[str]) -> None:
        self.journal.add(_json(["success", sorted(unread)]))

    def read(self, *, outlasts_success: bool) -> None:
        for try_number, series, (kind, *rest) in self.journal.read():
            if kind == "call":
                key, outcome, fields = rest
                if kept := fields.get("answer"):
                    fields["answer"] = Answer(self.tools[kept[0]], *kept[1:])
                if "handle" in fields:
                    fields["handle"] = Handle(**fields["handle"])
                self._remember(key, try_number)
                self.by_key[key] = Entry(Outcome(outcome), try_number, series, **fields)
            elif kind == "tool":
                self.tools[rest[0]["name"]] = ListedTool(Tool.from_wire(rest[0]))
            elif kind == "input":
                self.inputs[series] = rest[0]
            elif kind == "success":
                remaining = self.by_key if outlasts_success else self.by_key.keys() & rest[0]
                self.by_key = {key: replace(self.by_key[key], series=None) for key in remaining}
                self.ran = {}
        for key in self.by_key:
            self._remember(key, None)

    def _remember(self, key: str, next_try: int | None) -> None:
        last = self.by_key.get(key)
        if last and last.try_number != next_try and last.is_write and last.outcome is not Outcome.NOT_RUN:
            self.ran[key] = last

    def read_version_1(self, state: TaskState, try_number: int) -> None:
        """Its notes do not say which try wrote them, so ``try_number`` stands in."""

        def get(key: str) -> Any:
            if saved := state.get(key):
                self.journal.keys[key] = None
            return saved

        if saved := get("mcp_writes"):
            for name, number in saved["value"].items():
                self.by_key[f"tool {name}"] = Entry(Outcome.UNKNOWN, number, saved["series"])
        if (saved := get("mcp_job")) and saved["value"]:
            handle = Handle(**json.loads(saved["value"]))
            self.by_key["job"] = Entry(
                Outcome.UNKNOWN, try_number, saved["series"], not handle.idempotent, handle=handle
            )
        pages: list[Any] = []
        while (saved := get(f"mcp_batch_{len(pages)}")) and saved["series"] == (pages or [saved])[0][
            "series"
        ]:
            pages.append(saved)
        items: dict[str, Entry] = {}
        for event, subject, *rest in lines_in([page["value"] for page in pages]):
            series, key = pages[0]["series"], f"item {subject}"
            if event == "input":
                self.old_input = self.inputs[series] = subject
                items = {}
                continue
            outcome = _OLD_OUTCOMES[event]
            if event == "failed" and rest[0]["type"] != "MCPToolError":
                outcome = Outcome.FINISHED if rest[0]["type"] == "MCPOutputError" else Outcome.UNKNOWN
            parsed = (serde.deserialize(rest[0]), rest[1]) if event == "done" else None
            items[key] = Entry(outcome, try_number, series, parsed=parsed)
        self.by_key |= items


_OLD_OUTCOMES = {
    "sent": Outcome.UNKNOWN,
    "done": Outcome.FINISHED,
    "failed": Outcome.FAILED,
    "not_run": Outcome.NOT_RUN,
}


def _json(line: list[Any]) -> str:
    return json.dumps(line, separators=(",", ":"), default=str)
