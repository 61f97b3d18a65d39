"""What the ledger holds, and how that is written down and read back."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from airflow_provider_mcp.client.call import Answer, ListedTool, Outcome
from airflow_provider_mcp.client.jobs.handle import Handle
from airflow_provider_mcp.compat.version import serde
from airflow_provider_mcp.results.storable import make_storable
from airflow_provider_mcp.schema.tool import Tool
from airflow_provider_mcp.state.journal import Line
from airflow_provider_mcp.writes.rules import Noted, Rerun, Verdict, decide

MAX_KEPT_CHARACTERS = 32 * 1024 * 1024


class Word(Struct, frozen=True):
    """What a person has said of an unknown write: that it ran, or else that it is to be sent again."""

    key: str
    # The try that sent it.
    try_number: int
    has_run: bool
    by: str
    at: str
    # Empty if they gave none, since null is a value.
    value: Sequence[Any] = ()


class Options(Struct, frozen=True):
    """What the rules ask of the task's code, for those who apply them from outside it."""

    has_lookup: bool = False
    needs_results: bool = True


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
    # The task has read the result, and keeps nothing of it.
    is_accepted: bool = False
    # In place of an answer of its own, as in CallState.
    parsed: tuple[Any, list[dict[str, Any]]] | None = None
    reason: str | None = None
    place: tuple[int, int] | None = None
    # It ends when the write is noted anew.
    word: Word | None = None
    # It is unknown, and waits for a word.
    is_held: bool = False

    @property
    def is_unknown_write(self) -> bool:
        return self.is_write and self.outcome is Outcome.UNKNOWN

    @property
    def has_job(self) -> bool:
        return self.outcome is Outcome.UNKNOWN and bool(self.handle or self.answer) and not self.lost_job

    @property
    def may_have_written(self) -> bool:
        return self.is_write and self.outcome is not Outcome.NOT_RUN

    @property
    def noted_at_best(self) -> Noted:
        """If the task's fail_if or JobPolling has been mended, and the result is kept."""
        if self.word and not self.word.has_run:
            return Noted.NOT_RUN
        if self.is_job_left or self.lost_job:
            return Noted.JOB_LEFT
        if self.outcome is Outcome.FAILED and self.answer:
            return Noted.MENDED
        return Noted.JOB if self.has_job else Noted[self.outcome.name]

    def noted(self, *, needs_results: bool) -> Noted:
        """If nothing has been mended."""
        if self.lost_job:
            return Noted.JOB_LOST
        if self.outcome is Outcome.FINISHED and not (self.answer or self.value(needs_results=needs_results)):
            return Noted.UNKEPT
        return Noted.FAILED if (noted := self.noted_at_best) is Noted.MENDED else noted

    def value(self, *, needs_results: bool) -> tuple[Any, list[dict[str, Any]]] | None:
        """With its files, for a finished call of which no answer is kept."""
        is_done = self.is_accepted or (self.word and self.word.has_run)
        return (None, []) if is_done and not needs_results else self.parsed


class Entries(Struct):
    write_line: Callable[[str], None] = lambda line: None
    by_key: dict[str, Entry] = field(default_factory=dict)
    # With its tool's schemas, an answer can be found and read while the server is away.
    tools: dict[str, ListedTool] = field(default_factory=dict)
    # By series, the digest of all the task's arguments.
    inputs: dict[int, str] = field(default_factory=dict)
    # How each call last ended when it may have run, though it has since been cleared or turned away.
    ran: dict[str, Entry] = field(default_factory=dict)
    # By connection and tool, the key of a write that an earlier try has made through the hook.
    hook_writes: dict[str, str] = field(default_factory=dict)
    # The tool and the masked arguments of each write, for a person.
    about: dict[str, tuple[str, Any]] = field(default_factory=dict)
    # By try, how the writes ended that it noted.
    by_try: dict[int, dict[str, Outcome]] = field(default_factory=dict)
    words: list[Word] = field(default_factory=list)
    # From a person's first word until the task's success, no unknown write is sent without one.
    is_being_settled: bool = False
    options: Options = Options()
    # The digest of the arguments whose items have the keys "item <index>".
    indexed_input: str | None = None
    _room: int = field(default_factory=lambda: MAX_KEPT_CHARACTERS)

    @classmethod
    def of(cls, lines: Iterable[Line], *, outlasts_success: bool) -> Entries | None:
        """For those who read a ledger from outside its task. None if it cannot be read."""
        entries = cls()
        try:
            entries.read(lines, outlasts_success=outlasts_success)
        except Exception:  # Such as a parsed result whose class only its DAG can import.
            return None
        return entries

    def add(self, key: str, entry: Entry, about: tuple[str, Any] | None = None) -> bool:
        """Return False if its answer is too large to keep."""
        fields: dict[str, Any] = {} if entry.is_write else {"is_write": False}
        if about:
            fields["about"] = about
        if entry.is_accepted:
            fields["is_accepted"] = True
        if entry.handle:
            fields["handle"] = entry.handle.to_json()
        if entry.is_job_left:
            fields["is_job_left"] = True
        if entry.lost_job:
            fields["lost_job"] = entry.lost_job
        if entry.reason:
            fields["reason"] = entry.reason
        text, result = None, self._result_in(entry)
        if result:
            text = _json(["call", key, entry.outcome, fields | result])
            self._room -= len(text)
            if self._room < 0:
                self._room, text = self._room + len(text), None
        if text or entry.is_write or key in self.by_key or entry.handle:
            self.write_line(text or _json(["call", key, entry.outcome, fields]))
            self.by_key[key] = replace(entry, answer=None, parsed=None) if result else entry
        return bool(text or not result)

    def _result_in(self, entry: Entry) -> dict[str, Any]:
        if answer := entry.answer:
            self.add_tool(answer.listed)
            kept = [answer.listed.tool.name, answer.result, answer.ends_vendor_job]
            kept += [answer.masked] if answer.masked else []
            return {"answer": kept} | ({"place": entry.place} if entry.place else {})
        if entry.parsed:
            return {"parsed": [serde.serialize(make_storable(entry.parsed[0])[0]), entry.parsed[1]]}
        return {}

    def add_tool(self, listed: ListedTool) -> None:
        tool = listed.tool
        if self.tools.get(tool.name) is not listed:
            self.tools[tool.name] = listed
            self.write_line(_json(["tool", dataclasses.replace(tool, description="").to_wire()]))

    def add_input(self, series: int, digest: str) -> None:
        if self.inputs.get(series) != digest:
            self.inputs[series] = digest
            self.write_line(_json(["input", digest]))

    def add_options(self, options: Options) -> None:
        if self.options != options:
            self.options = options
            self.write_line(_json(["options", asdict(options)]))

    def add_word(self, word: Word) -> None:
        self.write_line(_json(["word", asdict(word)]))
        self._take_word(word)

    def add_success(self, beside_failures: set[str]) -> None:
        self.write_line(_json(["success", sorted(beside_failures)]))

    def read(self, lines: Iterable[Line], *, outlasts_success: bool) -> None:
        for try_number, series, (kind, *rest) in lines:
            if kind == "call":
                key, outcome = _current(rest[0]), rest[1]
                fields: dict[str, Any] = {"try_number": try_number, "series": series} | rest[2]
                if kept := fields.get("answer"):
                    fields["answer"] = Answer(self.tools[kept[0]], *kept[1:])
                if "handle" in fields:
                    fields["handle"] = Handle(**fields["handle"])
                if "parsed" in fields:
                    fields["parsed"] = serde.deserialize(fields["parsed"][0]), fields["parsed"][1]
                if "about" in fields:
                    self.about[key] = tuple(fields.pop("about"))
                    self.by_try.setdefault(try_number, {})[key] = Outcome(outcome)
                elif key in self.by_try.get(try_number, ()):
                    self.by_try[try_number][key] = Outcome(outcome)
                self._remember(key, try_number)
                self.by_key[key] = self._held(key, Entry(Outcome(outcome), **fields))
            elif kind == "tool":
                self.tools[rest[0]["name"]] = ListedTool(Tool.from_wire(rest[0]))
            elif kind == "input":
                self.inputs[series] = rest[0]
            elif kind == "items of":
                self.indexed_input = self.inputs[rest[1]] = rest[0]
            elif kind == "options":
                self.options = Options(**rest[0])
            elif kind == "word":
                self._take_word(Word(**rest[0]))
            elif kind == "success":
                self._pass_success(set(map(_current, rest[0])), once=outlasts_success)
        for key in self.by_key:
            self._remember(key, None)

    @property
    def has_unknown_write(self) -> bool:
        return any(entry.is_unknown_write for entry in self.by_key.values())

    def can_settle(self, key: str) -> bool:
        """A word can be changed. The hook's writes are not told apart, so none can be kept from a clear."""
        entry = self.by_key.get(key)
        return bool(entry and (entry.is_unknown_write or entry.word) and not is_by_hook(key))

    def describe(self, key: str) -> dict[str, Any]:
        """The tool and the masked arguments. A converted ledger has no arguments."""
        answer = entry.answer if (entry := self.by_key.get(key)) else None
        tool, arguments = self.about.get(key, (answer and answer.listed.tool.name, None))
        return {"tool": tool or key.removeprefix("tool "), "arguments": arguments}

    def told(self, word: Word) -> dict[str, Any]:
        """For a person. The value is a result, which is not shown."""
        said = {"has_run": word.has_run, "has_value": bool(word.value), "by": word.by, "at": word.at}
        return self.describe(word.key) | {"try": word.try_number} | said

    def _take_word(self, word: Word) -> None:
        # A try that was still alive may have learnt the outcome after all.
        if not self.can_settle(word.key) or (entry := self.by_key[word.key]).try_number != word.try_number:
            return
        if not self.is_being_settled:
            self.is_being_settled = True
            self.by_key = {key: self._held(key, other) for key, other in self.by_key.items()}
        outcome = Outcome.FINISHED if word.has_run else Outcome.UNKNOWN
        parsed: Any = (word.value[0], []) if word.value else None
        self.by_key[word.key] = Entry(outcome, entry.try_number, entry.series, parsed=parsed, word=word)
        self.words.append(word)

    def _held(self, key: str, entry: Entry) -> Entry:
        is_held = self.is_being_settled and entry.is_unknown_write and not is_by_hook(key)
        return replace(entry, is_held=True) if is_held else entry

    def _pass_success(self, beside_failures: set[str], *, once: bool) -> None:
        """An unknown write is not forgotten, though it holds nothing back now."""
        noted = {
            key: Noted.BESIDE_FAILURES if key in beside_failures else one.noted_at_best
            for key, one in self.by_key.items()
        }
        kept = {
            key for key in noted if decide(noted[key], Rerun.CLEAR_OF_SUCCESS, once=once) is not Verdict.SEND
        }
        self.by_key = {
            key: replace(entry, series=None) if key in kept else Entry(entry.outcome, entry.try_number, None)
            for key, entry in self.by_key.items()
            if key in kept or entry.is_unknown_write
        }
        self.ran, self.is_being_settled = {}, False

    def _remember(self, key: str, next_try: int | None) -> None:
        last = self.by_key.get(key)
        if last and last.try_number != next_try and last.is_write and last.outcome is not Outcome.NOT_RUN:
            self.ran[key] = last


def is_needed_after_success(lines: Iterable[Line]) -> bool:
    """Whether it has an unknown write, or is of a batch that succeeded with failures."""
    if (entries := Entries.of(lines, outlasts_success=False)) is None or entries.has_unknown_write:
        return True
    return any(entry.series is None for entry in entries.by_key.values())


def _current(key: str) -> str:
    """An operator's call is the same in any shared session, which some keys name after an "@"."""
    return key if is_by_hook(key) else key.partition("@")[0]


def hook_key(conn_id: str, tool: str) -> str:
    return f"tool {conn_id}/{tool}"


def is_by_hook(key: str) -> bool:
    return key.startswith("tool ")


def _json(line: list[Any]) -> str:
    return json.dumps(line, separators=(",", ":"), default=str)
